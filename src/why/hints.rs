//! What would give a name to a function that has none.

use crate::event::{UserFrame, UserStack};

const MOST_HINTS: usize = 3;

const JVM: &str = "Java's methods have no names; start the JVM with -XX:+PreserveFramePointer, and run \
    `jcmd PID Compiler.perfmap` once it is warm. Methods that are still interpreted can't be named";
const NODE: &str = "JavaScript's functions have no names; start node with --perf-basic-prof, and with \
    --interpreted-frames-native-stack for those that are not compiled yet";
const OTHER_RUNTIME: &str = "generated code has no names; have its runtime write /tmp/perf-PID.map";
const INTERPRETED: &str = "the functions shown are the interpreter's own, since interpreted code is out of \
    reach; Python 3.12 and later name theirs with `-X perf`";

/// Returns a hint for each kind of stack whose innermost own function says little.
pub fn naming_hints<'a>(stacks: impl Iterator<Item = &'a UserStack>) -> Vec<String> {
    let mut hints = Vec::new();
    for hint in stacks.filter_map(hint_for) {
        if hints.len() < MOST_HINTS && !hints.contains(&hint) {
            hints.push(hint);
        }
    }
    hints
}

fn hint_for(stack: &UserStack) -> Option<String> {
    let has = |is_it: fn(&UserFrame) -> bool| stack.0.iter().any(is_it);
    if has(|frame| &*frame.function == UserFrame::GENERATED) {
        let is_of_v8 = |it: &UserFrame| {
            it.function.starts_with("v8::") || it.function.starts_with("Builtins_")
        };
        let is_of_jvm =
            |it: &UserFrame| it.file.contains("libjvm") || it.function.starts_with("Java_");
        let hint =
            [(has(is_of_jvm), JVM), (has(is_of_v8), NODE)].into_iter().find(|(is_it, _)| *is_it);
        return Some(hint.map_or(OTHER_RUNTIME, |(_, hint)| hint).into());
    }
    if has(|frame| frame.function.starts_with("_PyEval_EvalFrame")) {
        return (!has(|frame| frame.function.starts_with("py::"))).then(|| INTERPRETED.into());
    }
    let frame = stack.own_part().first().filter(|frame| frame.is_unnamed())?;
    let package = match frame.file_name() {
        // The loader's entry points have no size, so even its debug file leaves them unnamed.
        name if name.starts_with("ld-") => return None,
        name if name.starts_with("libc.so") => "libc6-dbg on Debian, glibc-debuginfo on Fedora",
        _ => "its package's name with -dbgsym on Debian, or -debuginfo on Fedora",
    };
    let file = &frame.file;
    Some(format!(
        "{file} is stripped; for names, build it with symbols or install its debug package: {package}"
    ))
}
