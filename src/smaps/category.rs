//! What a mapping is for, judged by its name.

use super::Mapping;

/// Returns one category for each mapping. An Android process gets the categories of `dumpsys
/// meminfo`, and any other process gets our own.
pub fn categories(mappings: &[Mapping]) -> Vec<&'static str> {
    let marks = ["/system/", "/apex/", "[anon:dalvik-", "[anon:scudo:", "[anon:libc_malloc]"];
    let on_android = mappings.iter().any(|mapping| starts(&mapping.name, &marks));
    let mut found: Vec<&'static str> = Vec::with_capacity(mappings.len());
    for Mapping { name, start, .. } in mappings {
        let previous = found.last().map(|&category| (&mappings[found.len() - 1], category));
        let name: &str = name.strip_suffix(" (deleted)").unwrap_or(name);
        // A library's .bss has no name, and starts where the library ends. Android counts every
        // unnamed mapping in such a run, but elsewhere the later ones are likely to be malloc's.
        let library = previous.filter(|(before, category)| {
            let end = || before.start?.checked_add(before.usage.size?.checked_mul(1024)?);
            let is_library =
                *category == ".so" || (*category == "Libraries" && !before.name.is_empty());
            is_library && end() == *start
        });
        found.push(match library {
            Some((_, category)) if name.is_empty() && start.is_some() => category,
            _ if on_android => android(name),
            _ => linux(name),
        });
    }
    found
}

fn starts(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Returns the category that Android's libmeminfo would give.
fn android(name: &str) -> &'static str {
    const JIT: [&str; 3] =
        ["/dev/ashmem/jit-zygote-cache", "/memfd:jit-cache", "/memfd:jit-zygote-cache"];
    const HEAP_SPACES: [&str; 6] = [
        "alloc space",
        "main space",
        "large object space",
        "free list large object space",
        "non moving space",
        "zygote space",
    ];
    let starts_with = |prefixes: &[&str]| starts(name, prefixes);
    if starts_with(&["[heap]", "[anon:libc_malloc]", "[anon:scudo:", "[anon:GWP-ASan"]) {
        return "Native Heap";
    }
    if starts_with(&["[stack", "[anon:stack_and_tls:"]) {
        return "Stack";
    }
    if let Some(ending) = [".so", ".jar", ".apk", ".ttf"].iter().find(|e| name.ends_with(**e)) {
        return ending;
    }
    match name.strip_prefix("[anon:dalvik-") {
        _ if name.ends_with(".odex") || name.ends_with(".vdex") || name.contains(".dex") => ".dex",
        _ if name.ends_with(".oat") => ".oat",
        _ if name.ends_with(".art") || name.ends_with(".art]") => ".art",
        _ if name.contains("kgsl-3d0") => "Gfx dev",
        _ if starts_with(&["/dev/ashmem/CursorWindow", "/memfd:CursorWindow"]) => "Cursor",
        _ if starts_with(&JIT) => "Dalvik Other",
        _ if starts_with(&["/dev/ashmem"]) => "Ashmem",
        _ if starts_with(&["/memfd:"]) => "Memfd",
        _ if starts_with(&["/dev/"]) => "Other dev",
        Some(space) if starts(space, &HEAP_SPACES) => "Dalvik Heap",
        Some(_) => "Dalvik Other",
        None if name.is_empty() || starts_with(&["[anon:"]) => "Unknown",
        None => "Other mmap",
    }
}

fn linux(name: &str) -> &'static str {
    match name {
        "[heap]" => "Heap",
        _ if name.is_empty() || starts(name, &["[anon:", "/anon_hugepage"]) => "Anonymous",
        _ if starts(name, &["[stack"]) => "Stack",
        _ if starts(name, &["/dev/shm/", "/dev/zero", "/memfd:", "/SYSV", "[anon_shmem:"]) => {
            "Shared memory"
        }
        _ if starts(name, &["/dev/", "/dmabuf", "anon_inode:"]) => "Devices",
        _ if name.starts_with('[') => "Kernel",
        _ if name.ends_with(".so") || name.contains(".so.") => "Libraries",
        _ => "Files",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::smaps::Usage;

    fn check(cases: &[(&str, &str)]) {
        let mapping = |(index, (name, _)): (usize, &(&str, &str))| Mapping {
            start: Some(index as u64 * 4096),
            name: (*name).into(),
            usage: Usage { size: Some(4), ..Usage::default() },
            ..Mapping::default()
        };
        let mappings: Vec<_> = cases.iter().enumerate().map(mapping).collect();
        assert_eq!(categories(&mappings), cases.iter().map(|case| case.1).collect::<Vec<_>>());
    }

    #[test]
    fn android_takes_the_first_match() {
        check(&[
            ("/system/lib64/libc.so", ".so"),
            ("", ".so"),
            ("", ".so"),
            ("[anon:.bss]", "Unknown"),
            ("[anon:scudo:primary]", "Native Heap"),
            ("", "Unknown"),
            ("[anon:dalvik-main space (region space)]", "Dalvik Heap"),
            ("[anon:dalvik-/system/framework/boot.art]", ".art"),
            ("[anon:dalvik-classes.dex extracted]", ".dex"),
            ("[anon:dalvik-LinearAlloc]", "Dalvik Other"),
            ("/memfd:jit-cache (deleted)", "Dalvik Other"),
            ("/dev/ashmem/CursorWindow: a.db (deleted)", "Cursor"),
            ("/memfd:CursorWindow: a.db (deleted)", "Cursor"),
            ("/memfd:bitmap/allocate_0 (deleted)", "Memfd"),
            ("/memfd:libplugin.so (deleted)", ".so"),
            ("/dev/kgsl-3d0", "Gfx dev"),
            ("kgsl-3d0", "Gfx dev"),
            ("/dev/ashmem/x", "Ashmem"),
            ("/dev/mali0", "Other dev"),
            ("/data/app/base.apk (deleted)", ".apk"),
            ("[vdso]", "Other mmap"),
        ]);
    }

    #[test]
    fn ordinary_linux_has_its_own() {
        check(&[
            ("/usr/bin/top", "Files"),
            ("[heap]", "Heap"),
            ("", "Anonymous"),
            ("/usr/lib/libc.so.6", "Libraries"),
            ("", "Libraries"),
            ("", "Anonymous"),
            ("/memfd:pool (deleted)", "Shared memory"),
            ("[stack]", "Stack"),
            ("[vdso]", "Kernel"),
        ]);
    }
}
