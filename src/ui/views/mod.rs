//! One file a view. `memory` is the page that Processes opens, `frequencies` is the second list of
//! CPUs, and `findings` heads the Overview.

mod cgroups;
mod changes;
mod cpus;
mod events;
mod findings;
mod flame;
mod frequencies;
mod gpu;
mod heap;
mod inquiry;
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

pub const WITHOUT_TAB: usize = 2;

/// Every view, in the order of the tabs. The first nine get the digits, the others need a letter
/// that no key has, and the last `WITHOUT_TAB` have no tab.
pub fn all(session: &Session) -> Vec<Box<dyn View>> {
    let mut views: Vec<Box<dyn View>> = vec![
        Box::new(overview::Overview::new(session)),
        Tables::boxed(cpus::Cpus),
        Tables::boxed(stalls::Stalls),
        Tables::boxed(gpu::Gpu),
        Tables::boxed(processes::Processes),
        Tables::boxed(events::Events),
        Tables::boxed(heap::Heap::new(session)),
        Box::new(timeline::Timeline::default()),
        Tables::boxed(cgroups::Cgroups),
    ];
    views.extend(subjects::ALL.iter().map(|subject| (subject.view)()));
    views.push(Tables::boxed(changes::Changes));
    views.push(Box::new(flame::Flame::default()));
    views.push(Box::new(why::Why::default()));
    views
}
