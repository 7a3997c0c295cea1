//! The dashboard.
//!
//! `app` passes input to the view in hand, has `refresh` fetch what that view needs into the
//! `view_state`, and draws the view inside the `frame`. `view` says what a view is, and `views`
//! lists them.

mod app;
mod baseline;
mod filter_text;
mod frame;
mod global_keys;
mod keys;
mod messages;
mod refresh;
pub(crate) mod route;
mod sorting;
pub(crate) mod table_data;
mod table_state;
pub(crate) mod table_view;
mod terminal;
mod theme;
mod trail;
pub(crate) mod view;
pub(crate) mod view_state;
mod views;
pub(crate) mod widgets;

use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, select};

pub use self::app::App;
use self::app::Next;
pub use self::terminal::restore_modes;
use self::terminal::{Input, Terminal};
pub use self::view_state::Labels;
use crate::session::{Session, Status};
use crate::source::file;

pub struct Options {
    pub ascii: bool,
    pub mouse: bool,
    pub labels: Labels,
}

/// Runs until the user quits, the terminal hangs up or `ending` closes. Returns the status of each
/// recording.
pub fn run(session: Session, options: Options, ending: &Receiver<()>) -> Result<Vec<Status>> {
    let (mut terminal, inputs) = Terminal::open(options.ascii, options.mouse)?;
    let mut app = App::new(session, options.labels);
    let mut refreshed_at = Instant::now();
    let mut due = refreshed_at;
    'running: loop {
        if Instant::now() >= due || app.is_stale() {
            let elapsed = refreshed_at.elapsed();
            refreshed_at += elapsed;
            let wait = app.refresh(elapsed);
            due = Instant::now() + wait;
        }
        // If the file has changed on disk, the figures no longer match the playhead's time.
        if file::ensure_unchanged().is_err() || terminal.draw(|buffer| app.draw(buffer)).is_err() {
            break;
        }
        let wait = due.saturating_duration_since(Instant::now()).max(Duration::from_millis(1));
        let first = select! {
            recv(ending) -> _ => break,
            recv(inputs) -> input => input.ok(),
            default(wait) => None,
        };
        // On a slow link, all the keys that have piled up are handled before one frame is drawn.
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
    // Recordings are finished first, because writing to the terminal may block.
    let recordings = app.finish();
    terminal.close()?;
    Ok(recordings)
}
