//! What `serve` reports of itself.
