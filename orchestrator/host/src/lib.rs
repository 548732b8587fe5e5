//! The pipeline, ledger, git mirror and command line.
