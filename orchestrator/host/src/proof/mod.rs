//! Signed proofs.
