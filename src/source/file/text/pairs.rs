//! Text that is all `name=value`, in any order, as Perfetto writes when it converts a trace to text.

use crate::ftrace::Field;

/// No event that we know has more pairs than this.
const MAX_PAIRS: usize = 32;

/// Each is a name, and the whole of its `name=value`.
pub struct Pairs<'a>(Vec<(&'a [u8], &'a [u8])>);

impl<'a> Pairs<'a> {
    /// A value reaches to the next word that starts as a pair does.
    pub fn split(text: &'a [u8]) -> Option<Self> {
        let word_starts = [0].into_iter().chain(memchr::memchr_iter(b' ', text).map(|at| at + 1));
        let named = word_starts.filter_map(|start| Some((start, name_of(&text[start..])?)));
        let starts = Vec::from_iter(named.take(MAX_PAIRS));
        let ends = starts.iter().skip(1).map(|next| next.0 - 1).chain([text.len()]);
        let pairs = starts.iter().zip(ends).map(|(&(start, name), end)| (name, &text[start..end]));
        (starts.first()?.0 == 0).then(|| Self(pairs.collect()))
    }

    /// The pairs of these fields in their order, and then the others. `None` if one is missing.
    pub fn arranged(&self, fields: &[Field]) -> Option<[Vec<u8>; 2]> {
        let mut others = self.0.clone();
        let mut take = |field: &Field| {
            let place = others.iter().position(|pair| pair.0 == field.name.as_bytes())?;
            Some(others.remove(place).1)
        };
        let wanted = fields.iter().map(&mut take).collect::<Option<Vec<_>>>()?;
        let others = Vec::from_iter(others.iter().map(|pair| pair.1));
        Some([wanted.join(&b' '), others.join(&b' ')])
    }
}

fn name_of(word: &[u8]) -> Option<&[u8]> {
    let len = word.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
    (len > 0 && word.get(len) == Some(&b'=')).then(|| &word[..len])
}
