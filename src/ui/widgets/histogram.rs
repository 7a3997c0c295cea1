//! A histogram of durations, as a table of bars.

use super::table::TRIM_LINES;
use crate::columns::{Columns, Unit};
use crate::model::Histogram;
use crate::ui::table_data::{Row, TableData};

struct Bucket {
    from_ns: u64,
    count: u64,
}

/// Each bucket is twice as wide as the previous one. Neighbours are merged until the table fits
/// `height`.
pub fn table(title: String, histogram: Option<&Histogram>, height: u16) -> TableData<'static> {
    let doublings = histogram.iter().flat_map(|histogram| histogram.doublings());
    let doublings: Vec<_> = doublings.map(|(from_ns, count)| Bucket { from_ns, count }).collect();
    let lines = usize::from(height.saturating_sub(TRIM_LINES)).max(1);
    let per_line = doublings.len().div_ceil(lines).max(1);
    let merge = |neighbours: &[Bucket]| Bucket {
        from_ns: neighbours[0].from_ns,
        count: neighbours.iter().map(|bucket| bucket.count).sum(),
    };
    let buckets: Vec<_> = doublings.chunks(per_line).map(merge).collect();
    let most = buckets.iter().map(|bucket| bucket.count).max().unwrap_or(1) as f64;
    let mut columns = Columns::<Bucket>::default();
    columns.add("from", Unit::Stall, |bucket| bucket.from_ns);
    columns.add("", Unit::Bar, move |bucket| bucket.count as f64 / most).rank(1);
    columns.add("count", Unit::Count, |bucket| bucket.count);
    TableData::new(title, columns, buckets, |bucket| Row::new(bucket.from_ns))
}
