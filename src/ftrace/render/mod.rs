//! An event as its `print fmt` renders it.
//!
//! A `print fmt` is the arguments of a call to `printk`, as C source. It is compiled once, to a
//! [`Template`]. Integers, flags and addresses come out as the kernel prints them. Pointers and
//! functions come out as trace-cmd prints them, because the kernel hashes pointers and prints
//! function sizes that we do not know.

mod arithmetic;
mod evaluate;
mod expression;
mod helpers;
mod parser;
mod pointers;
mod printf;
mod tokens;
mod trace_printk;

use self::evaluate::Scope;
use self::expression::Expression;
use self::printf::{Arguments, Conversion, Piece, Style};
use self::trace_printk::PackedArguments;
use super::{Field, Kind, Schema, Value};

/// The kernel's longest `print fmt` is about 10 KiB.
pub const MAX_FORMAT_BYTES: usize = 64 << 10;
/// The kernel itself stops at 8 KiB.
pub const MAX_TEXT_BYTES: usize = 16 << 10;

/// All the formats of a large kernel come to about 2 MiB.
const MAX_TOTAL_FORMAT_BYTES: usize = 4 << 20;

/// Bounds the memory of all the templates of one source, as each is larger than its format.
#[derive(Default)]
pub struct Budget {
    format_bytes: usize,
}

impl Budget {
    /// Counts the schema's format, and says whether it may be compiled.
    pub fn admits(&mut self, schema: &Schema) -> bool {
        self.format_bytes += schema.print_fmt.len().min(MAX_FORMAT_BYTES);
        self.format_bytes <= MAX_TOTAL_FORMAT_BYTES
    }
}

pub struct Template(Form);

/// The kernel prints ftrace's own events with code, and their `print fmt` only hints at it.
enum Form {
    Printf {
        pieces: Vec<Piece>,
        arguments: Vec<Expression>,
    },
    /// A marker or a `trace_puts`.
    Message {
        ip: Field,
        text: Field,
    },
    /// A `trace_printk`, whose format comes with each event.
    Packed {
        ip: Field,
        format: Field,
        arguments: Field,
    },
    Stack {
        callers: Field,
    },
}

impl Template {
    /// `None` if there is no `print fmt`, or it needs something that only the kernel knows.
    pub fn compile(schema: &Schema) -> Option<Self> {
        if schema.print_fmt.is_empty() || schema.print_fmt.len() > MAX_FORMAT_BYTES {
            return None;
        }
        let field = |name| schema.field(name).cloned();
        let ip = || schema.int(&["ip"]);
        let own_event = if schema.group == "ftrace" { &*schema.name } else { "" };
        Some(Self(match own_event {
            "print" => Form::Message { ip: ip()?, text: field("buf")? },
            "bputs" => Form::Message { ip: ip()?, text: field("str")? },
            "bprint" => {
                // An older recording does not say how wide the words of a list were.
                schema.long?;
                Form::Packed { ip: ip()?, format: field("fmt")?, arguments: field("buf")? }
            }
            "kernel_stack" | "user_stack" => {
                let is_list = |field: &Field| matches!(field.kind, Kind::List(4 | 8));
                Form::Stack { callers: field("caller").filter(is_list)? }
            }
            _ => {
                let (format, arguments) = parser::parse(schema)?;
                let format = if own_event.is_empty() { &format } else { format.trim_ascii_start() };
                let pieces = printf::parse(format, schema.long_bytes())?;
                let needed: usize = pieces.iter().map(Piece::argument_count).sum();
                (needed <= arguments.len()).then_some(Form::Printf { pieces, arguments })?
            }
        }))
    }

    /// Adds the text, which may hold any bytes. Returns false, having added nothing, if this event
    /// cannot be rendered.
    pub fn render(&self, schema: &Schema, payload: &[u8], out: &mut Vec<u8>) -> bool {
        let start = out.len();
        let is_written = self.write(Scope { schema, payload }, out).is_some();
        if !is_written || out.len() - start > MAX_TEXT_BYTES {
            out.truncate(start);
            return false;
        }
        if out[start..].ends_with(b"\n") {
            out.pop();
        }
        true
    }

    fn write(&self, scope: Scope, out: &mut Vec<u8>) -> Option<()> {
        let Scope { schema, payload } = scope;
        match &self.0 {
            Form::Printf { pieces, arguments } => {
                printf::write(pieces, &mut scope.arguments(arguments), schema, out)
            }
            Form::Message { ip, text } => {
                let Value::Text(text) = schema.value(text, payload) else { return None };
                write_caller(scope, ip, out);
                out.extend_from_slice(&text);
                Some(())
            }
            Form::Packed { ip, format, arguments } => {
                let pieces = trace_printk::pieces(scope, format)?;
                write_caller(scope, ip, out);
                printf::write(&pieces, &mut PackedArguments::new(scope, arguments), schema, out)
            }
            Form::Stack { callers } => {
                for address in stack(scope, callers).take(MAX_TEXT_BYTES) {
                    out.extend_from_slice(b"\t=> ");
                    pointers::write_function(&schema.symbols, address, false, out);
                    out.push(b'\n');
                }
                Some(())
            }
        }
    }

    /// The places of the fields that are printed as bytes, whatever they are declared as.
    pub fn byte_fields(&self) -> Vec<usize> {
        let mut fields = Vec::new();
        let Form::Printf { pieces, arguments } = &self.0 else { return fields };
        let mut taken = 0;
        for piece in pieces {
            taken += piece.argument_count();
            if let Piece::Conversion(conversion) = piece {
                let is_bytes = matches!(conversion.style, Style::Pointee(_));
                arguments[taken - 1].add_byte_fields(is_bytes, &mut fields);
            }
        }
        fields
    }

    /// Whether the text may hold the name of a function.
    pub fn names_functions(&self, schema: &Schema) -> bool {
        match &self.0 {
            Form::Printf { pieces, .. } => pieces.iter().any(Piece::is_function),
            Form::Message { .. } => names_caller(schema),
            Form::Packed { .. } | Form::Stack { .. } => true,
        }
    }

    /// Calls `visit` with each address that the text would give as a function's name.
    pub fn each_function(&self, schema: &Schema, payload: &[u8], mut visit: impl FnMut(u64)) {
        let scope = Scope { schema, payload };
        match &self.0 {
            Form::Printf { pieces, arguments } => {
                visit_functions(pieces, &mut scope.arguments(arguments), visit);
            }
            Form::Message { ip, .. } => visit(ip.bits(payload)),
            Form::Packed { ip, format, arguments } => {
                visit(ip.bits(payload));
                let pieces = trace_printk::pieces(scope, format).unwrap_or_default();
                visit_functions(&pieces, &mut PackedArguments::new(scope, arguments), visit);
            }
            Form::Stack { callers } => stack(scope, callers).for_each(visit),
        }
    }
}

/// Returns whether the event's caller is looked up by name. Nearly every trace has markers, and
/// their caller is always the same. That name is not worth making the running kernel list its
/// symbols.
fn names_caller(schema: &Schema) -> bool {
    !(schema.symbols.is_live && schema.name == "print")
}

/// A marker's caller is left out unless it has a name, as the message is all that matters.
fn write_caller(scope: Scope, ip: &Field, out: &mut Vec<u8>) {
    let Scope { schema, payload } = scope;
    let address = ip.bits(payload);
    if names_caller(schema) && (schema.name != "print" || schema.symbols.find(address).is_some()) {
        pointers::write_function(&schema.symbols, address, false, out);
        out.extend_from_slice(b": ");
    }
}

/// A stack that does not fill its array ends with a word of zeros or of ones.
fn stack<'a>(scope: Scope<'a>, callers: &Field) -> impl Iterator<Item = u64> + use<'a> {
    let ones = u64::MAX >> (64 - 8 * scope.schema.long_bytes());
    let addresses = scope.schema.value(callers, scope.payload).items().map(|item| item as u64);
    addresses.take_while(move |&address| address != 0 && address != ones)
}

fn visit_functions<'a>(
    pieces: &[Piece],
    arguments: &mut impl Arguments<'a>,
    mut visit: impl FnMut(u64),
) -> Option<()> {
    for piece in pieces {
        let Piece::Conversion(conversion) = piece else { continue };
        let Conversion { style, .. } = conversion.with_sizes_from(arguments)?;
        let argument = arguments.next(style)?;
        if piece.is_function() {
            visit(argument.int()?);
        }
    }
    Some(())
}
