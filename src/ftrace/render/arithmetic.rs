//! Integers that keep their C type, since it decides what shifts, divisions and comparisons give.

use crate::ftrace::c_type::IntType;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Int {
    /// Sign-extended, if the type is signed.
    pub bits: u64,
    /// No narrower than `int`.
    int_type: IntType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Negate,
    Complement,
    Not,
    Convert(IntType),
    /// Reverses this many bytes.
    Swap(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Multiply,
    Divide,
    Remainder,
    Add,
    Subtract,
    ShiftLeft,
    ShiftRight,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
}

impl Int {
    pub fn new(bits: u64, int_type: IntType) -> Self {
        let promoted = if int_type.bytes < 4 { IntType::INT } else { int_type };
        Self { bits: int_type.convert(bits), int_type: promoted }
    }

    pub fn of_bool(is_true: bool) -> Self {
        Self::new(is_true.into(), IntType::INT)
    }

    /// A literal such as `0x10UL`, which has the first type that its suffix allows and that holds it.
    pub fn parse(literal: &str, long: u8) -> Option<Self> {
        let literal = literal.to_ascii_lowercase();
        let digits = literal.trim_end_matches(['u', 'l']);
        let suffix = &literal[digits.len()..];
        let (digits, radix) = match (digits.strip_prefix("0x"), digits.strip_prefix("0b")) {
            (Some(hex), _) => (hex, 16),
            (_, Some(binary)) => (binary, 2),
            _ => (digits, if digits.starts_with('0') { 8 } else { 10 }),
        };
        let bits = u64::from_str_radix(digits, radix).ok()?;
        let least_bytes = *[4, long, 8].get(suffix.matches('l').count())?;
        let is_allowed = |it: &IntType| match it.signed {
            true => !suffix.contains('u'),
            false => suffix.contains('u') || radix != 10,
        };
        let holds = |it: &IntType| bits <= u64::MAX >> (64 - 8 * it.bytes + u8::from(it.signed));
        let types =
            [least_bytes, 8].map(|bytes| [IntType::signed(bytes), IntType::unsigned(bytes)]);
        let int_type = types.into_iter().flatten().filter(is_allowed).find(holds);
        Some(Self::new(bits, int_type.unwrap_or(IntType::unsigned(8))))
    }

    fn value_as(self, int_type: IntType) -> i128 {
        let bits = int_type.convert(self.bits);
        if int_type.signed { (bits as i64).into() } else { bits.into() }
    }
}

impl Unary {
    pub fn apply(self, operand: Int) -> Int {
        let Int { bits, int_type } = operand;
        match self {
            Self::Negate => Int::new(bits.wrapping_neg(), int_type),
            Self::Complement => Int::new(!bits, int_type),
            Self::Not => Int::of_bool(bits == 0),
            Self::Convert(to) => Int::new(bits, to),
            Self::Swap(bytes) => {
                Int::new(bits.swap_bytes() >> (64 - 8 * bytes), IntType::unsigned(bytes))
            }
        }
    }
}

impl Binary {
    /// The operator, and how tightly it binds.
    pub fn parse(punctuation: &str) -> Option<(Self, u8)> {
        Some(match punctuation {
            "*" => (Self::Multiply, 10),
            "/" => (Self::Divide, 10),
            "%" => (Self::Remainder, 10),
            "+" => (Self::Add, 9),
            "-" => (Self::Subtract, 9),
            "<<" => (Self::ShiftLeft, 8),
            ">>" => (Self::ShiftRight, 8),
            "<" => (Self::Less, 7),
            "<=" => (Self::LessOrEqual, 7),
            ">" => (Self::Greater, 7),
            ">=" => (Self::GreaterOrEqual, 7),
            "==" => (Self::Equal, 6),
            "!=" => (Self::NotEqual, 6),
            "&" => (Self::BitAnd, 5),
            "^" => (Self::BitXor, 4),
            "|" => (Self::BitOr, 3),
            "&&" => (Self::And, 2),
            "||" => (Self::Or, 1),
            _ => return None,
        })
    }

    /// `None` where C gives no result: a division by zero, or a shift past the type's width.
    pub fn apply(self, left: Int, right: Int) -> Option<Int> {
        let is_shift = matches!(self, Self::ShiftLeft | Self::ShiftRight);
        let int_type = if is_shift { left.int_type } else { common(left.int_type, right.int_type) };
        let (a, b) = (left.value_as(int_type), right.value_as(int_type));
        let shift = || Some(right.bits).filter(|&by| by < 8 * u64::from(int_type.bytes));
        let int = |value: i128| Int::new(value as u64, int_type);
        Some(match self {
            Self::Multiply => int(a.wrapping_mul(b)),
            Self::Divide => int(a.checked_div(b)?),
            Self::Remainder => int(a.checked_rem(b)?),
            Self::Add => int(a + b),
            Self::Subtract => int(a - b),
            Self::ShiftLeft => int(a << shift()?),
            Self::ShiftRight => int(a >> shift()?),
            Self::BitAnd => int(a & b),
            Self::BitXor => int(a ^ b),
            Self::BitOr => int(a | b),
            Self::Less => Int::of_bool(a < b),
            Self::LessOrEqual => Int::of_bool(a <= b),
            Self::Greater => Int::of_bool(a > b),
            Self::GreaterOrEqual => Int::of_bool(a >= b),
            Self::Equal => Int::of_bool(a == b),
            Self::NotEqual => Int::of_bool(a != b),
            Self::And => Int::of_bool(a != 0 && b != 0),
            Self::Or => Int::of_bool(a != 0 || b != 0),
        })
    }
}

/// Returns the type that C converts both operands to: the wider type, or the unsigned type if they
/// are equally wide.
fn common(left: IntType, right: IntType) -> IntType {
    std::cmp::max_by_key(left, right, |it| (it.bytes, !it.signed))
}
