//! The processes that were killed for memory. They stay listed whatever the window.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::event::Killer;
use crate::model::{RowSource, SubjectSums, SumContext};
use crate::track::{KillFacts, Labels, NameId, Sample, TaskId, Thread};

/// Only this many of the latest kills are listed. Older kills are only counted.
const MAX_LISTED: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kill {
    pub ts: u64,
    pub by: Killer,
    pub process: TaskId,
    pub thread: TaskId,
    pub name: Arc<str>,
    pub cgroup: Option<Arc<str>>,
    pub facts: KillFacts,
}

impl Kill {
    pub fn new(
        ts: u64,
        by: Killer,
        name: NameId,
        facts: KillFacts,
        victim: &Thread,
        labels: &Labels,
    ) -> Self {
        Self {
            ts,
            by,
            process: victim.process_id(),
            thread: victim.id,
            name: labels.victims[name].text.clone(),
            cgroup: victim.cgroup.map(|id| labels.cgroups[id].text.clone()),
            facts,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Kills {
    /// The oldest first.
    pub listed: VecDeque<Kill>,
    pub count: u64,
    pub oom_count: u64,
}

impl Kills {
    /// How many kills are too old to be listed.
    pub fn unlisted(&self) -> u64 {
        self.count - self.listed.len() as u64
    }

    pub fn add(&mut self, kill: Kill) {
        if self.listed.len() == MAX_LISTED {
            self.listed.pop_front();
        }
        self.oom_count += u64::from(kill.by.is_oom());
        self.listed.push_back(kill);
        self.count += 1;
    }
}

impl SubjectSums for Kills {
    type Rows = Self;

    const IS_IN_EVERY_SNAPSHOT: bool = true;

    fn add_sample(&mut self, sample: Sample, ts: u64, context: &mut SumContext) {
        if let (Sample::Kill { by, name, facts }, Some(victim)) = (sample, context.thread) {
            // Older kernels don't give the size, and then it is as /proc last showed it.
            let account = victim.process.and_then(|process| context.accounts.find_process(process));
            let rss_kb = facts.rss_kb.or_else(|| account?.memory.usage.rss);
            self.add(Kill::new(
                ts,
                by,
                name,
                KillFacts { rss_kb, ..facts },
                victim,
                context.labels,
            ));
        }
    }

    fn rows(&self, _: &RowSource) -> Self {
        self.clone()
    }

    fn narrow(kills: &mut Self, is_chosen: &dyn Fn(i32) -> bool) {
        let all = std::mem::take(kills).listed.into_iter();
        all.filter(|kill| is_chosen(kill.process.tid)).for_each(|kill| kills.add(kill));
    }

    fn has_any(&self, _: &Labels) -> bool {
        self.count > 0
    }
}
