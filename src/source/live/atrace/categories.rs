//! Which of atrace's categories this phone has.
//!
//! A recent atrace skips one that it does not know and still exits with 0, so they are checked first.

use anyhow::{Result, bail, ensure};

use crate::source::live::android;

/// Android 9. Before it, atrace can't switch markers on without resetting the kernel's buffer.
const LEAST_SDK: u32 = 28;

/// These stand for kernel events alone, and atrace is told to leave the kernel to us.
const OF_THE_KERNEL: &str = "binder_driver binder_lock disk freq i2c idle irq irqoff load membus \
    memory memreclaim mmc pagecache preemptoff regulators sched sync workq";

pub struct Categories {
    pub of_markers: Vec<String>,
    of_the_kernel: Vec<String>,
}

impl Categories {
    /// Fails, with the reason and the fix, where atrace can't be used.
    pub fn of_this_phone() -> Result<Self> {
        ensure!(
            android::is_android(),
            "--atrace and --app are for Android, and this machine has no getprop; to see the \
             markers that programs write here, use --top-level"
        );
        if let Ok(sdk @ ..LEAST_SDK) = android::property("ro.build.version.sdk")?.parse() {
            bail!(
                "--atrace and --app need Android 9, and this is API level {sdk}; record with \
                 `atrace -o FILE` and open that"
            );
        }
        Ok(Self::parse(&android::run("atrace", &["--list_categories"])?.out))
    }

    /// Each line is a name, a dash and a description, which ends in a note if it is a vendor's.
    fn parse(list: &str) -> Self {
        let mut of_the_kernel = Vec::from_iter(OF_THE_KERNEL.split(' ').map(String::from));
        let mut of_markers = Vec::new();
        for (name, about) in list.lines().filter_map(|line| line.trim().split_once(" - ")) {
            if about.ends_with("(VENDOR)") || about.ends_with("(HAL)") {
                of_the_kernel.push(name.into());
            } else if OF_THE_KERNEL.split(' ').all(|it| it != name) {
                of_markers.push(name.into());
            }
        }
        Self { of_markers, of_the_kernel }
    }

    /// Returns those of the asked categories that have markers. A list that was made for Perfetto
    /// also has kernel categories, which are skipped with a notice.
    pub fn select(&self, asked: &[String], notices: &mut Vec<String>) -> Result<Vec<String>> {
        let (of_markers, others): (Vec<_>, Vec<_>) =
            asked.iter().cloned().partition(|name| self.of_markers.contains(name));
        if let Some(unknown) = others.iter().find(|name| !self.of_the_kernel.contains(name)) {
            bail!(
                "this phone has no atrace category `{unknown}`; choose among {}",
                self.of_markers.join(", ")
            );
        }
        if !others.is_empty() {
            notices.push(format!(
                "--atrace skips the kernel's categories ({}); the events that the views need are \
                 on by default, and -e adds others",
                others.join(", ")
            ));
        }
        Ok(of_markers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vendor_may_add_kernel_events_to_a_category_of_markers() {
        let list = "   gfx - Graphics\n sched - CPU\n   gfx - (VENDOR)\n   ion - Buffers (HAL)\n";
        let categories = Categories::parse(list);
        let mut notices = Vec::new();
        let asked = ["ion", "gfx", "workq"].map(String::from);
        assert_eq!(categories.select(&asked, &mut notices).unwrap(), ["gfx"]);
        assert!(notices[0].contains("(ion, workq)"), "{notices:?}");
        let error = categories.select(&["-z".into()], &mut notices).unwrap_err().to_string();
        assert!(error.ends_with("`-z`; choose among gfx"), "{error}");
    }
}
