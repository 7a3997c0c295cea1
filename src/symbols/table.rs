//! The functions of one ELF symbol table, by address.

use std::ffi::CStr;

use object::LittleEndian as LE;
use object::elf::{STT_FUNC, STT_GNU_IFUNC, Sym64};
use object::read::elf::Sym;

use super::demangle::readable_name;

/// No compiler gives a longer symbol, and a longer one would be slow to demangle.
const MAX_SYMBOL_BYTES: usize = 16 << 10;

struct Function {
    start: u64,
    size: u32,
    /// Where its name starts among the strings.
    name: u32,
}

pub struct SymbolTable {
    /// In the order of their starts. A function that has several names has an entry for each.
    functions: Vec<Function>,
    strings: Box<[u8]>,
}

impl SymbolTable {
    pub fn new(symbols: &[Sym64<LE>], strings: &[u8]) -> Self {
        let is_function = |it: &&Sym64<LE>| {
            [STT_FUNC, STT_GNU_IFUNC].contains(&it.st_type()) && !it.is_undefined(LE)
        };
        let function = |it: &Sym64<LE>| Function {
            start: it.st_value(LE),
            size: it.st_size(LE).try_into().unwrap_or(0),
            name: it.st_name(LE),
        };
        let mut functions = Vec::from_iter(symbols.iter().filter(is_function).map(function));
        functions.sort_unstable_by_key(|function| function.start);
        Self { functions, strings: strings.into() }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.functions[..]) + self.strings.len()
    }

    /// Returns the start and the name of the function that an address lies in. A symbol that only comes
    /// before the address is no answer. `known_start` is the function's start by the unwind tables, which
    /// lets a symbol with no size match.
    pub fn find(&self, address: u64, known_start: Option<u64>) -> Option<(u64, String)> {
        let nearest = self.functions[..self.count_up_to(address)].last()?.start;
        let covers = |it: &Function| address - it.start < u64::from(it.size);
        let by_size = self.best_name(nearest, covers).map(|name| (nearest, name));
        by_size.or_else(|| Some((known_start?, self.best_name(known_start?, |_| true)?)))
    }

    fn count_up_to(&self, address: u64) -> usize {
        self.functions.partition_point(|function| function.start <= address)
    }

    /// Of a function's names, the public one has the fewest underscores at its start, and is the shortest.
    fn best_name(&self, start: u64, is_wanted: impl Fn(&Function) -> bool) -> Option<String> {
        const MOST_ALIASES: usize = 16;
        let earlier = self.functions[..self.count_up_to(start)].iter().rev().take(MOST_ALIASES);
        let aliases = earlier.take_while(|it| it.start == start).filter(|it| is_wanted(it));
        let names = aliases.filter_map(|function| {
            let rest = self.strings.get(function.name as usize..)?;
            let symbol = CStr::from_bytes_until_nul(&rest[..rest.len().min(MAX_SYMBOL_BYTES)]);
            Some(readable_name(&symbol.ok()?.to_string_lossy())).filter(|name| !name.is_empty())
        });
        names.min_by_key(|name| (name.find(|it| it != '_'), name.len(), name.clone()))
    }
}
