//! A restored ledger meets a forge that has moved on.
