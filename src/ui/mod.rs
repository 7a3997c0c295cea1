//! The dashboard. Keys become actions, actions change the state, and drawing only reads.

mod app;
mod baseline;
mod frame;
mod help;
mod keys;
mod list;
mod page;
mod refresh;
mod scene;
mod sheet;
mod terminal;
mod theme;
mod views;
mod widgets;

use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, select};

pub use self::app::App;
use self::app::Next;
pub use self::scene::Labels;
pub use self::terminal::restore_modes;
use self::terminal::{Input, Terminal};
use crate::session::{Session, Status};

pub struct Options {
    pub ascii: bool,
    pub mouse: bool,
    pub labels: Labels,
}

/// Runs until the user quits, the terminal goes or `ending` closes. Returns how recordings went.
pub fn run(session: Session, options: Options, ending: &Receiver<()>) -> Result<Vec<Status>> {
    let (mut terminal, inputs) = Terminal::open(options.ascii, options.mouse)?;
    let mut app = App::new(session, options.labels);
    let (mut refreshed, mut due) = (Instant::now(), Instant::now());
    'running: loop {
        if Instant::now() >= due || app.is_stale() {
            let elapsed = std::mem::replace(&mut refreshed, Instant::now()).elapsed();
            let wait = app.refresh(elapsed);
            due = Instant::now() + wait;
        }
        if terminal.draw(|buffer| app.draw(buffer)).is_err() {
            break;
        }
        let first = select! {
            recv(ending) -> _ => break,
            recv(inputs) -> input => input.ok(),
            default(due.saturating_duration_since(Instant::now()).max(Duration::from_millis(1))) => None,
        };
        // On a slow link, keys that have piled up get one frame between them.
        for input in first.into_iter().chain(inputs.try_iter()) {
            let next = match input {
                Input::Event(event) => app.handle(&event, terminal.area()),
                Input::Resized => Next::Repaint,
                Input::Suspend => Next::Suspend,
                Input::Resumed => terminal.resume().map_or(Next::Quit, |()| Next::Draw),
                Input::Gone => Next::Quit,
            };
            match next {
                Next::Draw => {}
                Next::Repaint => terminal.repaint(),
                Next::Suspend => terminal.suspend(),
                Next::Quit => break 'running,
            }
        }
    }
    // Before the terminal, which may be stuck.
    let recordings = app.finish();
    terminal.close()?;
    Ok(recordings)
}
