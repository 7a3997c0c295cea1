//! What surrounds every view.
//!
//! ```text
//! tracetop  host 6.12  LIVE 00:42  48k ev/s  lost 0           status line
//! 1 Overview  2 CPUs  3 Stalls …                              tab bar
//! a notice, if there is one
//! the view, or help
//! 00:12 ━━━━━▂━━━━x━━━━━━━━┃──────── 00:42                    minimap
//! ? help  space pause …                                       key bar, or a reply
//! ```

mod help;
pub mod key_bar;
pub mod minimap;
pub mod status_line;
pub mod tab_bar;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

pub use self::help::Help;
use super::messages::Messages;
use super::theme::{STRONG, WARM};
use super::view_state::ViewState;
use super::widgets::layout::{take_bottom, take_top};
use super::widgets::text::{LineWriter, wrap};

const MOST_MESSAGE_LINES: usize = 3;

pub struct Areas {
    pub status: Rect,
    pub tabs: Rect,
    pub body: Rect,
    pub minimap: Rect,
    pub keys: Rect,
}

impl Areas {
    /// On a short screen the minimap is left out first, then the key bar, then the tabs.
    pub fn new(screen: Rect, state: &ViewState) -> Self {
        let has_minimap = screen.height >= 12 && state.playhead.has_time();
        let mut body = screen;
        let status = take_top(&mut body, 1);
        let tabs = take_top(&mut body, u16::from(screen.height >= 6));
        let keys = take_bottom(&mut body, u16::from(screen.height >= 8));
        let minimap = take_bottom(&mut body, u16::from(has_minimap));
        Self { status, tabs, body, minimap, keys }
    }
}

/// Takes the lines that the messages need out of `areas`.
pub fn draw_messages(buffer: &mut Buffer, areas: &mut Areas, messages: &Messages) {
    let room = usize::from(areas.body.width.saturating_sub(2));
    if let Some(notice) = messages.notice() {
        let most_lines = MOST_MESSAGE_LINES.min(usize::from(areas.body.height) / 4);
        for line in wrap(notice, room).iter().take(most_lines) {
            LineWriter::new(buffer, take_top(&mut areas.body, 1)).skip(1).write(line, WARM);
        }
    }
    if let Some(reply) = &messages.reply {
        // A long reply covers the key bar, then the minimap, then the bottom of the view.
        for line in wrap(reply, room).iter().take(MOST_MESSAGE_LINES).rev() {
            let mut places = [&mut areas.keys, &mut areas.minimap, &mut areas.body].into_iter();
            if let Some(place) = places.find(|place| !place.is_empty()) {
                LineWriter::new(buffer, take_bottom(place, 1)).skip(1).write(line, STRONG);
            }
        }
    }
}
