#![no_main]

tracetop_fuzz::target!(TRACE_DAT);
