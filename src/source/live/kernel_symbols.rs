//! The running kernel's functions by address, while modules come and go.
//!
//! The kernel gives a new module the addresses of one that it has unloaded. So a table of symbols goes
//! stale, and an event must not be named from a table that was true only before it or only after it.
//! The reader looks at the modules after it has read each batch, and before anything in it is named.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::kallsyms;
use super::tracefs::read_setting;
use crate::ftrace::{Symbol, SymbolTable, Wanted};

#[derive(Default)]
pub struct KernelSymbols(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    /// Functions take a third of the memory of all symbols, and stacks hold nothing else.
    functions: Option<SymbolTable>,
    /// It is read when an event first needs a name that `functions` does not give.
    all: Option<SymbolTable>,
    /// The modules that were loaded just before the tables were read. It is `None` until a table
    /// has been read.
    modules: Option<Modules>,
    /// Newly loaded modules whose addresses may have belonged to another module in the events that
    /// are being read.
    doubtful: BTreeSet<String>,
    /// Events from this time on can be named from the `doubtful` modules.
    doubt_ends: u64,
}

struct Modules {
    /// The inode of each one's folder in /sys/module. A module that is loaded again gets another.
    inodes: BTreeMap<String, u64>,
    /// The kernel counts one uevent for each load and each unload, among others.
    uevents: Option<u64>,
}

impl Modules {
    fn list() -> Self {
        let uevents = count_uevents();
        let folders = fs::read_dir("/sys/module").into_iter().flatten().flatten();
        let inodes = folders.filter_map(|it| Some((it.file_name().into_string().ok()?, it.ino())));
        Self { inodes: inodes.collect(), uevents }
    }

    /// Those that the other list lacks, or has from another load.
    fn missing_from(&self, other: &Self) -> Vec<String> {
        let missing =
            self.inodes.iter().filter(|(name, inode)| other.inodes.get(*name) != Some(inode));
        missing.map(|(name, _)| name.clone()).collect()
    }
}

fn count_uevents() -> Option<u64> {
    read_setting(Path::new("/sys/kernel/uevent_seqnum"))?.parse().ok()
}

impl KernelSymbols {
    /// Returns whether any function has a name.
    pub fn load_functions(&self) -> bool {
        let mut tables = self.lock();
        tables.modules = Some(Modules::list());
        !tables.functions.insert(kallsyms::read_functions_as_root()).is_empty()
    }

    /// Looks only among the functions that have been loaded.
    pub fn find_function(&self, address: u64) -> Option<Symbol> {
        let tables = self.lock();
        tables.find_in(tables.functions.as_ref()?, address)
    }

    pub fn find(&self, address: u64) -> Option<Symbol> {
        if let Some(function) = self.find_function(address) {
            return Some(function);
        }
        let mut tables = self.lock();
        // Listing all symbols takes long, and a null pointer must not start that.
        if tables.functions.as_ref().is_some_and(|it| it.starts_after(address)) {
            return None;
        }
        tables.modules.get_or_insert_with(Modules::list);
        tables.all.get_or_insert_with(|| kallsyms::read(Wanted::All));
        tables.find_in(tables.all.as_ref()?, address)
    }

    /// Prepares for naming events from between `since` and `now`. Returns whether any address may
    /// have another name than before.
    pub fn follow_modules(&self, since: u64, now: u64) -> bool {
        let tables = &mut *self.lock();
        let has_doubt_ended = !tables.doubtful.is_empty() && since >= tables.doubt_ends;
        if has_doubt_ended {
            tables.doubtful.clear();
        }
        let may_have_changed =
            |it: &&mut Modules| it.uevents.is_none() || it.uevents != count_uevents();
        let Some(modules) = tables.modules.as_mut().filter(may_have_changed) else {
            return has_doubt_ended;
        };
        let earlier = std::mem::replace(modules, Modules::list());
        let (new, gone) = (modules.missing_from(&earlier), earlier.missing_from(modules));
        if new.is_empty() {
            return has_doubt_ended || !gone.is_empty();
        }
        // With more uevents than new modules, another module may have come and gone unseen.
        let uevents =
            modules.uevents.zip(earlier.uevents).map(|(now, then)| now.wrapping_sub(then));
        if !gone.is_empty() || uevents.is_none_or(|count| count > new.len() as u64) {
            tables.doubtful.extend(new);
            tables.doubt_ends = now;
        }
        tables.all = None;
        if let Some(functions) = tables.functions.as_mut().filter(|it| !it.is_empty()) {
            *functions = kallsyms::read_functions_as_root();
        }
        true
    }

    fn lock(&self) -> MutexGuard<'_, Tables> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Tables {
    /// BPF programs and trampolines are listed as if they were modules. They come and go unannounced,
    /// and have no folder in /sys/module, so they get no names.
    fn find_in(&self, table: &SymbolTable, address: u64) -> Option<Symbol> {
        let is_certain = |module: &str| {
            self.modules.as_ref().is_some_and(|it| it.inodes.contains_key(module))
                && !self.doubtful.contains(module)
        };
        table.find(address, is_certain)
    }
}
