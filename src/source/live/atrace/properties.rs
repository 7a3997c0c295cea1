//! The properties in which atrace keeps its choice, and which every process reads.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::source::live::android::{property, set_property};

const TAGS: &str = "debug.atrace.tags.enableflags";
const APP_COUNT: &str = "debug.atrace.app_number";
/// Reading each name takes a `getprop` process, and the count may have any value.
const MOST_APPS_READ: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Properties {
    /// A bit for each category.
    pub tags: String,
    app_count: String,
    /// The list may be longer than `app_count`, as atrace never clears a name.
    apps: Vec<String>,
}

fn app_property(index: usize) -> String {
    format!("debug.atrace.app_{index}")
}

impl Properties {
    /// Reads at least `least_apps` names, whatever the count.
    pub fn read(least_apps: usize) -> Result<Self> {
        let app_count = property(APP_COUNT)?;
        let count = app_count.parse().unwrap_or(0).min(MOST_APPS_READ).max(least_apps);
        let apps = (0..count).map(|index| property(&app_property(index))).collect::<Result<_>>()?;
        Ok(Self { tags: property(TAGS)?, app_count, apps })
    }

    /// Reads the current values, with at least as many app names as `self` has.
    pub fn read_again(&self) -> Result<Self> {
        Self::read(self.apps.len())
    }

    pub fn has_app(&self, name: &str) -> bool {
        self.apps.iter().take(self.app_count.parse().unwrap_or(0)).any(|app| app == name)
    }

    /// The tags come last, since it is their change that makes a process read the rest.
    pub fn write(&self) -> Result<()> {
        for (index, app) in self.apps.iter().enumerate() {
            // A name is written only if it differs, because this may be a property that atrace was
            // not allowed to set.
            if property(&app_property(index))? != *app {
                set_property(&app_property(index), app)?;
            }
        }
        set_property(APP_COUNT, &self.app_count)?;
        set_property(TAGS, &self.tags)
    }
}
