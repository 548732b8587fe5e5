//! The rules of a heal, free of I/O.
#![forbid(unsafe_code)]

pub mod gate;
