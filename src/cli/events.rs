//! `tracetop events`.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use anyhow::Result;

use super::args::EventsArgs;
use super::input::Extras;
use super::reading::Reading;
use super::tell;
use crate::event::{Batch, Feed, LossTotal, SideEvent};
use crate::report::{EventStyle, EventWriter};

pub fn run(args: &EventsArgs) -> Result<()> {
    let mut reading = Reading::open(&args.input, Extras::default())?;
    // `Stdout` is bypassed because it is line-buffered, and would search every buffer for its last
    // newline.
    let mut out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let style = match args {
        EventsArgs { json: true, .. } => EventStyle::Json,
        EventsArgs { pretty: true, .. } => EventStyle::Pretty,
        _ => EventStyle::Fields,
    };
    let range = reading.range().unwrap_or(0..u64::MAX);
    let mut writer = EventWriter::new(style).starting_at(range.start);
    let mut batch = Batch::default();
    let mut lost = LossTotal::default();
    let mut skipped = 0_u64;
    let mut has_track_events = false;
    let mut is_past_range = false;
    while !is_past_range && reading.next(&mut batch) {
        is_past_range = batch.until > range.end;
        batch.end_at(range.end);
        writer.write(&batch, &mut out)?;
        for (ts, side_event) in &batch.side_events {
            match side_event {
                SideEvent::Loss(loss) if loss.until.max(*ts) >= range.start => lost.add(loss),
                SideEvent::Skipped(bad) => {
                    skipped = skipped.saturating_add(bad.bad_pages).saturating_add(bad.bad_records)
                }
                SideEvent::Track(_) => has_track_events = true,
                _ => {}
            }
        }
    }
    reading.check_range()?;
    if lost.events > 0 {
        let bound = if lost.is_floor { "at least " } else { "" };
        let fix = match args.input.source {
            Some(_) => "`tracetop report` says when",
            None => "trace fewer, or raise --buffer-kb",
        };
        tell(&format!("{bound}{} events were lost; {fix}", lost.events));
    }
    if has_track_events {
        tell(
            "only the kernel's events are listed; `tracetop report` and the timeline show the track events",
        );
    }
    if skipped > 0 {
        tell(&format!("{skipped} bad pages or events were skipped"));
    }
    Ok(())
}
