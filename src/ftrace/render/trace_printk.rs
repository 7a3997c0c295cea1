//! The arguments of a `trace_printk`, as the kernel's `vbin_printf` packs them.

use super::MAX_TEXT_BYTES;
use super::evaluate::{Scope, unresolved_address};
use super::printf::{self, Argument, Arguments, Piece, Style};
use crate::ftrace::schema::{until_nul, widen};
use crate::ftrace::{Field, Value};

/// `None` if the format that the event points to is not known.
pub fn pieces(scope: Scope, format: &Field) -> Option<Vec<Piece>> {
    let Value::Text(format) = scope.schema.value(format, scope.payload) else { return None };
    if format.len() > MAX_TEXT_BYTES || unresolved_address(&format).is_some() {
        return None;
    }
    printf::parse(&format, scope.schema.long_bytes())
}

pub struct PackedArguments<'a> {
    bytes: &'a [u8],
    at: usize,
    long: u8,
}

impl<'a> PackedArguments<'a> {
    pub fn new(scope: Scope<'a>, field: &Field) -> Self {
        Self { bytes: field.bytes(scope.payload), at: 0, long: scope.schema.long_bytes() }
    }

    /// Reads an integer. Each integer is aligned to its size, but to no more than four bytes.
    fn int(&mut self, size: u8) -> Option<Argument<'a>> {
        let size = usize::from(size);
        let start = self.at.next_multiple_of(size.min(4));
        self.at = start + size;
        Some(Argument::Int(widen(self.bytes.get(start..self.at)?, false)))
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let text = until_nul(self.bytes.get(self.at..)?);
        self.at += text.len() + 1;
        (self.at <= self.bytes.len()).then_some(text)
    }
}

impl<'a> Arguments<'a> for PackedArguments<'a> {
    fn next(&mut self, style: Style) -> Option<Argument<'a>> {
        match style {
            Style::Int(int_type, _) => self.int(int_type.bytes),
            Style::Char => self.int(1),
            Style::Address | Style::Function { .. } => self.int(self.long),
            Style::Text => self.text().map(Argument::Text),
            // The kernel stores these as text. Older ones store the pointer, which is of no use.
            Style::Pointee(_) => {
                let is_printable = |text: &&[u8]| text.iter().all(|it| (b' '..=b'~').contains(it));
                self.text().filter(|text| !text.is_empty()).filter(is_printable).map(Argument::Text)
            }
        }
    }
}
