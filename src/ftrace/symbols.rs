//! The kernel's functions by address.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::BuildHasher;
use std::io::BufRead;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use rustc_hash::FxBuildHasher;

/// A large kernel with its modules has about 400,000.
const MAX_SYMBOLS: usize = 1 << 20;
/// The kernel's `KSYM_NAME_LEN`.
const MAX_NAME_BYTES: usize = 512;
/// kallsyms gives no sizes. An address this far past a symbol is in code that it does not list.
const MAX_FUNCTION_BYTES: u64 = 1 << 20;
/// Each module starts on a page of its own, and no kernel has smaller pages than this.
const SMALLEST_PAGE: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub start: u64,
    pub size: u32,
    pub name: Arc<str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    All,
    Functions,
}

/// What a kallsyms file lists.
#[derive(Default)]
pub struct SymbolTable {
    /// By start.
    entries: Vec<Entry>,
    /// One line for each symbol: its name, and then a tab and its module if it has one. A kernel
    /// has so many symbols that they are kept in one string.
    names: String,
}

struct Entry {
    start: u64,
    name_at: u32,
    size: u32,
}

/// A symbol whose size is not known yet.
#[derive(Clone, Copy)]
struct Listed {
    start: u64,
    name_at: u32,
    /// A hash of its module's name.
    module: u32,
}

impl Listed {
    fn size_before(self, next: Self) -> u32 {
        // Past the page of a module's last symbol, there may be a module that is not listed.
        let rest_of_page = SMALLEST_PAGE - self.start % SMALLEST_PAGE;
        let most = if next.module == self.module { MAX_FUNCTION_BYTES } else { rest_of_page };
        most.min(next.start - self.start) as u32
    }
}

/// The `name_at` of a symbol that only shows where the one before it ends.
const UNWANTED: u32 = u32::MAX;

pub struct Symbols {
    find_listed: Box<dyn Fn(u64) -> Option<Symbol> + Send + Sync>,
    /// By start.
    added: RwLock<BTreeMap<u64, Symbol>>,
    /// Whether these are the symbols of the running kernel, which is slow to list them.
    pub is_live: bool,
}

impl Symbols {
    /// `read` gives the text of a kallsyms file, and is called when a name is first needed.
    pub fn from_kallsyms(read: impl FnOnce() -> Vec<u8> + Send + 'static) -> Self {
        let table = LazyLock::new(move || SymbolTable::parse(&read()[..], Wanted::All));
        Self { is_live: false, ..Self::live(move |address| table.find(address, |_| true)) }
    }

    /// `find` asks the running kernel.
    pub fn live(find: impl Fn(u64) -> Option<Symbol> + Send + Sync + 'static) -> Self {
        Self { find_listed: Box::new(find), added: RwLock::default(), is_live: true }
    }

    /// The symbol that holds this address.
    pub fn find(&self, address: u64) -> Option<Symbol> {
        let added = self.added.read().unwrap_or_else(PoisonError::into_inner);
        match added.range(..=address).next_back() {
            Some((_, symbol)) => {
                (address - symbol.start < symbol.size.into()).then(|| symbol.clone())
            }
            None => (self.find_listed)(address),
        }
    }

    /// Adds one symbol, for a source that announces each symbol when it is first used.
    pub fn add(&self, symbol: Symbol) {
        let mut added = self.added.write().unwrap_or_else(PoisonError::into_inner);
        if added.len() < MAX_SYMBOLS && symbol.name.len() <= MAX_NAME_BYTES {
            added.insert(symbol.start, symbol);
        }
    }
}

impl Default for Symbols {
    fn default() -> Self {
        Self::from_kallsyms(Vec::new)
    }
}

impl fmt::Debug for Symbols {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Symbols").finish_non_exhaustive()
    }
}

impl SymbolTable {
    pub fn parse(mut text: impl BufRead, wanted: Wanted) -> Self {
        let (mut listed, mut names, mut bytes) = (Vec::new(), String::new(), Vec::new());
        while listed.len() < MAX_SYMBOLS && matches!(text.read_until(b'\n', &mut bytes), Ok(1..)) {
            if let Some(line) = str::from_utf8(&bytes).ok().and_then(Line::parse) {
                let mut name_at = UNWANTED;
                if wanted == Wanted::All || line.is_function() {
                    name_at = names.len() as u32;
                    names.push_str(line.name);
                    names.extend(line.module.into_iter().flat_map(|module| ["\t", module]));
                    names.push('\n');
                }
                let module = FxBuildHasher.hash_one(line.module) as u32;
                listed.push(Listed { start: line.start, name_at, module });
            }
            bytes.clear();
        }
        // Of several names for one address, the kernel prints the first.
        listed.sort_unstable_by_key(|it| (it.start, it.name_at));
        listed.dedup_by_key(|it| it.start);
        // Going backwards gives each symbol the one after it, and lets the list's memory be used again.
        listed.reverse();
        let mut next = None;
        let with_size = |it: Listed| Entry {
            start: it.start,
            name_at: it.name_at,
            size: next.replace(it).map_or(1, |next| it.size_before(next)),
        };
        let mut entries = Vec::from_iter(listed.into_iter().map(with_size));
        entries.retain(|entry| entry.name_at != UNWANTED);
        entries.reverse();
        entries.shrink_to_fit();
        Self { entries, names }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn starts_after(&self, address: u64) -> bool {
        self.entries.first().is_none_or(|first| address < first.start)
    }

    /// The symbol that holds this address, unless it is of a module that `is_loaded` rejects.
    pub fn find(&self, address: u64, is_loaded: impl Fn(&str) -> bool) -> Option<Symbol> {
        let next = self.entries.partition_point(|entry| entry.start <= address);
        let &Entry { start, name_at, size } = &self.entries[next.checked_sub(1)?];
        let mut words = self.names[name_at as usize..].lines().next()?.split('\t');
        let name = words.next()?;
        let is_it = address - start < size.into() && words.next().is_none_or(is_loaded);
        is_it.then(|| Symbol { start, size, name: name.into() })
    }
}

struct Line<'a> {
    start: u64,
    kind: &'a str,
    name: &'a str,
    module: Option<&'a str>,
}

impl<'a> Line<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let start = u64::from_str_radix(words.next()?, 16).ok()?;
        let (kind, name) = (words.next()?, words.next()?);
        let module = words.next().map(|word| word.trim_matches(['[', ']']));
        // A reader who may not see addresses is given zeros.
        let is_hidden = start == 0;
        // Absolute symbols are no addresses, and ARM marks its instruction sets with `$` names.
        let is_place = !kind.eq_ignore_ascii_case("a") && !name.starts_with('$');
        let is_wanted =
            !is_hidden && is_place && name.len() + module.map_or(0, str::len) <= MAX_NAME_BYTES;
        is_wanted.then_some(Self { start, kind, name, module })
    }

    /// x86 names the padding before each function too.
    fn is_function(&self) -> bool {
        matches!(self.kind, "t" | "T" | "w" | "W") && !self.name.starts_with("__pfx_")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &'static str, address: u64) -> Option<String> {
        Some(Symbols::from_kallsyms(|| text.into()).find(address)?.name.to_string())
    }

    #[test]
    fn a_symbol_reaches_to_the_next() {
        let text = "30 t c\t[module]\r\n10 T a\n10 t alias\n18 t $x\n19 A absolute\n20 t b";
        let found = [0xf, 0x10, 0x1f, 0x20, 0x30, 0x31].map(|at| name(text, at));
        let wanted = [None, Some("a"), Some("a"), Some("b"), Some("c"), None];
        assert_eq!(found.each_ref().map(Option::as_deref), wanted);
    }

    #[test]
    fn a_function_ends_where_any_symbol_starts() {
        let text = "10 T a\n18 t __pfx_b\n20 t b\n30 d data\n40 T c";
        let listed = SymbolTable::parse(text.as_bytes(), Wanted::Functions);
        let found = [0x17, 0x18, 0x2f, 0x30]
            .map(|at| listed.find(at, |_| true).map(|it| (it.start, it.size)));
        assert_eq!(found, [Some((0x10, 8)), None, Some((0x20, 0x10)), None]);
    }

    #[test]
    fn a_module_does_not_reach_over_the_room_for_another() {
        let text = "1f00 t long\t[a]\n2100 t last\t[a]\n8000 t first\t[b]\n8100 t end\t[b]";
        let found = [0x20ff, 0x2fff, 0x3000, 0x8000].map(|at| name(text, at));
        let wanted = [Some("long"), Some("last"), None, Some("first")];
        assert_eq!(found.each_ref().map(Option::as_deref), wanted);
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        assert_eq!([0, 1].map(|at| name("00000000 T a\n00000000 T b", at)), [None, None]);
    }

    #[test]
    fn nothing_is_read_until_a_name_is_needed() {
        let (sender, reads) = std::sync::mpsc::channel();
        let symbols = Symbols::from_kallsyms(move || sender.send(()).map(|()| vec![]).unwrap());
        assert!(reads.try_recv().is_err());
        symbols.find(1);
        assert!(reads.try_recv().is_ok());
    }
}
