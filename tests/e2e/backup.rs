//! Backup, restore and retention.
