//! The ways in which an event's text shows a number.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::numbers::{decimal, hexadecimal, integer};
use super::survey::Dialect;
use crate::event::sched::MAX_CALLER_NUMBER;
use crate::event::text::lossy;
use crate::ftrace::{Symbol, Symbols};
use crate::perfetto::switch_states::{OLD_DEAD, OLD_PARKED, OLD_WAKING, SeenStates};

/// The kernel's `KSYM_NAME_LEN`.
const MAX_FUNCTION_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Number {
    Int {
        bytes: u8,
        signed: bool,
    },
    /// Hexadecimal with no `0x`, or decimal from Perfetto.
    CloneFlags,
    /// A pointer, which trace-cmd shows as `(nil)` if it is null.
    Pointer,
    /// `MAJOR,MINOR`.
    Device,
    /// A marker's phase.
    Letter,
    /// A thread's state as it leaves a CPU.
    State,
    Function,
    /// The names of 0, 1 and so on, with bars between.
    Named(&'static str),
}

/// What is needed to turn a name back into a number.
#[derive(Clone, Default)]
pub struct Values {
    has_new_state_bits: bool,
    raw_states: SeenStates,
    has_decimal_clone_flags: bool,
    pub symbols: Arc<Symbols>,
    /// The text has no addresses, so functions are numbered. Every fork shares the numbers.
    functions: Arc<Mutex<FxHashMap<Box<[u8]>, u64>>>,
}

impl Values {
    pub fn new(dialect: &Dialect) -> Self {
        let &Dialect { has_new_state_bits, raw_states, has_decimal_clone_flags, .. } = dialect;
        Self { has_new_state_bits, raw_states, has_decimal_clone_flags, ..Self::default() }
    }

    /// Reads from the start of `text`, and returns what follows too. `trace-cmd report -R` shows
    /// every kind as a plain integer.
    #[inline(always)]
    pub fn read<'a>(&self, number: Number, text: &'a [u8]) -> Option<(u64, &'a [u8])> {
        match number {
            // Print formats often show a field with the wrong signedness, so both the signed and
            // the unsigned range are accepted.
            Number::Int { bytes: ..8, .. } => integer(text)
                .filter(|&(bits, _)| (i32::MIN.into()..=u32::MAX.into()).contains(&(bits as i64))),
            Number::Int { .. } => integer(text),
            _ => self.read_rare(number, text),
        }
    }

    fn read_rare<'a>(&self, number: Number, text: &'a [u8]) -> Option<(u64, &'a [u8])> {
        let (word, rest) = split_word(text);
        match number {
            Number::Int { .. } => integer(text),
            Number::Pointer if word.ends_with(b"(nil)") => Some((0, rest)),
            Number::CloneFlags if self.has_decimal_clone_flags => integer(text),
            Number::CloneFlags | Number::Pointer => hexadecimal(text),
            Number::Device => device(text).or_else(|| integer(text)),
            Number::Letter => match text {
                [letter @ b'A'..=b'Z', rest @ ..] => Some(((*letter).into(), rest)),
                _ => integer(text),
            },
            Number::State => Some((self.state(word)?, rest)),
            Number::Function => Some((self.function(word), rest)),
            Number::Named(names) => {
                let after =
                    |(value, name): (u64, &str)| Some((value, text.strip_prefix(name.as_bytes())?));
                (0..).zip(names.split('|')).find_map(after).or_else(|| integer(text))
            }
        }
    }

    /// Parses a task state into the bits of Linux 4.14 and later, whichever kernel wrote the trace.
    fn state(&self, word: &[u8]) -> Option<u64> {
        const SLEEPING: u64 = 1;
        const BLOCKED: u64 = 2;
        const DEAD: u64 = 16;
        const ZOMBIE: u64 = 32;
        const PARKED: u64 = 64;
        const IDLE: u64 = 128;
        const PREEMPTED: u64 = 256;
        let is_new = self.has_new_state_bits;
        Some(match word {
            b"R" => 0,
            [b'A'..=b'Z', .., b'+'] => PREEMPTED,
            [b'S', ..] => SLEEPING,
            [b'D', more @ ..] if more.contains(&b'N') => IDLE,
            [b'D', ..] => BLOCKED,
            [b'T', ..] => 4,
            [b't', ..] => 8,
            [b'I', ..] => IDLE,
            [b'P', ..] => PARKED,
            // trace-cmd gives the new bits the letters of the old.
            b"Z" if is_new => DEAD,
            b"X" if is_new => ZOMBIE,
            b"x" if is_new => PARKED,
            b"W" if is_new => IDLE,
            [b'X' | b'x', ..] => DEAD,
            [b'Z', ..] => ZOMBIE,
            // An older kernel's flags on a sleep, such as for a thread that is being woken.
            [b'K' | b'W', ..] => SLEEPING,
            [b'R', b'|', ..] => 0,
            _ => match integer(word)? {
                (OLD_DEAD, []) if !is_new => DEAD,
                (OLD_WAKING, []) if self.raw_states.are_of_old_kernel() => SLEEPING,
                (OLD_PARKED, []) if self.raw_states.have_old_parked_bit() => PARKED,
                (bits, []) => bits,
                _ => return None,
            },
        })
    }

    /// Returns the number that stands for a function, given as `name`, `name+0x10/0x80` or an
    /// address. A new name gets 0 once there are too many names.
    pub fn function(&self, word: &[u8]) -> u64 {
        if word.first().is_none_or(u8::is_ascii_digit) {
            // A small address would be mistaken for the number of a name, so it becomes 0.
            let address = integer(word).map(|(address, _)| address);
            return address.filter(|&address| address >= MAX_CALLER_NUMBER).unwrap_or(0);
        }
        let len = word.iter().take(MAX_FUNCTION_BYTES).take_while(|&&byte| byte != b'+').count();
        let name = &word[..len];
        let mut functions = self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&number) = functions.get(name) {
            return number;
        }
        let number = functions.len() as u64 + 1;
        if number == MAX_CALLER_NUMBER {
            return 0;
        }
        functions.insert(name.into(), number);
        self.symbols.add(Symbol { start: number, size: 1, name: lossy(name).into() });
        number
    }
}

/// Returns whether the `clone_flags` in this text are decimal. Their low byte is the exit signal,
/// which is usually 0 or SIGCHLD in the right base.
pub fn shows_decimal_clone_flags(text: &[u8]) -> bool {
    const SIGCHLD: u8 = 17;
    let word = text.rsplit(|&byte| byte == b' ').find_map(|it| it.strip_prefix(b"clone_flags="));
    let is_usual = |read: Option<(u64, &[u8])>| matches!(read, Some((flags, &[])) if matches!(flags as u8, 0 | SIGCHLD));
    word.is_some_and(|word| is_usual(decimal(word)) && !is_usual(hexadecimal(word)))
}

pub fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| !byte.is_ascii_whitespace()).count())
}

/// Reads `MAJOR,MINOR`, and encodes it as the kernel's internal `dev_t`.
fn device(text: &[u8]) -> Option<(u64, &[u8])> {
    const MINOR_BITS: u32 = 20;
    let (major, rest) = decimal(text)?;
    let (minor, rest) = decimal(rest.strip_prefix(b",")?)?;
    let fits = major >> (u32::BITS - MINOR_BITS) == 0 && minor >> MINOR_BITS == 0;
    fits.then_some((major << MINOR_BITS | minor, rest))
}
