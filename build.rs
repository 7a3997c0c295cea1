//! Compiles `protos/` without protoc, and derives the table that maps events to messages.

use std::fmt::Write;
use std::{env, fs, path::PathBuf};

#[allow(dead_code, reason = "the add-event tool uses the rest")]
#[path = "protos/messages.rs"]
mod messages;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=protos");
    prost_build::Config::new()
        .disable_comments(["."])
        .compile_fds(protox::compile(["trace.proto", "pprof.proto"], ["protos"])?)?;

    let mut table = String::from("&[\n");
    for message in messages::read(&fs::read_to_string("protos/ftrace_events.proto")?)? {
        let fields = message.fields.iter().map(|f| (&f.name, f.number, f.text, f.signed));
        let fields: Vec<_> = fields.collect();
        writeln!(table, "({:?}, {}, &{fields:?}),", message.event, message.number)?;
    }
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("messages.rs"), table + "]")?;
    Ok(())
}
