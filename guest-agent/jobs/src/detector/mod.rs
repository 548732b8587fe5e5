//! The detectors' options, and the files and variables that they share with the host.

mod address;
mod options;

pub use address::Address;
pub use options::{Contract, Detector, ServerOptions, USAGE, Visual};

/// Names the directory for the files that the host fetches.
pub const OUTPUT_VARIABLE: &str = "HEALHOST_DETECTOR_OUTPUT";
/// Holds the absolute paths of the recordings that the gate protects, one on a line.
pub const PROTECTED_VARIABLE: &str = "HEALHOST_RECORDINGS";
/// If set, a detector compares nothing, and leaves a new recording as [`RECORDED`].
pub const RECORD_VARIABLE: &str = "HEALHOST_RECORD";
pub const RECORDED: &str = "recording";
/// The most bytes in a recording or a picture.
pub const MAX_FILE: u64 = 16 << 20;

pub const SCREENSHOT: &str = "screenshot.png";
pub const DIFFERENCE: &str = "difference.png";
/// What a red run leaves for the host.
pub const PICTURES: [&str; 2] = [SCREENSHOT, DIFFERENCE];
