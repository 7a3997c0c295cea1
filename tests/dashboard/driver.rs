//! The dashboard with no terminal and no clock: time passes only when a test says so.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use terminput::Event;
use tracetop::internals::session::Session;
use tracetop::internals::source::file::{self, Saved};
use tracetop::internals::ui::{App, Labels};

use crate::common::in_project;

pub const DEMO: &str = "src/cli/demo.pftrace";
pub const PRESSURE: &str = "tests/data/captures/pressure-6.12";

pub fn open(path: &str) -> Saved {
    file::open(&in_project(path), &Default::default()).unwrap()
}

pub struct Driver {
    pub app: App,
    pub area: Rect,
}

impl Driver {
    pub fn new(session: Session) -> Self {
        let mut driver =
            Self { app: App::new(session, Labels::default()), area: Rect::new(0, 0, 80, 24) };
        driver.pass(Duration::ZERO);
        driver
    }

    /// Paused at the end of the source.
    pub fn at_end(saved: Saved) -> Self {
        let mut driver = Self::new(Session::play(saved).unwrap());
        driver.press("$");
        driver
    }

    pub fn pass(&mut self, time: Duration) {
        self.app.refresh(time);
        while self.app.is_busy() {
            // Spinning would take a core from the work that is awaited.
            std::thread::sleep(Duration::from_millis(1));
            self.app.refresh(Duration::ZERO);
        }
    }

    /// Each byte is a key: `\r` is Enter and `\x1b` is Escape. Returns the screen.
    pub fn press(&mut self, keys: &str) -> String {
        for key in keys.bytes() {
            self.app.handle(&Event::parse_from(&[key]).unwrap().unwrap(), self.area);
            self.pass(Duration::ZERO);
            // Some work starts only when a frame has given the view its size.
            self.buffer();
            if self.app.is_busy() {
                self.pass(Duration::ZERO);
            }
        }
        self.screen()
    }

    /// In SGR's numbers: 0 is the left button, 32 a drag, and 64 and 65 the wheel.
    pub fn mouse(&mut self, button: u8, column: usize, row: usize) -> String {
        let code = format!("\x1b[<{button};{};{}M", column + 1, row + 1);
        self.app.handle(&Event::parse_from(code.as_bytes()).unwrap().unwrap(), self.area);
        self.pass(Duration::ZERO);
        self.screen()
    }

    fn buffer(&mut self) -> Buffer {
        let mut buffer = Buffer::empty(self.area);
        self.app.draw(&mut buffer);
        buffer
    }

    pub fn screen(&mut self) -> String {
        let buffer = self.buffer();
        let line = |cells: &[ratatui::buffer::Cell]| {
            cells.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n"
        };
        buffer.content.chunks(self.area.width.max(1).into()).map(line).collect()
    }

    /// The words of the row under the cursor.
    pub fn chosen(&mut self) -> Vec<String> {
        let buffer = self.buffer();
        // The tabs are on the second line.
        let cells = buffer.content.iter().skip(2 * usize::from(self.area.width));
        let chosen =
            cells.filter(|cell| cell.modifier.contains(ratatui::style::Modifier::REVERSED));
        chosen
            .map(|cell| cell.symbol())
            .collect::<String>()
            .split_whitespace()
            .map(String::from)
            .collect()
    }
}
