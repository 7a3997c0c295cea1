//! A symbol's name as a programmer would write it.

use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, DemangleWrite, Symbol};

use crate::event::MAX_NAME_BYTES;

/// What a linker or a compiler adds to the name of a version, a copy or a part of a function.
const SUFFIXES: [&str; 8] =
    ["@", ".isra.", ".part.", ".constprop.", ".lto_priv.", ".llvm.", ".cold", ".localalias"];

/// A short symbol can expand to gigabytes, so writing fails once the name is long enough.
#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(&text[..text.floor_char_boundary(MAX_NAME_BYTES)]);
        if self.0.len() < MAX_NAME_BYTES { Ok(()) } else { Err(fmt::Error) }
    }
}

/// Demangles Rust and C++, and leaves out hashes, parameters and the compiler's suffixes.
pub fn readable_name(symbol: &str) -> String {
    let ends = SUFFIXES.iter().filter_map(|suffix| symbol.find(suffix)).filter(|&end| end > 0);
    let symbol = &symbol[..ends.min().unwrap_or(symbol.len())];
    let mut name = Bounded::default();
    let is_written = if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        write!(name, "{rust:#}").is_ok()
    } else if symbol.starts_with("_Z")
        && let Ok(cpp) = Symbol::new(symbol)
    {
        write_cpp(&cpp, &mut name)
    } else {
        false
    };
    if is_written || name.0.len() >= MAX_NAME_BYTES { name.0 } else { symbol.into() }
}

fn write_cpp(symbol: &Symbol<&str>, out: &mut impl DemangleWrite) -> bool {
    symbol.structured_demangle(out, &DemangleOptions::new().no_params().no_return_type()).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_their_source() {
        for (symbol, name) in [
            ("_ZN4shop7Catalog12lookup_priceEi", "shop::Catalog::lookup_price"),
            ("_ZN4shop7Catalog12lookup_priceEi.cold", "shop::Catalog::lookup_price"),
            ("_ZN4shop5parse17h0123456789abcdefE.llvm.77", "shop::parse"),
            ("_RNvCs1234_4shop5parse", "shop::parse"),
            ("parse.constprop.0.isra.0", "parse"),
            ("fsync@@GLIBC_2.2.5", "fsync"),
            ("f", "f"),
            ("_Znonsense", "_Znonsense"),
        ] {
            assert_eq!(readable_name(symbol), name);
        }
    }
}
