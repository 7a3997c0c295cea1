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
    /// By schema, for those whose text names functions.
    templates: Vec<Option<Template>>,
    budget: Budget,
    addresses: FxHashSet<u64>,
    /// Of the symbols that have been handed out.
    starts: FxHashSet<u64>,
    /// Those that have yet to be taken.
    new: Vec<layout::Symbol>,
}

impl UsedSymbols {
    /// Each in its turn.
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

    /// The symbols that the events since the last call were the first to need.
    pub fn take_new(&mut self) -> Vec<Layout> {
        let symbols = std::mem::take(&mut self.new);
        let layout = |symbols: &[_]| Layout { symbols: symbols.to_vec(), ..Layout::default() };
        symbols.chunks(SYMBOLS_IN_PACKET).map(layout).collect()
    }
}

/// Perfetto looks a blocked thread's `caller` up among these. `None` if all are addresses.
pub fn interned_for_perfetto(layout: &Layout) -> Option<InternedData> {
    let numbered = layout.symbols.iter().filter(|symbol| symbol.start() < MAX_CALLER_NUMBER);
    let name =
        |it: &layout::Symbol| interned_data::Name { iid: it.start, str: Some(it.name().into()) };
    let kernel_symbols = Vec::from_iter(numbered.map(name));
    (!kernel_symbols.is_empty()).then_some(InternedData { kernel_symbols, ..Default::default() })
}
