#![no_main]

tracetop_fuzz::target!(TRACK_EVENTS);
