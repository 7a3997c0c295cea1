//! One argument of a `print fmt`, as a tree.

use super::arithmetic::{Binary, Int, Unary};
use crate::ftrace::c_type::IntType;

pub enum Expression {
    Int(Int),
    Text(Box<[u8]>),
    /// By its place in the schema.
    Field(usize),
    /// How many bytes a field holds.
    Length(usize),
    /// `&REC->field`.
    AddressOf(usize),
    /// A cast to a pointer, with what it points to if that is an integer.
    Pointer(Option<IntType>, Box<Expression>),
    /// An array and an index.
    Element(Box<[Expression; 2]>),
    Unary(Unary, Box<Expression>),
    Binary(Binary, Box<[Expression; 2]>),
    /// A condition, what it gives if true, and what if false.
    Conditional(Box<[Expression; 3]>),
    Call(Box<Helper>, Box<[Expression]>),
}

/// One of the kernel's functions that make text, and in brackets the arguments that it takes.
pub enum Helper {
    /// `__print_flags` (value).
    Flags { separator: Box<[u8]>, names: Names },
    /// `__print_symbolic` (value).
    Symbolic { names: Names },
    /// `__print_hex` and `__print_hex_str` (bytes, count).
    Hex { separator: Option<u8> },
    /// `__print_array` (bytes, count, size of each).
    Array,
    /// `__get_bitmask` (bytes).
    Bitmask,
}

pub type Names = Vec<(u64, Box<[u8]>)>;

impl Expression {
    fn operands(&self) -> &[Self] {
        match self {
            Self::Pointer(_, operand) | Self::Unary(_, operand) => std::slice::from_ref(operand),
            Self::Element(operands) | Self::Binary(_, operands) => &operands[..],
            Self::Conditional(operands) => &operands[..],
            Self::Call(_, operands) => operands,
            _ => &[],
        }
    }

    pub fn depth(&self) -> usize {
        1 + self.operands().iter().map(Self::depth).max().unwrap_or(0)
    }

    /// Adds the fields that are read as bytes. `is_bytes` says whether this expression is.
    pub fn add_byte_fields(&self, is_bytes: bool, fields: &mut Vec<usize>) {
        let are_bytes = match self {
            Self::Field(index) | Self::AddressOf(index) => {
                return fields.extend(is_bytes.then_some(*index));
            }
            Self::Call(helper, _) => {
                matches!(**helper, Helper::Hex { .. } | Helper::Array | Helper::Bitmask)
            }
            _ => is_bytes,
        };
        self.operands().iter().for_each(|operand| operand.add_byte_fields(are_bytes, fields));
    }

    /// Folds constant subexpressions. The kernel's macros leave many of them in a `print fmt`.
    pub fn folded(self) -> Option<Self> {
        Some(match self {
            Self::Unary(operator, operand) => match *operand {
                Self::Int(int) => Self::Int(operator.apply(int)),
                _ => Self::Unary(operator, operand),
            },
            Self::Binary(operator, operands) => match *operands {
                [Self::Int(left), Self::Int(right)] => Self::Int(operator.apply(left, right)?),
                _ => Self::Binary(operator, operands),
            },
            Self::Conditional(operands) => match *operands {
                [Self::Int(condition), if_true, _] if condition.bits != 0 => if_true,
                [Self::Int(_), _, if_false] => if_false,
                _ => Self::Conditional(operands),
            },
            other => other,
        })
    }
}
