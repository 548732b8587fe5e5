//! Totals over the ledger, for `status` and the metrics.
