//! Proofs and the audit trail.
