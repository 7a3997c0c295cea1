//! The packets of SurfaceFlinger's frame timeline.

use super::Damage;
use super::rows::Rows;
use crate::event::text::lossy;
use crate::event::{FramePacket, FrameStep};
use crate::perfetto::proto::FrameTimelineEvent;
use crate::perfetto::proto::frame_timeline_event::{DisplayStart, SurfaceStart};

/// Some phones write times that are 0, negative or centuries off.
pub fn has_true_time(ts: u64) -> bool {
    (1..1 << 62).contains(&ts)
}

pub fn read(ts: u64, body: &[u8], rows: &mut Rows) -> Result<FramePacket, Damage> {
    let event: FrameTimelineEvent = rows.decode(body)?;
    let layer = event.actual_surface_frame_start.as_ref().map(|it| lossy(it.layer_name()));
    let package = layer.as_deref().and_then(package_of).map(Box::from);
    let step = step(event).unwrap_or(FrameStep::Other);
    Ok(FramePacket { ts, step, package, message: body.into() })
}

/// An activity's layer has a name such as `TX - com.example.app/com.example.app.Main#1`.
fn package_of(layer: &str) -> Option<&str> {
    const LONGEST: usize = 255;
    let package = layer.split_once('/')?.0.rsplit([' ', '[']).next()?;
    let is_name = package.bytes().all(|it| it.is_ascii_alphanumeric() || b"._".contains(&it));
    (is_name && package.contains('.') && package.len() <= LONGEST).then_some(package)
}

fn step(event: FrameTimelineEvent) -> Option<FrameStep> {
    if let Some(end) = event.frame_end {
        return Some(FrameStep::End { cookie: end.cookie? });
    }
    let of_display = |it: DisplayStart| (it.cookie, it.pid, it.token, it.jank_type, None);
    let of_surface =
        |it: SurfaceStart| (it.cookie, it.pid, it.token, it.jank_type, it.display_frame_token);
    let expected = event.expected_display_frame_start.map(of_display);
    if let Some((cookie, pid, token, ..)) =
        expected.or(event.expected_surface_frame_start.map(of_surface))
    {
        return Some(FrameStep::ExpectedStart { cookie: cookie?, pid: pid?, token: token? });
    }
    let actual = event.actual_display_frame_start.map(of_display);
    let (cookie, pid, token, jank_types, shown_in) =
        actual.or(event.actual_surface_frame_start.map(of_surface))?;
    Some(FrameStep::Start {
        cookie: cookie?,
        pid: pid?,
        token: token?,
        jank_types: jank_types.unwrap_or(0),
        shown_in,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_apps_layer_names_a_package() {
        assert_eq!(package_of("TX - com.shop/com.shop.Main#0"), Some("com.shop"));
        assert_eq!(package_of("TX - Surface(name=Token{1 android.os.BinderProxy@2})/@0xe4"), None);
    }
}
