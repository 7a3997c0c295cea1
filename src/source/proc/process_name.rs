//! A process's whole name, from the kernel's short one and the command line.

use super::cmdline::Cmdline;
use super::stat::Stat;

/// The kernel keeps 15 bytes of a name: a program's first, or an Android app's last.
pub fn is_name_cut(stat: &Stat) -> bool {
    const COMM_BYTES: usize = 15;
    stat.comm.len() == COMM_BYTES && !stat.is_kernel_thread
}

/// Completes a name that the kernel has cut, where the command line has the rest.
pub fn full_name(stat: &Stat, cmdline: Option<&Cmdline>) -> String {
    const MAX_NAME_BYTES: usize = 256;
    let completes = |name: &&str| name.len() <= MAX_NAME_BYTES && name.contains(&stat.comm);
    let name = cmdline.map(Cmdline::program_name).filter(|_| is_name_cut(stat)).filter(completes);
    name.unwrap_or(&stat.comm).into()
}
