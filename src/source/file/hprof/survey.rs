//! The first pass: all that must be known before an object can be read.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use super::records::{ClassRecord, Header, Record, Records, Root};
use crate::event::heap::RootKind;

/// Every Android object has this field. It still identifies an Android dump after `hprof-conv`,
/// which changes the version number.
const ANDROID_HEADER_FIELD: &[u8] = b"shadow$_klass_";

pub struct Survey<'a> {
    pub id_bytes: u64,
    pub is_android: bool,
    pub classes: Vec<ClassRecord>,
    pub system_classes: HashSet<u64>,
    texts: HashMap<u64, &'a [u8]>,
    class_name_ids: HashMap<u64, u64>,
}

impl<'a> Survey<'a> {
    pub fn take(header: &Header, mut records: Records<'a>, reached: impl Fn(usize)) -> Self {
        let mut texts = HashMap::new();
        let mut class_name_ids = HashMap::new();
        let mut classes = Vec::new();
        let mut system_classes = HashSet::new();
        let mut is_android = header.android;
        // The second pass meets the same damage, and reports it.
        while let Ok(Some(record)) = records.next() {
            reached(records.offset());
            match record {
                Record::Text { id, text } => {
                    is_android |= text == ANDROID_HEADER_FIELD && header.id_bytes == 4;
                    texts.insert(id, text);
                }
                Record::ClassName { class_id, name_id } => {
                    class_name_ids.entry(class_id).or_insert(name_id);
                }
                Record::Root(Root { id, kind: RootKind::StickyClass, .. }) => {
                    system_classes.insert(id);
                }
                Record::Class(class) => classes.push(*class),
                _ => {}
            }
        }
        let id_bytes = header.id_bytes;
        Self { id_bytes, is_android, classes, system_classes, texts, class_name_ids }
    }

    pub fn field_name(&self, name_id: u64) -> Cow<'a, str> {
        self.text(name_id).unwrap_or(Cow::Borrowed("?"))
    }

    /// A JVM lists some of what it keeps for a class as static fields, such as `<init_lock>`.
    pub fn is_held_outside_class_object(&self, name_id: u64) -> bool {
        !self.is_android && self.texts.get(&name_id).is_some_and(|name| name.starts_with(b"<"))
    }

    pub fn class_name(&self, class_id: u64) -> String {
        match self.class_name_ids.get(&class_id).and_then(|&name_id| self.text(name_id)) {
            Some(name) => source_name(&name),
            None => format!("<class {class_id:#x}>"),
        }
    }

    fn text(&self, id: u64) -> Option<Cow<'a, str>> {
        self.texts.get(&id).map(|text| String::from_utf8_lossy(text))
    }
}

/// Android writes names as Java source does; a JVM writes `[Ljava/lang/String;`.
fn source_name(name: &str) -> String {
    let element = name.trim_start_matches('[');
    let dimensions = name.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "Z" => "boolean",
        "C" => "char",
        "F" => "float",
        "D" => "double",
        "B" => "byte",
        "S" => "short",
        "I" => "int",
        "J" => "long",
        _ => element.strip_prefix('L').and_then(|it| it.strip_suffix(';')).unwrap_or(element),
    };
    element.replace('/', ".") + &"[]".repeat(dimensions)
}

#[cfg(test)]
mod tests {
    use super::source_name;

    #[test]
    fn names_read_as_in_source() {
        for (written, expected) in [
            ("java/util/Map$Entry", "java.util.Map$Entry"),
            ("[[Ljava/lang/String;", "java.lang.String[][]"),
            ("[J", "long[]"),
            ("[LI;", "I[]"),
            ("I", "I"),
            ("byte[]", "byte[]"),
        ] {
            assert_eq!(source_name(written), expected);
        }
    }
}
