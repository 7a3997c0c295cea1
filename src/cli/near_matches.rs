//! What someone may have meant by a name that matches nothing.

use std::collections::BTreeSet;

use crate::model::NamePattern;

/// The least similarity for a suggestion, from 0 to 1. A name of three letters with one wrong
/// letter passes.
const LEAST_LIKENESS: f64 = 0.65;
const MOST_SUGGESTIONS: usize = 3;

pub fn suggestion<'a>(subject: &str, names: impl Iterator<Item = &'a str>) -> Option<String> {
    let wanted = subject.replace('*', "").to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let method = name.rsplit('#').next().unwrap_or_default();
        let likeness_to = |part| strsim::normalized_damerau_levenshtein(&wanted, part);
        let of_part = if name.contains(&wanted) { LEAST_LIKENESS } else { 0.0 };
        likeness_to(&name).max(likeness_to(method)).max(of_part)
    };
    let names: BTreeSet<&str> = names.map(NamePattern::without_last_number).collect();
    let mut near: Vec<_> = names.into_iter().map(|name| (likeness(name), name)).collect();
    near.retain(|&(likeness, _)| likeness >= LEAST_LIKENESS);
    near.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    let near: Vec<_> =
        near.iter().take(MOST_SUGGESTIONS).map(|(_, name)| format!("`{name}`")).collect();
    (!near.is_empty()).then(|| format!("did you mean {}?", near.join(" or ")))
}
