//! The parts that run outside a guest, and trace nothing.

mod adb;
mod arm64;
mod perfetto;
