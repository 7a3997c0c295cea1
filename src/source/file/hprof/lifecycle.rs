//! Tells from its fields that Android has finished with an activity or a fragment, and finds the services.

use super::cursor::{ValueType, big_endian};
use super::records::ClassRecord;
use super::survey::Survey;
use crate::event::heap::Lifecycle;

const ACTIVITY: &str = "android.app.Activity";
const SERVICE: &str = "android.app.Service";
const FRAGMENTS: [&str; 3] =
    ["androidx.fragment.app.Fragment", "android.support.v4.app.Fragment", "android.app.Fragment"];

/// Where a field is among the values that its class declares.
#[derive(Clone, Copy)]
pub struct Place {
    offset: usize,
    bytes: usize,
}

/// How the instances of one of those classes, and of its subclasses, are judged.
#[derive(Clone, Copy)]
pub enum Rule {
    Activity {
        destroyed: Place,
    },
    /// A fragment has no manager before it is attached either. Each of its callbacks sets `mCalled`,
    /// `onDetach` among them, so that tells the two apart. Androidx's lifecycle state does not, as
    /// it starts afresh on detaching.
    Fragment {
        manager: Place,
        called: Place,
    },
    /// No field of a service says that it was destroyed. Instead, `heap/leaks.rs` checks whether it
    /// is among the running services.
    Service,
    /// Obfuscation has renamed the fields, or the release is too old to have them.
    FieldsMissing,
}

impl Rule {
    pub fn of_class(name: &str, record: &ClassRecord, survey: &Survey) -> Option<Self> {
        let place = |wanted: &str, is_reference: bool| {
            let mut offset = 0;
            for field in &record.fields {
                let bytes = field.value_type.bytes(survey.id_bytes) as usize;
                if survey.field_name(field.name_id) == wanted
                    && matches!(field.value_type, ValueType::Reference) == is_reference
                {
                    return Some(Place { offset, bytes });
                }
                offset += bytes;
            }
            None
        };
        let rule = if name == ACTIVITY {
            place("mDestroyed", false).map(|destroyed| Self::Activity { destroyed })
        } else if FRAGMENTS.contains(&name) {
            let places = place("mFragmentManager", true).zip(place("mCalled", false));
            places.map(|(manager, called)| Self::Fragment { manager, called })
        } else if name == SERVICE {
            Some(Self::Service)
        } else {
            return None;
        };
        Some(rule.unwrap_or(Self::FieldsMissing))
    }

    /// Returns `None` for an object that is still in use. `values` must begin with the values that
    /// the rule's class declares.
    pub fn judge(self, values: &[u8]) -> Option<Lifecycle> {
        let is_set = |place: Place| big_endian(&values[place.offset..][..place.bytes]) != 0;
        match self {
            Self::Activity { destroyed } => {
                is_set(destroyed).then_some(Lifecycle::DestroyedActivity)
            }
            Self::Fragment { manager, called } => {
                (!is_set(manager) && is_set(called)).then_some(Lifecycle::DetachedFragment)
            }
            Self::Service => Some(Lifecycle::Service),
            Self::FieldsMissing => Some(Lifecycle::Unknown),
        }
    }
}
