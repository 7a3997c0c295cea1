//! Gives an ftrace event its message: `cargo run --example add-event -- GROUP FORMAT_FILE`.

mod catalogue;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;

use self::catalogue::{Catalogue, Request};

/// Copies a format file into formats/, and adds to protos/ftrace_events.proto what it lacks
#[derive(Parser)]
#[command(name = "add-event")]
struct Arguments {
    /// The event's folder under tracefs's events/, such as mali
    group: String,
    /// The event's format file
    format_file: PathBuf,
    /// Perfetto's number for the event, if it has one [default: the next of ours, from 65536]
    #[arg(long, value_name = "N")]
    number: Option<u32>,
    /// Keep this layout beside the event's others, as format.LABEL
    #[arg(long)]
    label: Option<String>,
}

fn main() -> Result<()> {
    let Arguments { group, format_file, number, label } = Arguments::parse();
    let name = format_file.display();
    let text = fs::read_to_string(&format_file).with_context(|| format!("cannot read {name}"))?;
    let request = Request { group: &group, text: &text, number, label: label.as_deref() };
    let catalogue = Catalogue(Path::new(env!("CARGO_MANIFEST_DIR")));
    let changes = catalogue.add(&request).with_context(|| format!("cannot add {name}"))?;
    changes.iter().for_each(|change| println!("{change}"));
    if changes.is_empty() {
        println!("formats/ and protos/ already have all of it");
    }
    Ok(())
}
