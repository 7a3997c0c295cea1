#![no_main]

tracetop_fuzz::target!(FORMAT_FILE);
