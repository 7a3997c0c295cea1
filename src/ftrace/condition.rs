//! The kernel's language for event filters, for events that have been recorded already.

use std::str::FromStr;

use wildmatch::WildMatch;

use super::{Kind, Schema, Value};

/// How deeply brackets and `!` may be nested.
const MAX_DEPTH: usize = 32;

/// An operator comes before any shorter operator that is its prefix.
const OPERATORS: [&str; 8] = ["==", "!=", "<=", ">=", "<", ">", "&", "~"];

#[derive(Clone, Debug)]
pub enum Condition {
    Any(Vec<Condition>),
    All(Vec<Condition>),
    Not(Box<Condition>),
    Test(Test),
}

#[derive(Clone, Debug)]
pub struct Test {
    field: String,
    operator: &'static str,
    text: String,
    /// `None` if the text is quoted, or no number.
    number: Option<i128>,
    glob: WildMatch,
}

/// One event, with what every event has beside its own fields.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub schema: &'a Schema,
    pub payload: &'a [u8],
    pub tid: i32,
    pub cpu: u16,
    pub comm: &'a [u8],
}

impl Candidate<'_> {
    fn value(&self, name: &str) -> Option<Value<'_>> {
        Some(match (self.schema.field(name), name) {
            (Some(field), _) if matches!(field.kind, Kind::List(_) | Kind::TextList) => {
                return None;
            }
            (Some(field), _) => self.schema.value(field, self.payload),
            (None, "common_pid") => Value::Int(self.tid.into()),
            (None, "common_cpu" | "CPU" | "cpu") => Value::Int(self.cpu.into()),
            (None, "COMM" | "comm") => Value::Text(self.comm.into()),
            (None, _) => return None,
        })
    }
}

impl Condition {
    pub fn holds(&self, event: &Candidate) -> bool {
        match self {
            Self::Any(parts) => parts.iter().any(|part| part.holds(event)),
            Self::All(parts) => parts.iter().all(|part| part.holds(event)),
            Self::Not(inner) => !inner.holds(event),
            Self::Test(test) => test.outcome(event).unwrap_or(false),
        }
    }

    /// Fails where the kernel would refuse the filter for events of this layout.
    pub fn check(&self, schema: &Schema) -> Result<(), String> {
        match self {
            Self::Any(parts) | Self::All(parts) => parts.iter().try_for_each(|it| it.check(schema)),
            Self::Not(inner) => inner.check(schema),
            Self::Test(test) => {
                let blank = Candidate { schema, payload: &[], tid: 0, cpu: 0, comm: &[] };
                let Test { field, operator, text, .. } = test;
                if blank.value(field).is_none() {
                    let names = Vec::from_iter(schema.fields.iter().map(|field| &*field.name));
                    return Err(format!(
                        "`{field}` is no number or text of it; it has {}",
                        names.join(", ")
                    ));
                }
                let misfit = || format!("`{operator} {text}` does not suit the type of `{field}`");
                test.outcome(&blank).map(drop).ok_or_else(misfit)
            }
        }
    }
}

impl Test {
    /// Returns the result of the test, or `None` if the test does not apply to the field's type.
    fn outcome(&self, event: &Candidate) -> Option<bool> {
        Some(match (event.value(&self.field)?, self.operator) {
            (Value::Int(value), "==") => value == self.number?,
            (Value::Int(value), "!=") => value != self.number?,
            (Value::Int(value), "<") => value < self.number?,
            (Value::Int(value), "<=") => value <= self.number?,
            (Value::Int(value), ">") => value > self.number?,
            (Value::Int(value), ">=") => value >= self.number?,
            (Value::Int(value), "&") => value & self.number? != 0,
            (Value::Text(text), "==") => *text == *self.text.as_bytes(),
            (Value::Text(text), "!=") => *text != *self.text.as_bytes(),
            (Value::Text(text), "~") => self.glob.matches(&String::from_utf8_lossy(&text)),
            _ => return None,
        })
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parser = Parser { rest: text };
        let condition = parser.any(0)?;
        if parser.rest.trim().is_empty() { Ok(condition) } else { Err(parser.expected("&& or ||")) }
    }
}

struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, is_part: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) = rest.split_at(rest.find(|c| !is_part(c)).unwrap_or(rest.len()));
        word
    }

    fn expected(&self, what: &str) -> String {
        match self.rest.trim() {
            "" => format!("it ends where {what} should come"),
            rest => format!("{what} should come before `{rest}`"),
        }
    }

    fn any(&mut self, depth: usize) -> Result<Condition, String> {
        let mut parts = vec![self.all(depth)?];
        while self.take("||") {
            parts.push(self.all(depth)?);
        }
        Ok(Condition::Any(parts))
    }

    fn all(&mut self, depth: usize) -> Result<Condition, String> {
        let mut parts = vec![self.term(depth)?];
        while self.take("&&") {
            parts.push(self.term(depth)?);
        }
        Ok(Condition::All(parts))
    }

    fn term(&mut self, depth: usize) -> Result<Condition, String> {
        if depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} deep; use fewer brackets"));
        }
        if self.take("!") {
            return Ok(Condition::Not(Box::new(self.term(depth + 1)?)));
        }
        if self.take("(") {
            let inner = self.any(depth + 1)?;
            return if self.take(")") {
                Ok(inner)
            } else {
                Err(self.expected("a closing bracket"))
            };
        }
        self.test().map(Condition::Test)
    }

    fn test(&mut self) -> Result<Test, String> {
        let field = self.take_while(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '#'));
        if field.is_empty() {
            return Err(self.expected("a field's name"));
        }
        let operator = OPERATORS.into_iter().find(|operator| self.take(operator));
        let operator = operator.ok_or_else(|| self.expected("one of == != < <= > >= & ~"))?;
        let (text, number) = match ["\"", "'"].into_iter().find(|quote| self.take(quote)) {
            Some(quote) => {
                let text;
                (text, self.rest) = self.rest.split_once(quote).ok_or("a quote is not closed")?;
                (text, None)
            }
            None => match self.take_while(|c| !c.is_whitespace() && !"()&|".contains(c)) {
                "" => return Err(self.expected("a value")),
                word => (word, number(word)),
            },
        };
        if operator == "~" && text.contains('[') {
            return Err("on a file, a pattern may hold only * and ?".into());
        }
        Ok(Test {
            field: field.into(),
            operator,
            text: text.into(),
            number,
            glob: WildMatch::new(text),
        })
    }
}

/// Parses an integer in C's syntax: decimal, octal or hexadecimal.
fn number(word: &str) -> Option<i128> {
    let (sign, digits) = word.strip_prefix('-').map_or((1, word), |digits| (-1, digits));
    let magnitude = match digits.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    Some(sign * i128::from(magnitude.ok()?))
}
