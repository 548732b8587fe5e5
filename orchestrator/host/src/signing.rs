//! The host's signing key.
