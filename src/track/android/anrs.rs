//! The counters that `system_server` sets when an app is not responding. Their names hold the facts.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::event::text::lossy;
use crate::track::interval::Sample;
use crate::track::tracker::Context;

/// Reads the two counters of an ANR. The first is `ErrorId:PROCESS PID#UUID`, which has no pid
/// before Android 14. The second is `Subject(for ErrorId UUID):TEXT`.
pub fn counter(name: &[u8], context: &mut Context) -> Option<()> {
    if let Some(rest) = name.strip_prefix(b"Subject(for ErrorId ") {
        let (uuid, text) = std::str::from_utf8(rest).ok()?.split_once("):")?;
        let counters = &mut context.shared.labels.counters;
        let source = counters.source("anr");
        let subject = counters.id(source, text.as_bytes());
        context.sample(Sample::AnrSubject { id: FxBuildHasher.hash_one(uuid), subject }, None);
        return Some(());
    }
    let text = lossy(name.strip_prefix(b"ErrorId:")?);
    let (process, uuid) = text.rsplit_once('#')?;
    let with_pid = process.rsplit_once(' ').and_then(|(name, pid)| Some((name, pid.parse().ok()?)));
    let (process, pid) = with_pid.map_or((process, None), |(name, pid)| (name, Some(pid)));
    let tasks = &mut context.shared.tasks;
    let pid = pid.filter(|&pid: &i32| pid > 0).or_else(|| {
        let is_named =
            |name: String| name == process || name.len() == 15 && process.ends_with(&name);
        let mut leaders =
            tasks.threads().filter(|it| it.id == it.process_id() && it.ended_at.is_none());
        Some(leaders.find(|it| is_named(tasks.process_name_of_leader(it)))?.id.tid)
    });
    let main_thread = pid.and_then(|pid| {
        let link = tasks.process(pid, context.record.ts);
        tasks.suggest_name(link, process);
        Some(tasks.find(pid)?.slot)
    });
    let name = context.shared.labels.packages.plain_id(process.as_bytes());
    context.sample(Sample::Anr { id: FxBuildHasher.hash_one(uuid), name }, main_thread);
    Some(())
}
