//! Format files: `events/GROUP/NAME/format` and `events/header_page`.

use super::c_type::IntType;
use super::{Field, Kind, Place, Schema};

/// No sub-buffer, and so no record, is larger.
const MAX_OFFSET: u32 = 1 << 24;
pub const MAX_FIELDS: usize = 512;
/// The most strings in one of a probe's arrays.
const MAX_TEXTS: u32 = 64;
/// Names are repeated for every event that is printed or recorded.
pub const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("it has no `{0}` line")]
    Missing(&'static str),
    #[error("line {0} is not a field with an offset and a size")]
    Field(usize),
    #[error("it has more than {MAX_FIELDS} fields")]
    TooWide,
    #[error("a name in it is longer than {MAX_NAME_BYTES} bytes")]
    LongName,
}

/// The event's id, found without parsing the rest.
pub fn id(text: &[u8]) -> Result<u16, FormatError> {
    text.split(|&byte| byte == b'\n')
        .find_map(|line| line.trim_ascii().strip_prefix(b"ID:"))
        .and_then(|id| str::from_utf8(id.trim_ascii()).ok()?.parse().ok())
        .ok_or(FormatError::Missing("ID:"))
}

/// A format of a 64-bit kernel, or one of which only the names and offsets matter.
#[cfg(any(test, feature = "internals"))]
pub fn parse(group: &str, text: &[u8]) -> Result<Schema, FormatError> {
    parse_for_kernel(group, text, 8)
}

/// `long` is the size of the kernel's `long`.
pub fn parse_for_kernel(group: &str, text: &[u8], long: u8) -> Result<Schema, FormatError> {
    let text = String::from_utf8_lossy(text);
    let (layout, print_fmt) = text.split_once("print fmt:").unwrap_or((&text, ""));
    let name = layout.lines().find_map(|line| line.trim().strip_prefix("name:"));
    let dialect = Dialect { long, has_registers: group == "syscalls" };
    let (common, mut fields): (Vec<_>, Vec<_>) =
        fields(layout, dialect)?.into_iter().partition(|field| field.name.starts_with("common_"));
    let offset = |name| common.iter().find(|field| field.name == name).map(|field| field.offset);
    let name = name.ok_or(FormatError::Missing("name:"))?.trim();
    let lengths = fields.iter().map(|field| field.name.len());
    if lengths.chain([group.len(), name.len()]).any(|len| len > MAX_NAME_BYTES) {
        return Err(FormatError::LongName);
    }
    if (group, name) == ("ftrace", "kernel_stack") {
        count_callers(&mut fields, long);
    }
    Ok(Schema {
        group: group.to_owned(),
        name: name.to_owned(),
        fields,
        tid_offset: offset("common_pid"),
        flags_offset: offset("common_flags"),
        print_fmt: print_fmt.trim().to_owned(),
        long: Some(long),
        ..Schema::default()
    })
}

/// A kernel stack is declared with 8 callers or with none, and holds as many as its `size` says.
fn count_callers(fields: &mut [Field], long: u8) {
    if let [size, callers] = fields
        && (&*size.name, &*callers.name) == ("size", "caller")
    {
        callers.place = Place::Counted(size.offset);
        callers.kind = Kind::List(long);
        callers.size = 0;
    }
}

/// What a field's own line does not say.
#[derive(Clone, Copy)]
struct Dialect {
    long: u8,
    /// A system call's arguments each have a register's size and no sign, whatever their types.
    has_registers: bool,
}

const PLAIN: Dialect = Dialect { long: 8, has_registers: false };

/// The page layout of the top-level buffer, from `header_page`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PageFormat {
    /// Bytes in the kernel's `long`: 4 or 8.
    pub long: usize,
    pub page_size: usize,
}

pub fn parse_header_page(text: &[u8]) -> Result<PageFormat, FormatError> {
    let fields = fields(&String::from_utf8_lossy(text), PLAIN)?;
    let find = |name| fields.iter().find(|field| field.name == name);
    let commit = find("commit").filter(|field| matches!(field.size, 4 | 8));
    let long = commit.ok_or(FormatError::Missing("commit"))?.size as usize;
    let data = find("data").ok_or(FormatError::Missing("data"))?;
    Ok(PageFormat { long, page_size: (data.offset + data.size) as usize })
}

fn fields(text: &str, dialect: Dialect) -> Result<Vec<Field>, FormatError> {
    let lines = text.lines().enumerate().filter_map(|(index, line)| {
        let line = line.trim_start();
        let rest = line.strip_prefix("field:").or_else(|| line.strip_prefix("field special:"))?;
        Some(field(rest, dialect).ok_or(FormatError::Field(index + 1)))
    });
    let fields = lines.take(MAX_FIELDS + 1).collect::<Result<Vec<_>, _>>()?;
    if fields.len() > MAX_FIELDS { Err(FormatError::TooWide) } else { Ok(fields) }
}

fn field(line: &str, dialect: Dialect) -> Option<Field> {
    let (declaration, attributes) = line.split_once(';')?;
    let attribute = |key: &str| {
        let value = attributes.split(';').find_map(|part| part.trim().strip_prefix(key))?;
        value.trim().parse().ok().filter(|&value: &u32| value <= MAX_OFFSET)
    };
    let (offset, mut size) = (attribute("offset:")?, attribute("size:")?);

    // A bound can be any C expression, so the name is found from the first bracket.
    let declaration = declaration.trim();
    let (head, bound) = match declaration.strip_suffix(']').and_then(|d| d.split_once('[')) {
        Some((head, bound)) => (head.trim_end(), Some(bound)),
        None => (declaration, None),
    };
    let name = head.rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
    let c_type = &head[..head.len() - name.len()];
    let has = |word| c_type.split([' ', '[', '*']).any(|part| part == word);
    let pointers = c_type.matches('*').count();
    let chars = has("char") && pointers == 0;

    // A probe's array of strings is `__data_loc char[][N]`.
    let is_text_list =
        chars && has("__data_loc") && c_type.contains("[][") && size <= 4 * MAX_TEXTS;

    let mut place = match size {
        _ if is_text_list => Place::DataLoc,
        // A synthetic event gives each field eight bytes.
        4 | 8 if has("__data_loc") => Place::DataLoc,
        4 if has("__rel_loc") => Place::RelLoc,
        0 => Place::Tail,
        _ => Place::Fixed,
    };
    let scalar = place == Place::Fixed && bound.is_none() && matches!(size, 1 | 2 | 4 | 8);
    let kind = match (scalar, chars && !has("unsigned")) {
        _ if is_text_list => Kind::TextList,
        (true, _) if has("char") && pointers == 1 => Kind::TextPointer,
        (true, _)
            if pointers > 0
                || matches!(name, "ip" | "parent_ip" | "call_site" | "caller")
                || name.starts_with("__probe_") =>
        {
            Kind::Address
        }
        (true, true) if size == 1 => Kind::Char,
        (true, _) => Kind::Int,
        (false, true) => Kind::Text,
        (false, false) => {
            // A tracepoint's array of `long` behind a location is a bitmask, and stays as bytes.
            let is_bitmask = size == 4 && place != Place::Fixed;
            let longs = c_type.split([' ', '[']).filter(|word| *word == "long").count();
            let of_long = [None, Some(dialect.long), Some(8)][longs.min(2)].filter(|_| !is_bitmask);
            Kind::List(element_width(c_type, bound, size, of_long))
        }
    };
    let mut signed = attribute("signed:") == Some(1) && kind != Kind::TextPointer;
    if dialect.has_registers
        && kind == Kind::Int
        && size == u32::from(dialect.long)
        && let Some(declared) =
            IntType::named(&Vec::from_iter(c_type.split_whitespace()), dialect.long)
        && u32::from(declared.bytes) <= size
    {
        (place, size, signed) = (Place::Register, declared.bytes.into(), declared.signed);
    }
    (!name.is_empty()).then(|| Field { name: name.to_owned(), offset, size, signed, place, kind })
}

/// Returns the width of an array's elements. If the format does not give it, the array is treated
/// as single bytes, which loses nothing.
fn element_width(c_type: &str, bound: Option<&str>, size: u32, of_long: Option<u8>) -> u8 {
    let by_type = c_type.split([' ', '[']).find_map(|word| match word.trim_start_matches('_') {
        "u16" | "s16" | "short" => Some(2),
        "u32" | "s32" | "int" | "nid_t" => Some(4),
        "u64" | "s64" => Some(8),
        _ => None,
    });
    let by_bound = || size.checked_div(bound?.parse().ok()?).filter(|w| matches!(w, 2 | 4 | 8));
    let width = by_type.or_else(by_bound).or(of_long.map(u32::from));
    width.filter(|width| size.is_multiple_of(*width)).unwrap_or(1) as u8
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ftrace::Value;

    fn one(declaration: &str, size: u32) -> (String, Place, Kind) {
        let field =
            field(&format!("{declaration}; offset:8; size:{size}; signed:0;"), PLAIN).unwrap();
        (field.name, field.place, field.kind)
    }

    #[test]
    fn declarations_of_every_shape() {
        use {Kind::*, Place::*};
        for (declaration, size, name, place, kind) in [
            ("char comm[TASK_COMM_LEN]", 16, "comm", Fixed, Text),
            ("char a[(sizeof(x[0]) + (2 * N))]", 12, "a", Fixed, Text),
            ("char buf", 0, "buf", Tail, Text),
            ("char buf[]", 0, "buf", Tail, Text),
            ("char type", 1, "type", Fixed, Char),
            ("unsigned char flags", 1, "flags", Fixed, Int),
            ("const char * reason", 4, "reason", Fixed, TextPointer),
            ("struct page *page", 8, "page", Fixed, Address),
            ("__data_loc char[] name", 4, "name", DataLoc, Text),
            ("__rel_loc char[] name", 4, "name", RelLoc, Text),
            ("__data_loc u32[] ids", 4, "ids", DataLoc, List(4)),
            ("unsigned long args[6]", 48, "args", Fixed, List(8)),
            ("unsigned long args[NR_ARGS]", 48, "args", Fixed, List(8)),
            ("__data_loc char[] name", 8, "name", DataLoc, Text),
            ("__data_loc unsigned long[] stack", 8, "stack", DataLoc, List(8)),
            ("__data_loc unsigned long[] mask", 4, "mask", DataLoc, List(1)),
            ("__data_loc char[][1] argv", 4, "argv", DataLoc, TextList),
            ("__data_loc char[][3] argv", 12, "argv", DataLoc, TextList),
            ("nid_t nid[3]", 4, "nid", Fixed, List(4)),
            ("struct timespec when", 16, "when", Fixed, List(1)),
        ] {
            assert_eq!(one(declaration, size), (name.to_owned(), place, kind), "{declaration}");
        }
    }

    #[test]
    fn values_follow_their_locations_and_signs() {
        let text = b"name: e\r\nID: 9\r\n field:char c; offset:0; size:1; signed:1;\r\n\r\n\
            field:char u; offset:0; size:1; signed:0;\r\n\
            field:__data_loc char[] d; offset:4; size:4; signed:0;\r\n\
            field:__rel_loc char[] r; offset:8; size:4; signed:0;";
        let schema = parse("g", text).unwrap();
        let payload = b"\xff\0\0\0\x0c\0\x03\0\x03\0\x09\0ab\0xyz";
        let values: Vec<_> = schema.fields.iter().map(|f| schema.value(f, payload)).collect();
        let text_of = |text: &'static [u8]| Value::Text(text.into());
        assert_eq!(values, [Value::Int(-1), Value::Int(255), text_of(b"ab"), text_of(b"xyz")]);
        assert_eq!(id(text), Ok(9));
    }

    #[test]
    fn errors_name_the_line() {
        assert_eq!(
            parse("g", b"name: e\nfield:int a; size:4;").unwrap_err(),
            FormatError::Field(2)
        );
        assert_eq!(parse("g", b"").unwrap_err(), FormatError::Missing("name:"));
    }
}
