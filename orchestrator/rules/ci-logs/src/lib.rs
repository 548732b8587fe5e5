//! Reads what CI printed: a short digest of a long log, and the results of the tests in it.
//!
//! Nothing here opens a file or a socket, or reads the clock.
#![forbid(unsafe_code)]

pub mod digest;
pub mod excerpt;
pub mod results;
