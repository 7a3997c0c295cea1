//! Rows as typed values under their JSON keys.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::columns::{Columns, Value};

/// One row: the key and value of each of its columns that has a key.
pub struct Object<'a>(Vec<(&'static str, Value<'a>)>);

impl<'a> Object<'a> {
    pub fn new<R>(columns: &Columns<'a, R>, row: &R) -> Self {
        let fields =
            columns.all().iter().filter_map(|column| Some((column.json_key?, column.value(row))));
        Self(fields.filter(|(_, value)| *value != Value::Absent).collect())
    }

    pub fn get(&self, key: &str) -> Option<&Value<'a>> {
        self.0.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    pub fn list<R>(columns: &Columns<'a, R>, rows: impl IntoIterator<Item = R>) -> Vec<Self> {
        rows.into_iter().map(|row| Self::new(columns, &row)).collect()
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// A row with lists of its own, each under its key.
pub struct Nesting<'a>(pub Object<'a>, pub Vec<(&'static str, Vec<Object<'a>>)>);

impl Serialize for Nesting<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(Object(figures), lists) = self;
        let mut map = serializer.serialize_map(None)?;
        figures.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        lists.iter().try_for_each(|(key, list)| map.serialize_entry(key, list))?;
        map.end()
    }
}

/// Rows that each have one list, under `key`.
pub fn with_list<'a, R>(
    columns: Columns<'a, &'a R>,
    rows: &'a [R],
    key: &'static str,
    list: impl Fn(&'a R) -> Vec<Object<'a>>,
) -> Vec<Nesting<'a>> {
    rows.iter().map(|row| Nesting(Object::new(&columns, &row), vec![(key, list(row))])).collect()
}

/// Returns rows that have no lists.
pub fn flat<'a, R>(columns: Columns<'a, R>, rows: impl IntoIterator<Item = R>) -> Vec<Nesting<'a>> {
    rows.into_iter().map(|row| Nesting(Object::new(&columns, &row), Vec::new())).collect()
}
