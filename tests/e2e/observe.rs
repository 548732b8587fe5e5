//! Status, metrics, traces and the journal.
