//! The kernel functions that events name. A recording keeps those, and not the whole table.

use rustc_hash::FxHashSet;

use crate::event::Event;
use crate::event::sched::MAX_CALLER_NUMBER;
use crate::ftrace::Schema;
use crate::ftrace::render::{Budget, Template};
use crate::perfetto::proto::{InternedData, Layout, interned_data, layout};

/// Past this many, further addresses stay numbers. A kernel has about 70,000 functions that can be
/// traced, and a trace meets a few thousand.
const MAX_SYMBOLS: usize = 1 << 15;
/// Addresses are remembered only to save looking them up again.
const MAX_ADDRESSES: usize = 1 << 17;
/// Keeps a packet under 300 KB, however long the names are.
const SYMBOLS_IN_PACKET: usize = 512;

#[derive(Default)]
pub struct UsedSymbols {
    /// Indexed by schema. Only a schema whose text names functions has a template.
    templates: Vec<Option<Template>>,
    budget: Budget,
    addresses: FxHashSet<u64>,
    /// The start addresses of the symbols that have been found so far.
    starts: FxHashSet<u64>,
    /// The symbols that `take_new` has not returned yet.
    new: Vec<layout::Symbol>,
}

impl UsedSymbols {
    /// Call this once for each schema, in the order of their indices.
    pub fn add_schema(&mut self, schema: &Schema) {
        let template = self.budget.admits(schema).then(|| Template::compile(schema)).flatten();
        self.templates.push(template.filter(|template| template.names_functions(schema)));
    }

    pub fn note(&mut self, event: Event) {
        let Some(template) = &self.templates[usize::from(event.record.schema)] else { return };
        template.each_function(event.schema, event.payload, |address| {
            if self.addresses.len() == MAX_ADDRESSES {
                self.addresses.clear();
            }
            if self.starts.len() < MAX_SYMBOLS
                && self.addresses.insert(address)
                && let Some(symbol) = event.schema.symbols.find(address)
                && self.starts.insert(symbol.start)
            {
                self.new.push(layout::Symbol {
                    start: Some(symbol.start),
                    size: Some(symbol.size),
                    name: Some(symbol.name.to_string()),
                });
            }
        });
    }

    /// Returns the symbols that were first needed by an event since the last call.
    pub fn take_new(&mut self) -> Vec<Layout> {
        let symbols = std::mem::take(&mut self.new);
        let layout = |symbols: &[_]| Layout { symbols: symbols.to_vec(), ..Layout::default() };
        symbols.chunks(SYMBOLS_IN_PACKET).map(layout).collect()
    }
}

/// The interned symbols among which Perfetto looks up a blocked thread's `caller`. Returns `None`
/// if every symbol is identified by an address.
pub fn interned_for_perfetto(layout: &Layout) -> Option<InternedData> {
    let numbered = layout.symbols.iter().filter(|symbol| symbol.start() < MAX_CALLER_NUMBER);
    let name =
        |it: &layout::Symbol| interned_data::Name { iid: it.start, str: Some(it.name().into()) };
    let kernel_symbols = Vec::from_iter(numbered.map(name));
    (!kernel_symbols.is_empty()).then_some(InternedData { kernel_symbols, ..Default::default() })
}
