//! What the dashboard has to tell the user, and for how long.

use std::time::Duration;

use crate::columns::units;
use crate::model::Snapshot;

/// A reply or a notice is on screen for this long. Help keeps the notices.
const MESSAGE_LASTS: Duration = Duration::from_secs(8);

#[derive(Default)]
pub struct Messages {
    /// Shown above the view until the user presses Esc.
    failure: Option<String>,
    /// Shown above the view for a few seconds.
    notice: Option<String>,
    /// How long the notice or the warning on screen has been there.
    notice_age: Duration,
    /// The notices that are not the source's own.
    own_notices: Vec<String>,
    /// The model's warnings. Each is shown in turn when there is no notice.
    warnings: Vec<String>,
    /// Warnings are counted rather than compared, since the figures in their texts change.
    warnings_dismissed: usize,
    /// A reply to the user. It replaces the key bar until the next key, or for a few seconds.
    pub reply: Option<String>,
    reply_age: Duration,
    /// The source's newest notice that has been shown, with its time.
    newest_shown: Option<(u64, String)>,
    has_shown_hit: bool,
}

impl Messages {
    pub fn new(notice: Option<String>) -> Self {
        Self { own_notices: Vec::from_iter(notice.clone()), notice, ..Self::default() }
    }

    pub fn notice(&self) -> Option<&String> {
        self.failure
            .as_ref()
            .or(self.notice.as_ref())
            .or(self.warnings.get(self.warnings_dismissed))
    }

    /// Returns every notice and warning, for help.
    pub fn all<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a str> {
        let of_source = snapshot.notices.iter().rev().map(|(_, text)| text);
        self.own_notices.iter().chain(of_source).chain(&self.warnings).map(String::as_str)
    }

    pub fn set_failure(&mut self, text: String) {
        self.failure = Some(text);
    }

    fn set_notice(&mut self, text: Option<String>) {
        (self.notice, self.notice_age) = (text, Duration::ZERO);
    }

    pub fn dismiss_notice(&mut self) {
        self.notice_age = Duration::ZERO;
        let was_notice = self.failure.take().or_else(|| self.notice.take()).is_some();
        if !was_notice && self.warnings_dismissed < self.warnings.len() {
            self.warnings_dismissed += 1;
        }
    }

    pub fn set_reply(&mut self, text: String) {
        self.reply = Some(text);
        self.reply_age = Duration::ZERO;
    }

    pub fn let_time_pass(&mut self, elapsed: Duration) {
        // The age is checked first, since most of `elapsed` may have passed before the reply.
        if self.reply_age > MESSAGE_LASTS {
            self.reply = None;
        }
        self.reply_age += elapsed;
        if self.notice_age > MESSAGE_LASTS && self.failure.is_none() {
            self.dismiss_notice();
        } else if self.notice().is_some() {
            self.notice_age += elapsed;
        }
    }

    /// Shows each of the source's notices once, however often playback passes it.
    pub fn take_news(&mut self, snapshot: &Snapshot) {
        self.warnings.clone_from(&snapshot.warnings);
        if let Some(hit) = snapshot.hit.as_ref().filter(|_| !self.has_shown_hit) {
            self.has_shown_hit = true;
            let at = units::clock(hit.end.saturating_sub(snapshot.trace_start), 3);
            let text = format!("recorded because {}, at {at}", units::hit(hit));
            self.own_notices.push(text.clone());
            self.set_notice(Some(text));
        }
        let newest = snapshot.notices.last();
        if newest > self.newest_shown.as_ref() {
            self.set_notice(newest.map(|(_, text)| text.clone()));
            self.newest_shown = newest.cloned();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_follows_the_notice_and_stays_dismissed_when_its_figures_change() {
        let warning = |text: &str| Snapshot { warnings: vec![text.into()], ..Snapshot::default() };
        let mut messages = Messages::new(Some("notice".into()));
        messages.take_news(&warning("1 gap"));
        messages.dismiss_notice();
        assert_eq!(messages.notice().unwrap(), "1 gap");
        messages.dismiss_notice();
        messages.take_news(&warning("2 gaps"));
        assert_eq!(messages.notice(), None);
    }
}
