//! Opens /proc/kallsyms so that it shows addresses.
//!
//! With `kernel.kptr_restrict` at 2, as on Android, the file gives even root only zeros. Root may lower
//! the setting, as Perfetto's recorder does. We lower it to 1, which still hides addresses from everyone
//! without `CAP_SYSLOG`, and only for as long as the kernel consults it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use nix::fcntl::{Flock, FlockArg};

use super::journal::Journal;
use super::lock::{retry, try_lock};
use super::tracefs::{can_write, read_setting, write_setting};
use crate::ftrace::{SymbolTable, Wanted};
use crate::source::proc::Uname;

const RESTRICTION: &str = "/proc/sys/kernel/kptr_restrict";
const SHOWN_TO_ROOT: &str = "1";
const SUBJECT: &str = "kptr-restrict";

/// The table is empty if the addresses are hidden.
pub fn read(wanted: Wanted) -> SymbolTable {
    open().map(|file| SymbolTable::parse(file, wanted)).unwrap_or_default()
}

/// Reads the functions, and lowers the restriction if that is needed and allowed.
pub fn read_functions_as_root() -> SymbolTable {
    let parse = |file| SymbolTable::parse(file, Wanted::Functions);
    let with_lowered_restriction = || {
        let lowered = Restriction::lower()?;
        let file = open()?;
        // From Linux 4.15 the kernel decides as the file is opened, and before that for each line.
        let _still_lowered = (!Uname::read().is_at_least(4, 15)).then_some(lowered);
        Some(parse(file))
    };
    open().map(parse).or_else(with_lowered_restriction).unwrap_or_default()
}

/// Whether a live run could name functions. Nothing is changed.
pub fn can_be_read() -> bool {
    let may_lower = can_write(Path::new(RESTRICTION)) && hides_from_root().is_some();
    open().is_some() || (may_lower && File::open("/proc/kallsyms").is_ok())
}

/// `None` unless the file's first page has an address that is not zero.
fn open() -> Option<BufReader<File>> {
    let mut file = BufReader::with_capacity(1 << 16, File::open("/proc/kallsyms").ok()?);
    let has_address = |line: &[u8]| {
        line.iter().take_while(|byte| byte.is_ascii_hexdigit()).any(|&digit| digit != b'0')
    };
    let shows_addresses = file.fill_buf().ok()?.split(|&byte| byte == b'\n').any(has_address);
    shows_addresses.then_some(file)
}

/// The setting's value, if it is one that hides addresses from root.
fn hides_from_root() -> Option<String> {
    read_setting(Path::new(RESTRICTION)).filter(|value| value.parse().is_ok_and(|it: u32| it > 1))
}

/// A lock that lets only one tracetop change `kptr_restrict`. Dropping it restores the value that
/// the journal holds.
pub struct Restriction {
    journal: Journal,
    _lock: Flock<File>,
}

impl Restriction {
    /// Puts back what a killed run changed.
    pub fn recover() {
        if !Journal::open(SUBJECT).entries.is_empty() {
            drop(Self::lock());
        }
    }

    fn lock() -> Option<Self> {
        let path = Some(Path::new(RESTRICTION)).filter(|path| can_write(path))?;
        let lock = retry(|| try_lock(path, FlockArg::LockExclusiveNonblock))?;
        Some(Self { journal: Journal::open(SUBJECT), _lock: lock })
    }

    fn lower() -> Option<Self> {
        let mut restriction = Self::lock()?;
        let (path, value) = (Path::new(RESTRICTION), hides_from_root()?);
        // Some vendors' kernels start with a value that no write can restore. Writing the current
        // value back detects that, and the setting is then left alone.
        write_setting(path, &value).ok()?;
        restriction.journal.add("was", &value);
        write_setting(path, SHOWN_TO_ROOT).ok()?;
        Some(restriction)
    }
}

impl Drop for Restriction {
    fn drop(&mut self) {
        let path = Path::new(RESTRICTION);
        // Any other value is somebody else's later choice.
        let is_ours = read_setting(path).is_some_and(|value| value == SHOWN_TO_ROOT);
        if let Some(value) = self.journal.get("was").filter(|_| is_ours) {
            let _ = write_setting(path, value);
        }
        self.journal.discard();
    }
}
