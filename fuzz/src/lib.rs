//! Joins libFuzzer to the targets that the property tests in `tests/files` also run.

use std::path::{Path, PathBuf};
use std::{env, fs};

#[path = "../../tests/files/inputs/mod.rs"]
pub mod inputs;
#[path = "../../tests/common/tools.rs"]
pub mod tools;

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Writes the target's seeds to the folder that `TRACETOP_SEEDS` names, if it is set.
pub fn sow(target: &inputs::targets::Target) {
    let Some(folder) = env::var_os("TRACETOP_SEEDS").map(PathBuf::from) else { return };
    for (index, seed) in (target.seeds)().into_iter().enumerate() {
        fs::write(folder.join(format!("seed-{index}")), seed).unwrap();
    }
}

#[macro_export]
macro_rules! target {
    ($name:ident) => {
        use $crate::inputs::targets::$name as TARGET;

        libfuzzer_sys::fuzz_target!(init: $crate::sow(&TARGET), |input: &[u8]| {
            (TARGET.run)(input);
        });
    };
}
