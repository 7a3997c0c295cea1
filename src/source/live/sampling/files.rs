//! Opens and keeps other processes' programs, libraries, debug files and JIT maps.
//!
//! We may be root, and their owner may have put anything at their paths. So nothing is opened for reading
//! until it is known to be a regular file, and a file is used only if it is the one that was meant: the
//! mapped inode, the wanted build id, or a JIT map of the process's own user. Files are read, never
//! mapped, so one that shrinks meanwhile gives an error and no signal.

use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use nix::libc::{O_NOFOLLOW, O_NONBLOCK, O_PATH};
use object::ReadCache;
use rustc_hash::FxHashMap;

use super::mappings::Mapping;
use crate::symbols::unwind::Module;
use crate::symbols::{Binary, JitMap, MAX_BINARY_BYTES};

/// Once the files that are kept take this much, all are let go and are read again as they are needed.
const MAX_KEPT_BYTES: usize = MAX_BINARY_BYTES as usize;
/// The bytes that each file is charged in addition to its tables, for its names and locations.
const BYTES_A_FILE: usize = 32 << 10;
const MAX_JIT_MAP_BYTES: u64 = 64 << 20;
const VDSO: &str = "[vdso]";

/// Identifies a file's contents. The inode alone would not, because its number is reused, as when a
/// build replaces a program.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Version {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> Self {
        let modified = (file.mtime(), file.mtime_nsec());
        Self { device: file.dev(), inode: file.ino(), size: file.len(), modified }
    }
}

/// `O_PATH` only finds the file, so a device's driver is not called and a FIFO does not block.
fn open_regular(
    path: &Path,
    flags: i32,
    is_it: impl Fn(&Metadata) -> bool,
) -> Option<(File, Version)> {
    let found = File::options().read(true).custom_flags(O_PATH | flags).open(path).ok()?;
    let metadata = found.metadata().ok().filter(|it| it.is_file() && is_it(it))?;
    let same_file = format!("/proc/self/fd/{}", found.as_raw_fd());
    let file = File::options().read(true).custom_flags(O_NONBLOCK).open(same_file).ok()?;
    Some((file, Version::of(&metadata)))
}

/// Returns where we find what a process sees at a path, even in a container.
fn within_root(pid: i32, path: &Path) -> PathBuf {
    Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path))
}

#[derive(Default)]
pub struct Files {
    /// `None` stands for a file that is no 64-bit ELF file.
    modules: FxHashMap<(Version, Arc<Path>), Option<Rc<Module>>>,
    pub kept_bytes: usize,
}

impl Files {
    pub fn is_full(&self) -> bool {
        self.kept_bytes > MAX_KEPT_BYTES
    }

    pub fn module(&mut self, pid: i32, mapping: &Mapping) -> Option<Rc<Module>> {
        if *mapping.path == *Path::new(VDSO) {
            return self.keep(Version::default(), mapping, read_own_vdso);
        }
        (mapping.inode != 0).then_some(())?;
        // An overlay file system may put its own number in the upper bits.
        let is_mapped = |file: &Metadata| file.ino() as u32 == mapping.inode as u32;
        // Of the paths below, only those directly in /proc find a deleted file, and only the last
        // finds the file of a process that has ended.
        let addresses = &mapping.addresses;
        let link = format!("/proc/{pid}/map_files/{:x}-{:x}", addresses.start, addresses.end);
        let program = format!("/proc/{pid}/exe");
        let paths = [
            link.into(),
            program.into(),
            within_root(pid, &mapping.path),
            mapping.path.to_path_buf(),
        ];
        let (file, version) = paths.iter().find_map(|path| open_regular(path, 0, is_mapped))?;
        self.keep(version, mapping, || {
            let mut binary = Binary::read(&ReadCache::new(file))?;
            add_debug_file(&mut binary, pid);
            Some(binary)
        })
    }

    fn keep(
        &mut self,
        version: Version,
        mapping: &Mapping,
        read: impl FnOnce() -> Option<Binary>,
    ) -> Option<Rc<Module>> {
        let key = (version, mapping.path.clone());
        if !self.modules.contains_key(&key) {
            (!self.is_full()).then_some(())?;
            let binary = read();
            self.kept_bytes += BYTES_A_FILE + binary.as_ref().map_or(0, Binary::bytes);
            let path = mapping.path.to_string_lossy().into();
            self.modules.insert(key.clone(), binary.map(|it| Rc::new(Module::new(it, path))));
        }
        self.modules[&key].clone()
    }
}

/// A container's debug package comes first, and then the host's.
fn add_debug_file(binary: &mut Binary, pid: i32) {
    let Some(id) = &binary.wanted_build_id else { return };
    let digits = String::from_iter(id.iter().map(|byte| format!("{byte:02x}")));
    let path =
        PathBuf::from(format!("/usr/lib/debug/.build-id/{}/{}.debug", &digits[..2], &digits[2..]));
    for (file, _) in
        [within_root(pid, &path), path].iter().filter_map(|it| open_regular(it, 0, |_| true))
    {
        binary.add_debug_file(&ReadCache::new(file));
    }
}

/// Reads our own vDSO, which is the same in every 64-bit process.
fn read_own_vdso() -> Option<Binary> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let addresses = Mapping::list(&maps).find(|it| *it.path == *Path::new(VDSO))?.addresses;
    let mut bytes = vec![0; (addresses.end - addresses.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, addresses.start).ok()?;
    Binary::read(&bytes[..])
}

/// Returns a process's JIT map, unless it has none or that is still the `known` version.
pub fn read_jit_map(pid: i32, known: Version) -> Option<(JitMap, Version)> {
    let status =
        String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/status")).ok()?).into_owned();
    let last_number = |key: &str| {
        status
            .lines()
            .find_map(|line| line.strip_prefix(key))?
            .split_whitespace()
            .last()?
            .parse::<u32>()
            .ok()
    };
    // In a container, the runtime names the file by the pid that it sees.
    let (own_pid, user) = (last_number("NStgid:").unwrap_or(pid as u32), last_number("Uid:")?);
    let path = within_root(pid, format!("/tmp/perf-{own_pid}.map").as_ref());
    let is_its_own = |file: &Metadata| file.uid() == user && file.len() <= MAX_JIT_MAP_BYTES;
    let (file, version) = open_regular(&path, O_NOFOLLOW, is_its_own).filter(|it| it.1 != known)?;
    let mut text = Vec::new();
    file.take(version.size).read_to_end(&mut text).ok()?;
    Some((JitMap::new(text), version))
}
