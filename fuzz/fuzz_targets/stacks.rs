#![no_main]

tracetop_fuzz::target!(STACKS);
