//! One file a view. `memory` is the page that Processes opens, `frequencies` is the second list of
//! CPUs, and `findings` heads the Overview.

mod cgroups;
mod changes;
mod cpus;
mod events;
mod findings;
mod flame;
mod frequencies;
mod heap;
mod inquiry;
mod markers;
mod memory;
mod overview;
mod processes;
mod stalls;
mod timeline;
mod why;

use super::table_view::Tables;
use super::view::View;
use crate::session::Session;
use crate::subjects;

pub const KEYS_WITHOUT_TAB: [char; 2] = ['f', 'y'];

/// Every view, in the order of the tabs. The first nine get the digits, the others need a letter
/// that no key has, and the last two have no tab.
pub fn all(session: &Session) -> Vec<Box<dyn View>> {
    let mut views: Vec<Box<dyn View>> = vec![
        Box::new(overview::Overview::new(session)),
        Tables::boxed(cpus::Cpus),
        Tables::boxed(stalls::Stalls),
        Tables::boxed(markers::Gpu {}),
        Tables::boxed(processes::Processes),
        Tables::boxed(events::Events),
        Tables::boxed(heap::Heap::new(session)),
        Box::new(timeline::Timeline::default()),
        Tables::boxed(cgroups::Cgroups),
        Tables::boxed(markers::ProgramSlices {}),
    ];
    views.extend(subjects::ALL.iter().map(|subject| (subject.view)()));
    views.push(Tables::boxed(changes::Changes));
    views.push(Box::new(flame::Flame::default()));
    views.push(Box::new(why::Why::default()));
    views
}
