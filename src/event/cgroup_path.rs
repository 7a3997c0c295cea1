//! What a cgroup's path says: where it lies, and what people call it.

use std::borrow::Cow;

use wildmatch::WildMatch;

pub const ROOT: &str = "/";
/// A cgroup's figures count toward at most this many of its ancestors, starting from the root.
const MAX_DEPTH: usize = 32;

const ID_DIGITS: usize = 64;
const SHORT_ID_DIGITS: usize = 12;

/// A path as text. A byte that is not UTF-8 is written as systemd would, such as `\xe9`, so that two
/// cgroups never come to share a path.
pub fn path_text(path: &[u8]) -> Cow<'_, str> {
    let escaped =
        |chunk: std::str::Utf8Chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    str::from_utf8(path).map_or_else(|_| path.utf8_chunks().map(escaped).collect(), Cow::from)
}

/// The cgroups that a cgroup lies in, from the root down to itself.
pub fn lineage(path: &str) -> impl Iterator<Item = &str> {
    let between = path.match_indices('/').skip(1).take(MAX_DEPTH).map(|(end, _)| &path[..end]);
    [ROOT].into_iter().chain(between.filter(|&it| it != ROOT)).chain((path != ROOT).then_some(path))
}

/// Returns the name that people use for a cgroup: its systemd unit, its container's short id, or
/// its pod.
pub fn cgroup_name(path: &str) -> String {
    // crun puts a container's processes in a cgroup called `container`, inside the one that is named.
    let is_named =
        |parent: &&str| parent.ends_with(".scope") || container_id(folder_of(parent)).is_some();
    folder_name(path.strip_suffix("/container").filter(is_named).unwrap_or(path))
}

/// The path with each folder by its usual name, and with no slash first.
pub fn short_path(path: &str) -> String {
    Vec::from_iter(lineage(path).skip(1).map(folder_name)).join("/")
}

fn folder_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn folder_name(path: &str) -> String {
    match folder_of(path) {
        "" => path.into(),
        folder => container(folder).or_else(|| pod(folder)).unwrap_or_else(|| unescaped(folder)),
    }
}

/// Chooses cgroups by a glob, in any form in which people have them to hand.
pub struct CgroupPattern(WildMatch);

impl CgroupPattern {
    pub fn new(glob: &str) -> Self {
        let path = glob.strip_prefix("/sys/fs/cgroup").unwrap_or(glob);
        // Kubernetes gives a container's id as `containerd://ID`.
        let path = path.split_once("://").map_or(path, |(_runtime, id)| id);
        Self(WildMatch::new(path.trim_matches('/')))
    }

    /// Whether it names this cgroup or one above it.
    pub fn covers(&self, path: &str) -> bool {
        lineage(path).any(|path| self.names(path))
    }

    fn names(&self, path: &str) -> bool {
        let folder = folder_of(path);
        // containerd can put a pod's slice, its own name and the container's id in one folder's name.
        let pod_of_container = folder.split_once(':').and_then(|(slice, _)| pod(slice));
        let names = [Some(folder_name(path)), Some(folder.into()), pod_of_container];
        let is_named = |name: &String| {
            let bare = name.strip_prefix("pod ").or(name.strip_suffix(".service"));
            self.0.matches(name) || bare.is_some_and(|bare| self.0.matches(bare))
        };
        let forms = [path.trim_matches('/'), &short_path(path), &unescaped(path.trim_matches('/'))];
        names.iter().flatten().any(is_named)
            || forms.into_iter().chain(container_id(folder)).any(|form| self.0.matches(form))
    }
}

/// Runtimes put their own name before the id, and systemd's driver puts `.scope` after it.
fn container_id(folder: &str) -> Option<&str> {
    let id = folder.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    (id.len() == ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}

fn container(folder: &str) -> Option<String> {
    // CRI-O and Podman keep a monitor beside each container, under the same id.
    let monitor = if folder.contains("-conmon-") { "conmon " } else { "" };
    Some(format!("{monitor}{}", &container_id(folder)?[..SHORT_ID_DIGITS]))
}

/// systemd's driver writes the dashes of a pod's UID as underscores.
fn pod(folder: &str) -> Option<String> {
    let uid = match folder.strip_suffix(".slice") {
        Some(slice) => slice.rsplit_once("-pod")?.1,
        None => folder.strip_prefix("pod")?,
    };
    let uid = uid.replace('_', "-");
    let digits = uid.replace('-', "");
    let is_uid = digits.len() == 32 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_uid.then(|| format!("pod {uid}"))
}

/// Undoes systemd's escapes, such as `\x2d` for a dash.
fn unescaped(unit: &str) -> String {
    let mut parts = unit.split("\\x");
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let code = part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match code {
            Some(byte) => bytes.extend([byte].into_iter().chain(part.bytes().skip(2))),
            None => bytes.extend("\\x".bytes().chain(part.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_is_chosen_by_any_usual_form_of_it_or_of_one_above() {
        let (id, uid) = ("0123456789abcdef".repeat(4), "11111111-2222-3333-4444-555555555555");
        let path = format!("/k3s.service/pod{uid}/docker-{id}.scope");
        let printed = short_path(&path);
        for glob in [
            &*id,
            &id[..12],
            uid,
            "pod 1*",
            "k3s",
            "/k3s.service/",
            "/sys/fs/cgroup/k3s.service",
            &printed,
            &path,
            "/",
        ] {
            assert!(CgroupPattern::new(glob).covers(&path), "{glob}");
        }
        assert!(
            !["k3", "0123", "/docker"].iter().any(|glob| CgroupPattern::new(glob).covers(&path))
        );
    }

    #[test]
    fn a_unit_is_chosen_by_its_escaped_name_too() {
        let path = r"/system.slice/systemd-fsck@dev-disk-by\x2duuid.service";
        for glob in
            [r"systemd-fsck@dev-disk-by\x2duuid.service", r"*by\x2duuid", "*by-uuid.service"]
        {
            assert!(CgroupPattern::new(glob).covers(path), "{glob}");
        }
        assert!(!CgroupPattern::new(r"by\x2duuid.service").covers(path));
    }

    #[test]
    fn paths_that_are_not_utf8_stay_apart() {
        assert_eq!([b"/caf\xe9", b"/caf\xe8"].map(|it| path_text(it)), [r"/caf\xe9", r"/caf\xe8"]);
        assert_eq!(path_text("/café".as_bytes()), "/café");
    }

    #[test]
    fn every_runtime_and_driver_gives_the_usual_name() {
        let id = "0123456789ab".to_owned() + &"f".repeat(52);
        for folder in [
            "system.slice/docker-ID.scope",
            "docker/ID",
            "cri-containerd-ID.scope",
            "kubepods-besteffort.slice:cri-containerd:ID",
            "crio-ID",
            "machine.slice/libpod-ID.scope",
            "machine.slice/libpod-ID.scope/container",
            "crio-ID/container",
        ] {
            assert_eq!(cgroup_name(&format!("/{}", folder.replace("ID", &id))), "0123456789ab");
        }
        assert_eq!(cgroup_name(&format!("/crio-conmon-{id}.scope")), "conmon 0123456789ab");
        let pod = "pod 11111111-2222-3333-4444-555555555555";
        for (path, name) in [
            ("/kubepods/burstable/pod11111111-2222-3333-4444-555555555555", pod),
            ("/kubepods-burstable-pod11111111_2222_3333_4444_555555555555.slice", pod),
            ("/system.slice/podman.service", "podman.service"),
            (r"/system.slice/system-systemd\x2dfsck.slice", "system-systemd-fsck.slice"),
            (r"/odd\xzz\x", r"odd\xzz\x"),
            ("/jobs/container", "container"),
            ("/", "/"),
        ] {
            assert_eq!(cgroup_name(path), name);
        }
    }
}
