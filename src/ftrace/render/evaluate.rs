//! An expression's value for one event: as an integer, as bytes or as text, whichever is asked for.

use super::arithmetic::{Binary, Int};
use super::expression::{Expression, Helper};
use super::helpers;
use super::printf::{Argument, Arguments, Style};
use crate::ftrace::c_type::IntType;
use crate::ftrace::schema::{until_nul, widen};
use crate::ftrace::{Field, Kind, Place, Schema, Value};

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub schema: &'a Schema,
    pub payload: &'a [u8],
}

struct Listed<'a> {
    scope: Scope<'a>,
    rest: &'a [Expression],
}

impl<'a> Arguments<'a> for Listed<'a> {
    fn next(&mut self, _style: Style) -> Option<Argument<'a>> {
        Some(Argument::Expression(self.scope, self.rest.split_off_first()?))
    }
}

/// Returns the address if the text is one. A pointer to an unknown string is rendered as its
/// address.
pub fn unresolved_address(text: &[u8]) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(text.strip_prefix(b"0x")?).ok()?, 16).ok()
}

impl<'a> Scope<'a> {
    pub fn arguments(self, expressions: &'a [Expression]) -> impl Arguments<'a> {
        Listed { scope: self, rest: expressions }
    }

    pub fn int(self, expression: &'a Expression) -> Option<Int> {
        match expression {
            Expression::Int(int) => Some(*int),
            Expression::Field(index) => self.int_field(&self.schema.fields[*index]),
            Expression::Length(index) => {
                let bytes = self.field_bytes(*index)?;
                Some(Int::new(bytes.len() as u64, IntType::unsigned(4)))
            }
            Expression::Pointer(_, operand) => Some(self.address(self.int(operand)?.bits)),
            Expression::Element(operands) => self.element(&operands[0], &operands[1]),
            Expression::Unary(operator, operand) => Some(operator.apply(self.int(operand)?)),
            Expression::Binary(operator, operands) => {
                let [left, right] = &**operands;
                match operator {
                    Binary::And => Some(Int::of_bool(self.is_true(left)? && self.is_true(right)?)),
                    Binary::Or => Some(Int::of_bool(self.is_true(left)? || self.is_true(right)?)),
                    _ => operator.apply(self.int(left)?, self.int(right)?),
                }
            }
            Expression::Conditional(operands) => self.int(self.choose(operands)?),
            Expression::Text(_) | Expression::AddressOf(_) | Expression::Call(..) => None,
        }
    }

    fn address(self, bits: u64) -> Int {
        Int::new(bits, IntType::unsigned(self.schema.long_bytes()))
    }

    fn int_field(self, field: &Field) -> Option<Int> {
        let bits = match (field.kind, field.place) {
            (Kind::List(_) | Kind::TextList, _) => return None,
            // This is how a recording keeps a `char *`.
            (Kind::Text, Place::Span) => {
                return unresolved_address(field.text(self.payload)).map(|it| self.address(it));
            }
            (Kind::Text, _) => return None,
            (_, Place::Register) => {
                let register = self.payload.get(field.offset as usize..)?;
                let register = register.get(..self.schema.long_bytes().into())?;
                return Some(self.address(widen(register, false)));
            }
            _ => field.bits(self.payload),
        };
        // A system call's arguments are printed as the registers that held them.
        let signed = field.signed && !self.schema.is_system_call_entry();
        Some(Int::new(bits, IntType { bytes: field.size as u8, signed }))
    }

    fn is_true(self, condition: &'a Expression) -> Option<bool> {
        match self.int(condition) {
            Some(int) => Some(int.bits != 0),
            // An array is never null.
            None => matches!(condition, Expression::Field(_)).then_some(true),
        }
    }

    fn choose(self, operands: &'a [Expression; 3]) -> Option<&'a Expression> {
        let [condition, if_true, if_false] = operands;
        Some(if self.is_true(condition)? { if_true } else { if_false })
    }

    fn count(self, expression: &'a Expression) -> Option<usize> {
        usize::try_from(self.int(expression)?.bits).ok()
    }

    fn element(self, array: &'a Expression, index: &'a Expression) -> Option<Int> {
        let index = self.count(index)?;
        let (int_type, is_text) = match array {
            Expression::Pointer(to, _) => ((*to)?, false),
            Expression::Text(_) => (IntType::signed(1), true),
            Expression::Field(field) => match self.schema.fields[*field] {
                Field { kind: Kind::List(bytes), signed, .. } => (IntType { bytes, signed }, false),
                Field { kind: Kind::Text, signed, .. } => (IntType { bytes: 1, signed }, true),
                _ => return None,
            },
            _ => return None,
        };
        let bytes = self.bytes(array)?;
        // A recording leaves off the NUL that ends a string.
        let end_of_text = (is_text && index == bytes.len()).then_some(&[0][..]);
        let element = bytes.chunks_exact(int_type.bytes.into()).nth(index).or(end_of_text)?;
        Some(Int::new(widen(element, false), int_type))
    }

    /// What a pointer points to, as far as the event holds it.
    pub fn bytes(self, expression: &'a Expression) -> Option<&'a [u8]> {
        match expression {
            Expression::Text(text) => Some(text),
            Expression::Field(index) => match self.schema.fields[*index].kind {
                Kind::Text | Kind::List(_) => self.field_bytes(*index),
                _ => None,
            },
            Expression::AddressOf(index) => self.field_bytes(*index),
            Expression::Pointer(_, operand) => self.bytes(operand),
            Expression::Conditional(operands) => self.bytes(self.choose(operands)?),
            _ => None,
        }
    }

    fn field_bytes(self, index: usize) -> Option<&'a [u8]> {
        let field = &self.schema.fields[index];
        // An older recording widens every integer, and does not store the original width.
        let is_as_written = field.kind == Kind::Text || self.schema.long.is_some();
        is_as_written.then(|| field.bytes(self.payload))
    }

    pub fn write_text(self, expression: &'a Expression, out: &mut Vec<u8>) -> Option<()> {
        match expression {
            Expression::Conditional(operands) => {
                return self.write_text(self.choose(operands)?, out);
            }
            Expression::Pointer(_, operand) => return self.write_text(operand, out),
            Expression::Call(helper, arguments) => return self.call(helper, arguments, out),
            _ => {}
        }
        if let Some(bytes) = self.bytes(expression) {
            out.extend_from_slice(until_nul(bytes));
        } else if let Expression::Element(operands) = expression
            && let Expression::Field(field) = operands[0]
            && let Value::Texts(texts) = self.schema.value(&self.schema.fields[field], self.payload)
        {
            out.extend_from_slice(texts.get(self.count(&operands[1])?)?);
        } else {
            match self.int(expression)?.bits {
                0 => out.extend_from_slice(b"(null)"),
                address => out.extend_from_slice(&self.schema.string_at(address)),
            }
        }
        Some(())
    }

    fn call(self, helper: &Helper, arguments: &'a [Expression], out: &mut Vec<u8>) -> Option<()> {
        match (helper, arguments) {
            (Helper::Flags { separator, names }, [value]) => {
                helpers::write_flags(self.int(value)?.bits, separator, names, out)
            }
            (Helper::Symbolic { names }, [value]) => {
                helpers::write_symbolic(self.int(value)?.bits, names, out)
            }
            (Helper::Hex { separator }, [bytes, count]) => {
                helpers::write_hex(self.bytes(bytes)?.get(..self.count(count)?)?, *separator, out)
            }
            (Helper::Array, [bytes, count, size]) => {
                let size = self.count(size).filter(|size| matches!(size, 1 | 2 | 4 | 8))?;
                let len = self.count(count)?.checked_mul(size)?;
                helpers::write_array(self.bytes(bytes)?.get(..len)?, size, out)
            }
            (Helper::Bitmask, [bytes]) => {
                let bytes = self.bytes(bytes)?;
                helpers::write_bitmask(bytes, 8 * bytes.len(), out)
            }
            _ => None,
        }
    }
}
