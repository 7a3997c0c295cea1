//! Has Android's framework and apps write their markers, by running atrace as Perfetto does.
//!
//! There is one choice of categories and apps for the whole phone. It outlives whoever made it, and
//! the next tracer replaces it. So the earlier choice is kept in a journal, and is put back unless
//! ours has been replaced.

mod categories;
mod properties;

use std::fs::File;

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::{Flock, FlockArg};

pub use self::categories::Categories;
use self::properties::Properties;
use super::journal::Journal;
use super::lock::try_lock;
use super::starvation::Tell;
use super::{Options, Tracefs, android};

const SUBJECT: &str = "atrace";
/// The journal's keys.
const EARLIER: &str = "earlier";
const OUR_TAGS: &str = "our tags";
/// Listed after the user's apps. It tells our choice from another tracer's of the very same
/// categories and apps, since each start and stop of atrace replaces the list.
const SIGNATURE: &str = "tracetop";

/// Categories that this phone has, and apps.
pub struct Choice {
    categories: Vec<String>,
    apps: Vec<String>,
}

impl Choice {
    /// Validates the options, and changes nothing on the phone. Returns `None` if atrace is not
    /// needed.
    pub fn check(options: &Options, notices: &mut Vec<String>) -> Result<Option<Self>> {
        if !options.needs_atrace() {
            return Ok(None);
        }
        let categories = Categories::of_this_phone()?.select(&options.categories, notices)?;
        let apps = options.apps.iter().cloned().chain([SIGNATURE.into()]).collect();
        Ok(Some(Self { categories, apps }))
    }
}

/// Dropping it puts the earlier choice back.
pub struct Atrace {
    journal: Journal,
    /// While set, the properties may hold any part of our choice, with no signature.
    is_starting: bool,
    tell: Option<Tell>,
    _lock: Flock<File>,
}

impl Atrace {
    pub fn start(choice: &Choice, top: &Tracefs, tell: Option<Tell>) -> Result<Self> {
        let mut atrace = Self::lock(top, tell)
            .context("another tracetop has atrace's categories on; stop it first")?;
        // What a killed run has left must not be taken for the earlier choice.
        atrace.put_back()?;
        let earlier = Properties::read(choice.apps.len())?;
        atrace.journal.add(EARLIER, &serde_json::to_string(&earlier)?);

        atrace.is_starting = true;
        let apps = choice.apps.join(",");
        let mut arguments = vec!["--async_start", "--only_userspace"];
        arguments.extend(choice.categories.iter().map(String::as_str));
        arguments.extend(["-a", &apps]);
        let complaints = android::run("atrace", &arguments)?.err;
        // atrace exits with 0 even if it could set nothing.
        if complaints.contains("unable to start tracing") {
            let first = complaints.lines().next().unwrap_or_default();
            bail!("atrace failed: {first}; run from `adb shell`, or name fewer apps");
        }
        atrace.is_starting = false;

        let ours = earlier.read_again()?;
        ensure!(
            ours.has_app(SIGNATURE),
            "atrace's choice was replaced at once; wait until the other tracer has ended"
        );
        atrace.journal.add(OUR_TAGS, &ours.tags);
        Ok(atrace)
    }

    /// Puts back what a killed run changed.
    pub fn recover(top: &Tracefs, tell: Option<Tell>) {
        if has_journal() {
            drop(Self::lock(top, tell));
        }
    }

    /// Takes the lock on atrace's settings. It is separate from the lock on the top-level buffer,
    /// which is given up when another tracer takes that buffer.
    fn lock(top: &Tracefs, tell: Option<Tell>) -> Option<Self> {
        let lock = try_lock(&top.path("trace_clock"), FlockArg::LockExclusiveNonblock)?;
        Some(Self { journal: Journal::open(SUBJECT), is_starting: false, tell, _lock: lock })
    }

    /// If this fails, the journal stays for the next run.
    fn put_back(&mut self) -> Result<()> {
        let earlier = self.journal.get(EARLIER).and_then(|text| serde_json::from_str(text).ok());
        if let Some(earlier) = earlier {
            self.return_to(earlier)?;
        }
        self.journal.discard();
        Ok(())
    }

    fn return_to(&self, mut earlier: Properties) -> Result<()> {
        let now = earlier.read_again()?;
        let our_tags = self.journal.get(OUR_TAGS);
        if !now.has_app(SIGNATURE) && !self.is_starting {
            if our_tags.is_some() {
                self.say("someone else has changed atrace's categories since we set them; their choice stays");
            }
            return Ok(());
        }
        if now == earlier {
            return Ok(());
        }
        if our_tags.is_some_and(|ours| ours != now.tags) {
            // Someone has set them with setprop.
            earlier.tags = now.tags;
        }
        // On older releases, only atrace makes running processes read the properties again. On
        // newer ones writing them is enough, so they are written whatever comes of this.
        let stopped = android::run("atrace", &["--async_stop", "--only_userspace"]);
        if let Err(cause) = stopped {
            self.say(&format!("{cause:#}"));
        }
        earlier.write()
    }

    fn say(&self, text: &str) {
        if let Some(tell) = self.tell {
            tell(text);
        }
    }
}

impl Drop for Atrace {
    fn drop(&mut self) {
        if let Err(cause) = self.put_back() {
            self.say(&format!("atrace's earlier choice is not put back: {cause:#}"));
        }
    }
}

pub fn has_journal() -> bool {
    !Journal::open(SUBJECT).entries.is_empty()
}
