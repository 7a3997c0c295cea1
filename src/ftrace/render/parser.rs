//! A `print fmt` as its format string and its arguments.
//!
//! Whatever only the kernel could evaluate gives `None`: its variables, most of its functions, the
//! sizes of its structures, and statements.

use super::arithmetic::{Binary, Int, Unary};
use super::expression::{Expression, Helper, Names};
use super::tokens::{self, Token};
use crate::ftrace::c_type::IntType;
use crate::ftrace::{Kind, Schema};

/// The limit on the nesting of brackets in the source, and on the depth of the tree. The kernel's
/// own formats reach about 20.
const MAX_DEPTH: usize = 64;
const MAX_ARGUMENTS: usize = 512;
/// How many places are tried as the end of a format string.
const MAX_ENDS: usize = 8;

/// Older kernels leave these names in their formats. Their values have never changed.
const ENUMS: [&[&str]; 2] = [
    &[
        "HI_SOFTIRQ",
        "TIMER_SOFTIRQ",
        "NET_TX_SOFTIRQ",
        "NET_RX_SOFTIRQ",
        "BLOCK_SOFTIRQ",
        "BLOCK_IOPOLL_SOFTIRQ",
        "TASKLET_SOFTIRQ",
        "SCHED_SOFTIRQ",
        "HRTIMER_SOFTIRQ",
        "RCU_SOFTIRQ",
    ],
    &["false", "true"],
];

pub fn parse(schema: &Schema) -> Option<(Vec<u8>, Vec<Expression>)> {
    let source = &schema.print_fmt;
    let as_c = || {
        let tokens = tokens::split(source)?;
        let (Token::Text(format), rest) = tokens.split_first()? else { return None };
        Some((format.clone(), Parser::arguments_of(schema, rest)?))
    };
    // The kernel puts a tracepoint's format between quotes without escaping the quotes inside it.
    let with_bare_quotes = || {
        let source = source.strip_prefix('"')?;
        source.match_indices("\",").take(MAX_ENDS).find_map(|(end, _)| {
            let arguments = Parser::arguments_of(schema, &tokens::split(&source[end + 1..])?)?;
            Some((tokens::unescape(&source[..end]), arguments))
        })
    };
    as_c().or_else(with_bare_quotes)
}

struct Parser<'a> {
    schema: &'a Schema,
    rest: &'a [Token<'a>],
    depth: usize,
}

/// What is between the brackets of a cast.
enum Type {
    Int(IntType),
    Bool,
    Pointer(Option<IntType>),
    /// A typedef or an enum. Such casts are there for the compiler's checks, and change no value.
    Other,
}

impl<'a> Parser<'a> {
    /// Parses the arguments. Each argument is preceded by a comma.
    fn arguments_of(schema: &'a Schema, tokens: &'a [Token<'a>]) -> Option<Vec<Expression>> {
        let mut parser = Self { schema, rest: tokens, depth: 0 };
        let mut arguments = Vec::new();
        while parser.accept(",") && !parser.rest.is_empty() && arguments.len() < MAX_ARGUMENTS {
            arguments.push(parser.expression()?);
        }
        parser.rest.is_empty().then_some(arguments)
    }

    fn accept(&mut self, punctuation: &str) -> bool {
        let is_next = self.rest.first() == Some(&Token::Punctuation(punctuation));
        self.rest = &self.rest[usize::from(is_next)..];
        is_next
    }

    fn expect(&mut self, punctuation: &str) -> Option<()> {
        self.accept(punctuation).then_some(())
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth <= MAX_DEPTH { parse(self) } else { None };
        self.depth -= 1;
        parsed
    }

    fn expression(&mut self) -> Option<Expression> {
        let condition = self.binary(0)?;
        if !self.accept("?") {
            return Some(condition);
        }
        let if_true = self.nested(Self::expression)?;
        self.expect(":")?;
        let if_false = self.nested(Self::expression)?;
        node(Expression::Conditional(Box::new([condition, if_true, if_false])))
    }

    /// Takes the operators that bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Option<Expression> {
        let mut left = self.nested(Self::unary)?;
        while let Some(Token::Punctuation(punctuation)) = self.rest.first()
            && let Some((operator, binding)) = Binary::parse(punctuation)
            && binding > floor
        {
            self.accept(punctuation);
            let operands = [left, self.nested(|parser| parser.binary(binding))?];
            // Pointer arithmetic is scaled by the size of the pointed-to type, and is not
            // supported.
            let is_pointer = |it: &Expression| matches!(it, Expression::Pointer(..));
            if matches!(operator, Binary::Add | Binary::Subtract) && operands.iter().any(is_pointer)
            {
                return None;
            }
            left = node(Expression::Binary(operator, Box::new(operands)))?;
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Expression> {
        if let Some(to) = self.cast() {
            let operand = self.nested(Self::unary)?;
            return match to {
                Type::Int(int_type) => apply(Unary::Convert(int_type), operand),
                Type::Bool => apply(Unary::Not, apply(Unary::Not, operand)?),
                Type::Pointer(to) => node(Expression::Pointer(to, Box::new(operand))),
                Type::Other => Some(operand),
            };
        }
        let Some(prefix) = ["-", "~", "!", "+", "&", "*"].into_iter().find(|it| self.accept(it))
        else {
            return self.postfix();
        };
        match (prefix, self.nested(Self::unary)?) {
            ("-", operand) => apply(Unary::Negate, operand),
            ("~", operand) => apply(Unary::Complement, operand),
            ("!", operand) => apply(Unary::Not, operand),
            ("+", operand) => Some(operand),
            ("*", operand) => node(Expression::Element(Box::new([operand, int(0)]))),
            (_, Expression::Field(index)) => Some(Expression::AddressOf(index)),
            _ => None,
        }
    }

    /// Takes a type in brackets, if one comes next.
    fn cast(&mut self) -> Option<Type> {
        let [Token::Punctuation("("), inside @ ..] = self.rest else { return None };
        let word =
            |token: &Token<'a>| if let Token::Word(word) = token { Some(*word) } else { None };
        let words: Vec<_> = inside.iter().map_while(word).collect();
        let after_words = &inside[words.len()..];
        let stars = after_words.iter().take_while(|it| **it == Token::Punctuation("*")).count();
        let [Token::Punctuation(")"), after @ ..] = &after_words[stars..] else { return None };
        let int_type = IntType::named(&words, self.schema.long_bytes());
        // An unknown name in brackets is a cast only if an operand follows. Otherwise it is a
        // constant.
        let has_operand = after.first().is_some_and(|next| match next {
            Token::Punctuation(punctuation) => matches!(*punctuation, "(" | "~" | "!"),
            _ => true,
        });
        let to = match (int_type, stars) {
            _ if words.is_empty() => return None,
            (_, 1..) => Type::Pointer(int_type.filter(|_| stars == 1)),
            (Some(int_type), _) => Type::Int(int_type),
            _ if matches!(words[..], ["bool" | "_Bool"]) => Type::Bool,
            _ if has_operand => Type::Other,
            _ => return None,
        };
        self.rest = after;
        Some(to)
    }

    fn postfix(&mut self) -> Option<Expression> {
        let mut operand = self.primary()?;
        while self.accept("[") {
            operand = node(Expression::Element(Box::new([operand, self.expression()?])))?;
            self.expect("]")?;
        }
        Some(operand)
    }

    fn primary(&mut self) -> Option<Expression> {
        use Token::{Punctuation, Word};
        if let [Word("REC"), Punctuation("->"), rest @ ..]
        | [Punctuation("("), Word("REC"), Punctuation(")"), Punctuation("->"), rest @ ..] =
            self.rest
        {
            self.rest = rest;
            return self.field().map(Expression::Field);
        }
        match self.rest.split_off_first()? {
            Token::Number(text) => Int::parse(text, self.schema.long_bytes()).map(Expression::Int),
            Token::Char(char) => Some(int((*char).into())),
            Token::Text(text) => Some(Expression::Text(text[..].into())),
            Punctuation("(") => self.expression().filter(|_| self.accept(")")),
            Punctuation(_) => None,
            Word("sizeof") => self.size_of(),
            Word(name) if self.accept("(") => self.call(name).filter(|_| self.accept(")")),
            Word(name) => {
                let value = ENUMS.iter().find_map(|names| names.iter().position(|it| it == name));
                Some(int(value? as u64))
            }
        }
    }

    fn field(&mut self) -> Option<usize> {
        let Token::Word(name) = self.rest.split_off_first()? else { return None };
        self.schema.fields.iter().position(|field| field.name == *name)
    }

    fn size_of(&mut self) -> Option<Expression> {
        let long = self.schema.long_bytes();
        let bytes = match self.cast() {
            Some(Type::Int(int_type)) => int_type.bytes.into(),
            Some(Type::Pointer(_)) => long.into(),
            Some(Type::Bool | Type::Other) => return None,
            None => match self.nested(Self::unary)? {
                Expression::Field(index) => match &self.schema.fields[index] {
                    field if field.is_int() => field.size,
                    // A recording stores no fixed-size arrays, but each array keeps its original
                    // length.
                    _ => return Some(Expression::Length(index)),
                },
                Expression::Element(operands) => {
                    let Expression::Field(index) = operands[0] else { return None };
                    let Kind::List(width) = self.schema.fields[index].kind else { return None };
                    width.into()
                }
                _ => return None,
            },
        };
        Some(Expression::Int(Int::new(bytes.into(), IntType::unsigned(long))))
    }

    /// The arguments of a call, up to its closing bracket.
    fn call(&mut self, name: &str) -> Option<Expression> {
        let name = name.replace("__get_rel_", "__get_");
        let call =
            |helper, arguments: Vec<_>| node(Expression::Call(Box::new(helper), arguments.into()));
        let nanoseconds = |operator, value| {
            node(Expression::Binary(operator, Box::new([value, int(1_000_000_000)])))
        };
        match &*name {
            "__get_str" | "__get_dynamic_array" | "__get_sockaddr" => {
                let field = Expression::Field(self.field()?);
                if !self.accept("[") {
                    return Some(field);
                }
                let index = self.expression().filter(|_| self.accept("]"))?;
                node(Expression::Element(Box::new([field, index])))
            }
            "__get_dynamic_array_len" => self.field().map(Expression::Length),
            "__get_bitmask" | "__get_cpumask" => {
                call(Helper::Bitmask, vec![Expression::Field(self.field()?)])
            }
            "__print_flags" | "__print_flags_u64" => {
                let (value, int_type) = self.named_value(&name)?;
                let Expression::Text(separator) = self.next_argument()? else { return None };
                call(Helper::Flags { separator, names: self.names(int_type)? }, vec![value])
            }
            "__print_symbolic" | "__print_symbolic_u64" => {
                let (value, int_type) = self.named_value(&name)?;
                call(Helper::Symbolic { names: self.names(int_type)? }, vec![value])
            }
            "__print_hex" | "__print_hex_str" => {
                let separator = (name == "__print_hex").then_some(b' ');
                call(Helper::Hex { separator }, vec![self.expression()?, self.next_argument()?])
            }
            "__print_array" => {
                let bytes = self.expression()?;
                call(Helper::Array, vec![bytes, self.next_argument()?, self.next_argument()?])
            }
            "__print_dynamic_array" => {
                let field = self.field()?;
                let Expression::Int(size) = self.next_argument()? else { return None };
                let length_and_size = Box::new([Expression::Length(field), Expression::Int(size)]);
                let count = Expression::Binary(Binary::Divide, length_and_size);
                call(Helper::Array, vec![Expression::Field(field), count, Expression::Int(size)])
            }
            "__print_ns_to_secs" => nanoseconds(Binary::Divide, self.expression()?),
            "__print_ns_without_secs" => nanoseconds(Binary::Remainder, self.expression()?),
            "__fswab16" | "__builtin_bswap16" => apply(Unary::Swap(2), self.expression()?),
            "__fswab32" | "__builtin_bswap32" => apply(Unary::Swap(4), self.expression()?),
            "__fswab64" | "__builtin_bswap64" => apply(Unary::Swap(8), self.expression()?),
            "__builtin_constant_p" => {
                Some(int(matches!(self.expression()?, Expression::Int(_)).into()))
            }
            "__builtin_expect" => self.expression().filter(|_| self.next_argument().is_some()),
            _ => None,
        }
    }

    fn next_argument(&mut self) -> Option<Expression> {
        self.expect(",")?;
        self.expression()
    }

    /// The value that a helper looks up, and the type as which it does so.
    fn named_value(&mut self, helper: &str) -> Option<(Expression, IntType)> {
        let bytes = if helper.ends_with("_u64") { 8 } else { self.schema.long_bytes() };
        let int_type = IntType::unsigned(bytes);
        Some((apply(Unary::Convert(int_type), self.expression()?)?, int_type))
    }

    /// Parses `{ value, "name" }` pairs. A pair whose value is an unresolved enum name is left out,
    /// so that value prints as a number.
    fn names(&mut self, int_type: IntType) -> Option<Names> {
        let mut names = Names::new();
        while self.accept(",") && self.accept("{") {
            let end = self.rest.iter().position(|token| *token == Token::Punctuation("}"))?;
            let mut pair = Self { rest: &self.rest[..end], ..*self };
            if let Some(Expression::Int(value)) = pair.expression()
                && let Some(Expression::Text(name)) = pair.next_argument()
            {
                names.push((int_type.convert(value.bits), name));
            }
            self.rest = &self.rest[end + 1..];
        }
        Some(names)
    }
}

fn int(value: u64) -> Expression {
    Expression::Int(Int::new(value, IntType::INT))
}

fn apply(operator: Unary, operand: Expression) -> Option<Expression> {
    node(Expression::Unary(operator, Box::new(operand)))
}

fn node(expression: Expression) -> Option<Expression> {
    expression.folded().filter(|it| it.depth() <= MAX_DEPTH)
}
