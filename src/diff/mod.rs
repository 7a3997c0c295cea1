//! Two runs in, what changed between them out.
//!
//! Each run is boiled down to figures, each under a key that lasts across runs and with the samples that show its
//! spread. Figures with the same key are then compared.

mod compare;
mod figure;
mod memory;
mod pairs;
mod run;
mod tables;
mod times;

pub use self::compare::{Change, Comparison, DEFAULT_LEAST_CHANGE, Direction, compare};
pub use self::figure::{Key, Scale, time_tables};
pub use self::memory::held_change;
pub use self::pairs::pair_up;
pub use self::run::Run;
pub use self::tables::{Measure, Table};
