//! `tracetop profile`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::args::{ProfileArgs, ProfileFormat};
use super::evidence::{Gathered, gather, refusal};
use super::record::check_not_source;
use super::tell;
use crate::report::{write_folded, write_pprof};
use crate::session::Output;
use crate::why::Profile;

pub fn run(args: &ProfileArgs) -> Result<()> {
    let (input, path) = (&args.input, &*args.output);
    let names_threads =
        !input.pids.is_empty() || args.cgroup.is_some() || !input.live.command.is_empty();
    ensure!(
        input.source.is_some() || names_threads,
        "only the threads in question are sampled; name them with --pid, --cgroup or `-- COMMAND`"
    );
    ensure!(!input.live.no_sampling, "a profile is made of samples; leave out --no-sampling");
    let is_to_stdout = path == Path::new("-");
    if is_to_stdout {
        ensure!(
            args.format == ProfileFormat::Folded || !io::stdout().is_terminal(),
            "pprof's format is not text; name a file with -o"
        );
    } else {
        check_not_source(input.source.as_deref(), path)?;
        Output::check(path, args.force)?;
    }

    let Gathered { evidence, question, .. } = gather(input, args.cgroup.clone(), false)?;
    let profile = Profile::of(&evidence, &question, &[]).map_err(|it| refusal(it, &evidence))?;
    match &input.source {
        Some(source) => ensure!(
            profile.has_stacks(),
            "{} has no user stacks that can be timed for these threads; record with --pid or `-- COMMAND`. \
             Another recorder's samples need a period in time, or sched/sched_switch beside them",
            source.display()
        ),
        None => ensure!(
            profile.has_stacks(),
            "no user stack could be taken of these threads; run `tracetop doctor`"
        ),
    }
    profile.warnings.iter().for_each(|warning| tell(warning));
    let write = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        match args.format {
            ProfileFormat::Folded => write_folded(&mut out, &profile)?,
            ProfileFormat::Pprof => write_pprof(&mut out, &profile)?,
        }
        out.flush()
    };
    if is_to_stdout {
        return Ok(write(&mut io::stdout().lock())?);
    }
    write(&mut &Output::create(path, args.force)?)
        .with_context(|| format!("cannot write {}", path.display()))?;
    tell(&format!("wrote {}", path.display()));
    Ok(())
}
