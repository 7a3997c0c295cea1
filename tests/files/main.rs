//! Every kind of file that tracetop reads or writes, against what other tools make of it.

#[path = "../common/mod.rs"]
mod common;
mod inputs;
#[path = "../heap/mutation.rs"]
mod mutation;

mod any_bytes;

use common::in_project;
