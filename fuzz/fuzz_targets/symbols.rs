#![no_main]

tracetop_fuzz::target!(SYMBOLS);
