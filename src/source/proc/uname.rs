//! What the running kernel says of itself.

use crate::ftrace::Version;

/// The strings are empty if the kernel would not say.
#[derive(Default)]
pub struct Uname {
    pub host: String,
    pub release: String,
    pub machine: String,
}

impl Uname {
    pub fn read() -> Self {
        let Ok(name) = nix::sys::utsname::uname() else { return Self::default() };
        Self {
            host: name.nodename().to_string_lossy().into(),
            release: name.release().to_string_lossy().into(),
            machine: name.machine().to_string_lossy().into(),
        }
    }

    pub fn is_at_least(&self, major: u32, minor: u32) -> bool {
        Version::of(&self.release) >= Some(Version(major, minor))
    }

    /// The bytes in the kernel's `long`, which need not be ours. To a 32-bit program, an arm64
    /// kernel calls itself armv8l.
    pub fn long_bytes(&self) -> usize {
        if self.machine.contains("64") || self.machine.contains("armv8") { 8 } else { 4 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        let is_new =
            |release: &str| Uname { release: release.into(), ..Uname::default() }.is_at_least(6, 9);
        assert_eq!(["6.12.3+deb12-amd64", "6.9-rc1", "7.0.0"].map(is_new), [true; 3]);
        assert_eq!(["6.1.0-40-amd64", "5.15.94-android13", ""].map(is_new), [false; 3]);
    }
}
