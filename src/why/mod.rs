//! Intervals in, findings out: why a thread lost time, and because of whom. No I/O.
//!
//! [`Gatherer`] keeps one range's intervals as [`Evidence`]. A thread's time is then cut into
//! pieces that each have one cause, and a [`Finding`] sums those and follows the largest.

mod advice;
mod cause;
mod clocks;
mod conclusion;
mod cpu_waits;
mod critical_path;
mod crowds;
mod disk_waits;
mod evidence;
mod exchanges;
mod finding;
mod frames;
mod functions;
mod fuse_waits;
mod futex_waits;
mod gatherer;
mod groups;
mod hints;
mod lock_holders;
mod log;
mod memory_waits;
mod monitors;
mod own_requests;
mod pieces;
mod profile;
mod question;
mod quota;
mod ranking;
mod remarks;
mod responses;
mod rivals;
mod samples;
mod sites;
mod sleeps;
mod slices;
mod socket_waits;
mod starts;
mod stories;
mod stretch;
mod times;
mod wakers;

pub use self::cause::{Cause, Culprit, ThreadName};
pub use self::clocks::Placement;
pub use self::conclusion::{Conclusion, Doubt};
pub use self::critical_path::PathStep;
pub use self::evidence::Evidence;
pub use self::finding::{CauseRow, Finding, Step, Wait};
pub use self::frames::{FrameStory, GPU_WORK, LATE_START};
pub use self::functions::StackTime;
pub use self::gatherer::{Gatherer, Kept, MARGIN};
pub use self::groups::merge_rows;
pub use self::log::WaitLog;
pub use self::profile::{Profile, ProfileRow};
pub use self::question::{Answer, NoMatch, Question};
pub use self::responses::Responses;
pub use self::rivals::Rival;
pub use self::samples::{Part, Series, series_of};
pub use self::slices::SliceTime;
pub use self::starts::Phase;
pub use self::stories::{Occasion, Story};
