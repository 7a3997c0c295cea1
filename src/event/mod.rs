//! The vocabulary that crosses the channel from a source to the model and the recorder.

mod progress;

pub use progress::Progress;
