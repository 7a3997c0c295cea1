//! The kernel's `printf`.

use std::io::Write;

use super::MAX_TEXT_BYTES;
use super::evaluate::Scope;
use super::expression::Expression;
use super::pointers::{self, Pointee};
use crate::ftrace::Schema;
use crate::ftrace::c_type::IntType;

pub enum Piece {
    Literal(Box<[u8]>),
    Conversion(Conversion),
}

#[derive(Clone, Copy)]
pub struct Conversion {
    pub style: Style,
    flags: Flags,
    width: Size,
    precision: Size,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Int(IntType, Radix),
    Char,
    Text,
    Address,
    Function {
        with_offset: bool,
    },
    /// What a pointer points to, such as `%pI4`.
    Pointee(Pointee),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Radix {
    Octal,
    Decimal,
    LowerHex,
    UpperHex,
}

#[derive(Clone, Copy, Default)]
struct Flags {
    left: bool,
    zeros: bool,
    /// `#`: with `0x` or `0` before the digits.
    prefix: bool,
    /// What is put before a signed number that is not negative.
    plus: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Size {
    Absent,
    Given(usize),
    /// `*`: the next argument gives it.
    Argument,
}

pub trait Arguments<'a> {
    fn next(&mut self, style: Style) -> Option<Argument<'a>>;
}

#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Expression(Scope<'a>, &'a Expression),
    Int(u64),
    /// Text that the kernel has already made.
    Text(&'a [u8]),
}

impl Argument<'_> {
    pub fn int(self) -> Option<u64> {
        match self {
            Self::Expression(scope, expression) => Some(scope.int(expression)?.bits),
            Self::Int(bits) => Some(bits),
            Self::Text(_) => None,
        }
    }
}

impl Piece {
    pub fn argument_count(&self) -> usize {
        let Self::Conversion(Conversion { width, precision, .. }) = self else { return 0 };
        1 + [width, precision].into_iter().filter(|size| **size == Size::Argument).count()
    }

    pub fn is_function(&self) -> bool {
        matches!(self, Self::Conversion(Conversion { style: Style::Function { .. }, .. }))
    }
}

pub fn parse(mut format: &[u8], long: u8) -> Option<Vec<Piece>> {
    let mut pieces = Vec::new();
    while !format.is_empty() {
        let literal = take_while(&mut format, |byte| byte != b'%');
        pieces.push(if !literal.is_empty() {
            Piece::Literal(literal.into())
        } else if let Some(rest) = format.strip_prefix(b"%%") {
            format = rest;
            Piece::Literal(b"%"[..].into())
        } else {
            format = &format[1..];
            Piece::Conversion(Conversion::parse(&mut format, long)?)
        });
    }
    Some(pieces)
}

pub fn write<'a>(
    pieces: &[Piece],
    arguments: &mut impl Arguments<'a>,
    schema: &Schema,
    out: &mut Vec<u8>,
) -> Option<()> {
    let mut room = MAX_TEXT_BYTES;
    for piece in pieces {
        let made = match piece {
            Piece::Literal(text) => out.write(text).ok()?,
            Piece::Conversion(conversion) => {
                let conversion = conversion.with_sizes_from(arguments)?;
                conversion.write(arguments.next(conversion.style)?, schema, out)?
            }
        };
        room = room.checked_sub(made)?;
    }
    Some(())
}

fn take_while<'a>(text: &mut &'a [u8], wanted: impl Fn(u8) -> bool) -> &'a [u8] {
    let (taken, rest) = text.split_at(text.iter().take_while(|&&byte| wanted(byte)).count());
    *text = rest;
    taken
}

impl Size {
    fn parse(format: &mut &[u8]) -> Option<Self> {
        if let Some(rest) = format.strip_prefix(b"*") {
            *format = rest;
            return Some(Self::Argument);
        }
        match take_while(format, |byte| byte.is_ascii_digit()) {
            [] => Some(Self::Absent),
            digits => str::from_utf8(digits).ok()?.parse().ok().map(Self::Given),
        }
    }

    fn given(self) -> Option<usize> {
        if let Self::Given(size) = self { Some(size) } else { None }
    }
}

impl Conversion {
    /// Takes what follows a `%`.
    fn parse(format: &mut &[u8], long: u8) -> Option<Self> {
        let flags = take_while(format, |byte| b"-+ #0".contains(&byte));
        let flags = Flags {
            left: flags.contains(&b'-'),
            zeros: flags.contains(&b'0'),
            prefix: flags.contains(&b'#'),
            plus: [b'+', b' '].into_iter().find(|sign| flags.contains(sign)),
        };
        let width = Size::parse(format)?;
        let mut precision = Size::Absent;
        if let Some(rest) = format.strip_prefix(b".") {
            *format = rest;
            precision = Size::parse(format)?;
        }
        let bytes = match take_while(format, |byte| b"hlLzZt".contains(&byte)) {
            b"hh" => 1,
            b"h" => 2,
            b"" => 4,
            b"l" | b"z" | b"Z" | b"t" => long,
            b"ll" | b"L" => 8,
            _ => return None,
        };
        let style = match format.split_off_first()? {
            b'd' | b'i' => Style::Int(IntType::signed(bytes), Radix::Decimal),
            b'u' => Style::Int(IntType::unsigned(bytes), Radix::Decimal),
            b'o' => Style::Int(IntType::unsigned(bytes), Radix::Octal),
            b'x' => Style::Int(IntType::unsigned(bytes), Radix::LowerHex),
            b'X' => Style::Int(IntType::unsigned(bytes), Radix::UpperHex),
            b'c' => Style::Char,
            b's' => Style::Text,
            b'p' => pointers::style(take_while(format, |byte| byte.is_ascii_alphanumeric())),
            _ => return None,
        };
        Some(Self { style, flags, width, precision })
    }

    /// Takes an argument for each `*`.
    pub fn with_sizes_from<'a>(mut self, arguments: &mut impl Arguments<'a>) -> Option<Self> {
        let mut next =
            || Some(arguments.next(Style::Int(IntType::INT, Radix::Decimal))?.int()? as i32);
        if self.width == Size::Argument {
            let width = next()?;
            self.flags.left |= width < 0;
            self.width = Size::Given(width.unsigned_abs() as usize);
        }
        if self.precision == Size::Argument {
            self.precision = Size::Given(next()?.max(0) as usize);
        }
        Some(self)
    }

    /// Returns how many bytes were produced, including any that the precision then cut off.
    fn write(self, argument: Argument, schema: &Schema, out: &mut Vec<u8>) -> Option<usize> {
        let start = out.len();
        let mut width = self.width.given().unwrap_or(0);
        if width > MAX_TEXT_BYTES {
            return None;
        }
        match (self.style, argument) {
            (style, Argument::Text(text)) => {
                out.extend_from_slice(text);
                width = if style == Style::Text { width } else { 0 };
            }
            (Style::Int(int_type, radix), _) => {
                self.write_int(int_type.convert(argument.int()?), int_type.signed, radix, out)?
            }
            (Style::Char, _) => out.extend(Some(argument.int()? as u8).filter(|&char| char != 0)),
            (Style::Address, _) => match argument.int()? {
                0 => out.extend_from_slice(b"(nil)"),
                address => write!(out, "{address:#x}").ok()?,
            },
            (Style::Function { with_offset }, _) => {
                pointers::write_function(&schema.symbols, argument.int()?, with_offset, out)
            }
            (Style::Text, Argument::Expression(scope, text)) => scope.write_text(text, out)?,
            (Style::Pointee(pointee), Argument::Expression(scope, pointer)) => {
                pointee.write(scope.bytes(pointer)?, self.width.given(), out)?;
                width = if pointee.is_sized_by_width() { 0 } else { width };
            }
            (Style::Text | Style::Pointee(_), Argument::Int(_)) => return None,
        }
        let made = out.len() - start;
        if let (Style::Text, Size::Given(precision)) = (self.style, self.precision) {
            out.truncate(start + made.min(precision));
        }
        let padding = width.saturating_sub(out.len() - start);
        insert(out, if self.flags.left { out.len() } else { start }, b' ', padding);
        Some(made + padding)
    }

    fn write_int(self, bits: u64, signed: bool, radix: Radix, out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        let is_negative = signed && (bits as i64) < 0;
        let magnitude = if is_negative { bits.wrapping_neg() } else { bits };
        out.extend(if is_negative { Some(b'-') } else { self.flags.plus.filter(|_| signed) });
        out.extend_from_slice(match radix {
            Radix::LowerHex if self.flags.prefix => b"0x",
            Radix::UpperHex if self.flags.prefix => b"0X",
            Radix::Octal if self.flags.prefix && magnitude != 0 => b"0",
            _ => b"",
        });
        let digits = out.len();
        match radix {
            Radix::Decimal => out.write_all(itoa::Buffer::new().format(magnitude).as_bytes()),
            Radix::Octal => write!(out, "{magnitude:o}"),
            Radix::LowerHex => write!(out, "{magnitude:x}"),
            Radix::UpperHex => write!(out, "{magnitude:X}"),
        }
        .ok()?;
        let zero_width = self.width.given().filter(|_| self.flags.zeros && !self.flags.left);
        let to_width = zero_width.unwrap_or(0).saturating_sub(out.len() - start);
        let to_precision = self.precision.given().unwrap_or(0).saturating_sub(out.len() - digits);
        let zeros = to_width.max(to_precision);
        (zeros <= MAX_TEXT_BYTES).then(|| insert(out, digits, b'0', zeros))
    }
}

fn insert(out: &mut Vec<u8>, at: usize, byte: u8, count: usize) {
    if count > 0 {
        out.resize(out.len() + count, byte);
        out[at..].rotate_right(count);
    }
}
