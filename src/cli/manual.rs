//! Shell completions and the man page.

use std::io::{self, Write};

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::args::Cli;

pub fn completions(shell: Shell) -> Result<()> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tracetop", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// One page, with each command's options after the dashboard's.
pub fn man_page() -> Result<()> {
    let (command, mut out) = (Cli::command().disable_help_subcommand(true), io::stdout().lock());
    Man::new(command.clone()).render(&mut out)?;
    for subcommand in command.get_subcommands().filter(|it| it.get_arguments().next().is_some()) {
        let mut options = Vec::new();
        Man::new(subcommand.clone()).render_options_section(&mut options)?;
        writeln!(out, ".SH \"TRACETOP {}\"", subcommand.get_name().to_uppercase())?;
        out.write_all(String::from_utf8_lossy(&options).replace(".SH ", ".SS ").as_bytes())?;
    }
    Ok(())
}
