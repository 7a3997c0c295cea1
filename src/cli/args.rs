//! The command line. Help, completions and the man page all come from here.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
use clap_complete::Shell;

use super::series::LEAST_ROOM;
use crate::columns::groups::GroupBy;
use crate::event::text::parse_duration;
use crate::model::Trigger;

const EXAMPLES: &str = "Examples:
  tracetop demo                                    the dashboard, on a built-in recording
  sudo tracetop                                    the dashboard, live
  sudo tracetop why --pid shop                     why it is slow, and because of whom
  sudo tracetop profile --pid shop                 where it runs and waits, by function
  tracetop diff before.pftrace after.pftrace       what changed between two recordings
  sudo tracetop report --faults -- make            totals while a command runs
  sudo tracetop record -o f --when 'reclaim>50ms'  wait for a stall, then save it
  ssh root@box tracetop record -o - | tracetop -   another machine, live";

/// top for the Linux kernel's trace buffer
#[derive(Parser)]
#[command(name = "tracetop", version, args_conflicts_with_subcommands = true, after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub dashboard: DashboardArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the dashboard on a built-in recording
    Demo(ScreenArgs),
    /// Say why threads lost time, and because of whom
    Why(WhyArgs),
    /// Say what changed between two runs
    Diff(DiffArgs),
    /// Write where threads ran and waited, by user stack, as folded text or for pprof
    Profile(ProfileArgs),
    /// Print totals over the whole source
    Report(ReportArgs),
    /// Print one line an event, in time order
    Events(EventsArgs),
    /// Write a Perfetto trace
    Record(RecordArgs),
    /// Keep a Prometheus text file current, for node_exporter's textfile collector
    Metrics(MetricsArgs),
    /// List what this machine offers, what it doesn't, and the fix
    Doctor(DoctorArgs),
    /// Print completions for a shell
    Completions { shell: Shell },
    /// Print the man page
    Man,
}

#[derive(Args)]
pub struct DashboardArgs {
    #[command(flatten)]
    pub screen: ScreenArgs,
    #[command(flatten)]
    pub flight: FlightArgs,
    /// An earlier recording or heap dump, to see what has changed since
    #[arg(long, value_name = "BEFORE", requires = "source")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
pub struct ScreenArgs {
    /// Draw with ASCII only [default: when the locale is not UTF-8]
    #[arg(long)]
    pub ascii: bool,
    /// Leave the mouse to the terminal
    #[arg(long)]
    pub no_mouse: bool,
}

#[derive(Args)]
pub struct FlightArgs {
    /// Memory for the last 30 s of events
    #[arg(long, value_name = "SIZE", default_value = "13M", value_parser = parse_flight_size)]
    pub flight_size: u64,
}

#[derive(Args)]
pub struct ReportArgs {
    /// Print one JSON object, with every row
    #[arg(long)]
    pub json: bool,
    /// Sum the processes that have this in common
    #[arg(long, value_name = "WHAT")]
    pub group_by: Option<GroupBy>,
    /// An earlier heap dump, to see what has grown since
    #[arg(long, value_name = "DUMP", requires = "source")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
#[command(mut_arg("pids", |arg| arg.help("Explain these processes or threads, by number or by a name that may hold * and ? [default: whoever lost most]")))]
#[command(mut_arg("duration", |arg| arg.help("Stop after this long [default: 3s if live with no COMMAND]")))]
pub struct WhyArgs {
    /// Explain the five longest slices of this name, which may hold * and ?
    #[arg(long, value_name = "GLOB")]
    pub marker: Option<String>,
    /// Explain the threads of this cgroup, by its path, unit, container id or pod UID
    #[arg(long, value_name = "GLOB", conflicts_with_all = ["marker", "pids"])]
    pub cgroup: Option<String>,
    /// Explain the five janky frames that were done latest after their deadlines
    #[arg(long, conflicts_with_all = ["marker", "cgroup"])]
    pub frames: bool,
    /// Explain the main thread of the five slowest app starts
    #[arg(long, conflicts_with_all = ["marker", "cgroup", "frames"])]
    pub starts: bool,
    /// Explain the main thread of the first five apps that were not responding
    #[arg(long, conflicts_with_all = ["marker", "cgroup", "frames", "starts"])]
    pub anrs: bool,
    /// Print every thread and cause, even if they don't fit on a screen
    #[arg(short, long)]
    pub all: bool,
    /// Print one JSON object, with every finding
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
#[command(mut_arg("pids", |arg| arg.help("Profile these processes or threads, by number or by a name that may hold * and ? [default: all that a SOURCE has stacks of]")))]
#[command(mut_arg("duration", |arg| arg.help("Stop after this long [default: 3s if live with no COMMAND]")))]
pub struct ProfileArgs {
    /// Profile the threads of this cgroup, by its path, unit, container id or pod UID
    #[arg(long, value_name = "GLOB", conflicts_with = "pids")]
    pub cgroup: Option<String>,
    /// How to write it
    #[arg(long, value_enum, default_value = "folded")]
    pub format: ProfileFormat,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    pub output: PathBuf,
    /// Replace the file if it exists
    #[arg(short, long)]
    pub force: bool,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ProfileFormat {
    /// A line for each stack and cause, with its nanoseconds
    Folded,
    /// For `go tool pprof`
    Pprof,
}

#[derive(Args)]
pub struct EventsArgs {
    /// Print one JSON object a line
    #[arg(long)]
    pub json: bool,
    /// Print each event as the kernel would, with names for flags, states and functions
    #[arg(long, conflicts_with = "json")]
    pub pretty: bool,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
pub struct RecordArgs {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// Replace the file if it exists
    #[arg(short, long)]
    pub force: bool,
    /// Stop before the file passes this size, such as 100M; with --when, history gives way
    #[arg(long, value_name = "SIZE", value_parser = parse_file_size)]
    pub max_size: Option<u64>,
    /// Keep what `why --cgroup` needs to explain this cgroup: stacks, sockets and interrupts
    #[arg(long, value_name = "GLOB", conflicts_with_all = ["source", "pids"])]
    pub cgroup: Option<String>,
    /// Wait for `runqueue`, `blocked`, `running`, `response`, `disk`, `frame`, a stall kind or a marker
    /// name to pass a limit, such as 'reclaim>50ms', or for `oom`, `lmk` or `anr`, then save the time around
    /// it. A bare number is seconds
    #[arg(long, value_name = "NAME>TIME")]
    pub when: Vec<Trigger>,
    /// How long to go on after the hit
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse_duration, requires = "when")]
    pub after: Duration,
    /// Save this many hits, or with 0 all, each to a numbered file, and print a line on each
    #[arg(long, value_name = "N", requires = "when")]
    pub repeat: Option<u64>,
    /// How long after the end of a file to ignore hits of its kind, unless three times as long
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_duration, requires = "repeat")]
    pub cooldown: Duration,
    /// Stop before the numbered files together pass this size
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = parse_total_size, requires = "repeat")]
    pub max_total: u64,
    /// At --max-total, remove this series' oldest files and go on
    #[arg(long, requires = "repeat")]
    pub keep_newest: bool,
    #[command(flatten)]
    pub flight: FlightArgs,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
pub struct MetricsArgs {
    /// The file to keep current, or - to print once
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// How often to write it [default: 15s; with -o -, it prints after 2s]
    #[arg(long, value_name = "TIME", value_parser = parse_period)]
    pub every: Option<Duration>,
    /// The most cgroups that get series. Those that have lost most time lately come first
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub max_cgroups: u16,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
pub struct DiffArgs {
    /// The earlier run, as any file that tracetop reads
    pub before: PathBuf,
    /// The later run, which may be in another format
    pub after: PathBuf,
    /// Compare these processes or threads, by a name that may hold * and ? [default: all]
    #[arg(short, long = "pid", value_name = "NAME", value_delimiter = ',')]
    pub pids: Vec<String>,
    /// Compare the threads of this cgroup, by its path or unit
    #[arg(long, value_name = "GLOB", conflicts_with_all = ["marker", "pids"])]
    pub cgroup: Option<String>,
    /// Compare the slices of this name, which may hold * and ?
    #[arg(long, value_name = "GLOB")]
    pub marker: Option<String>,
    /// Compare each app's frames
    #[arg(long, conflicts_with_all = ["marker", "cgroup"])]
    pub frames: bool,
    /// Compare each app's starts
    #[arg(long, conflicts_with_all = ["marker", "cgroup", "frames"])]
    pub starts: bool,
    /// Exit with 3 if a measure has got worse by more than this, such as 20%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    pub fail_above: Option<f64>,
    /// Print every change, even if they don't fit on a screen
    #[arg(short, long)]
    pub all: bool,
    /// Print one JSON object, with every change
    #[arg(long)]
    pub json: bool,
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
    percent
        .filter(|it| it.is_finite() && *it >= 0.0)
        .map(|it| it / 100.0)
        .ok_or_else(|| "write it as 20%".into())
}

#[derive(Args)]
pub struct DoctorArgs {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Where tracefs is mounted
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub tracefs: Option<PathBuf>,
}

#[derive(Args, Clone, Default)]
pub struct InputArgs {
    /// A Perfetto trace, trace.dat, text trace or systrace, capture folder, smaps file or HPROF dump,
    /// which may be in gzip or zip, or - for standard input [default: this machine, live]
    pub source: Option<PathBuf>,
    /// Stop after this long, such as 10s
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Cover only the time from this long after the SOURCE's start, such as 1.5s or 01:02.5
    #[arg(long, value_name = "TIME", value_parser = parse_offset, requires = "source")]
    pub from: Option<Duration>,
    /// Cover only the time until this long after the SOURCE's start
    #[arg(long, value_name = "TIME", value_parser = parse_offset, requires = "source", conflicts_with = "duration")]
    pub to: Option<Duration>,
    /// Also trace this event, such as block/* (with a SOURCE: keep only these)
    #[arg(short, long = "event", value_name = "GROUP/NAME", value_delimiter = ',')]
    pub events: Vec<String>,
    /// Keep the -e events that meet this, in the kernel's filter language, such as 'bytes > 4096'
    #[arg(long, value_name = "EXPRESSION", requires = "events")]
    pub filter: Option<String>,
    /// Take stacks and read mappings for these processes, by number or name; the dashboard and
    /// `report` list only them, and --when waits only for them
    #[arg(short, long = "pid", value_name = "PID|NAME", value_delimiter = ',')]
    pub pids: Vec<String>,
    /// Keep whole command lines in recordings and JSON, with any secrets in them [default: from a
    /// live run, only the program, its script and the kernel's 15-byte names]
    #[arg(long)]
    pub cmdlines: bool,
    /// The tick rate of a saved trace whose mm_event counts jiffies
    #[arg(long, requires = "source", value_parser = clap::value_parser!(u64).range(1..=100_000))]
    pub hz: Option<u64>,
    #[command(flatten)]
    pub live: LiveArgs,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Live tracing")]
#[group(id = "live", conflicts_with = "source")]
pub struct LiveArgs {
    /// Trace only the -e events
    #[arg(long, requires = "events")]
    pub only: bool,
    /// Time page faults throughout, which slows each a little
    #[arg(long)]
    pub faults: bool,
    /// Time interrupts throughout. There are many, so otherwise they are only counted
    #[arg(long)]
    pub interrupts: bool,
    /// Trace requests and answers on sockets throughout [default: for `why`, --pid, --cgroup and a COMMAND]
    #[arg(long)]
    pub sockets: bool,
    /// Take no user stacks of the threads in question
    #[arg(long)]
    pub no_sampling: bool,
    /// Use the shared top-level buffer, where apps write their markers
    #[arg(long)]
    pub top_level: bool,
    /// On Android, switch on these categories of markers, such as gfx,view,am; implies --top-level
    #[arg(long = "atrace", value_name = "CATEGORY", value_delimiter = ',')]
    pub categories: Vec<String>,
    /// On Android, switch on this app's own markers, or with * every app's; implies --top-level
    #[arg(long = "app", value_name = "PACKAGE", value_delimiter = ',', value_parser = parse_package)]
    pub apps: Vec<String>,
    /// Where tracefs is mounted
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub tracefs: Option<PathBuf>,
    /// The kernel's buffer for each CPU [default: 2048, less above 64 CPUs]
    #[arg(long, value_name = "KB", value_parser = clap::value_parser!(u64).range(8..=4 << 20))]
    pub buffer_kb: Option<u64>,
    /// Read /proc only, and leave tracefs alone
    #[arg(long, conflicts_with_all = ["events", "faults", "interrupts", "sockets", "top_level", "categories", "apps", "tracefs", "buffer_kb"])]
    pub no_trace: bool,
    /// Exit with COMMAND's status, or 128 plus the signal that ended it
    #[arg(long, requires = "command")]
    pub exit_status: bool,
    /// Trace while this runs; its output goes to standard error
    #[arg(last = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

/// Also as the dashboard shows times, such as `01:02.5`.
fn parse_offset(text: &str) -> Result<Duration, String> {
    match Vec::from_iter(text.split(':'))[..] {
        [minutes, seconds] => parse_duration(&format!("{minutes}m {seconds}s")),
        [hours, minutes, seconds] => parse_duration(&format!("{hours}h {minutes}m {seconds}s")),
        _ => parse_duration(text),
    }
    .or_else(|_| parse_duration(text))
}

/// It becomes the value of one of Android's properties.
fn parse_package(text: &str) -> Result<String, String> {
    const MOST_BYTES: usize = 91;
    if (1..=MOST_BYTES).contains(&text.len()) && !text.contains(char::is_control) {
        Ok(text.into())
    } else {
        Err(format!("give a name such as com.example.app, of at most {MOST_BYTES} bytes"))
    }
}

/// A live run sends its events once a second.
fn parse_period(text: &str) -> Result<Duration, String> {
    let period = Some(parse_duration(text)?).filter(|period| period.as_secs() >= 1);
    period.ok_or_else(|| "give 1s or more".into())
}

/// A smaller file has no room for the descriptions of its events and some of them too.
fn parse_file_size(text: &str) -> Result<u64, String> {
    parse_size_from(8, text)
}

fn parse_total_size(text: &str) -> Result<u64, String> {
    parse_size_from(LEAST_ROOM >> 10, text)
}

/// Less would not hold a second of a quiet machine.
fn parse_flight_size(text: &str) -> Result<u64, String> {
    parse_size_from(32, text)
}

fn parse_size_from(least_kb: u64, text: &str) -> Result<u64, String> {
    let bytes = parse_size(text).filter(|&bytes| bytes >= least_kb << 10);
    bytes.ok_or_else(|| format!("give a size of {least_kb}K or more, such as 500K or 2G"))
}

/// K, M and G are powers of 1024, with or without `B` or `iB`.
fn parse_size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = text[digits.len()..].to_ascii_lowercase();
    let prefix = unit.trim_end_matches('b').trim_end_matches('i');
    let power = ["", "k", "m", "g"].iter().position(|&known| known == prefix)?;
    let number: f64 = digits.trim().parse().ok()?;
    Some((number * 1024_f64.powi(power as i32)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_with_any_usual_unit() {
        assert_eq!(
            ["2048", "2k", "2 KiB", "0.5MB"].map(parse_size),
            [2048, 2048, 2048, 512 << 10].map(Some)
        );
        assert!(["", "-1M", "5 parsecs", "7K"].map(parse_file_size).iter().all(Result::is_err));
    }
}
