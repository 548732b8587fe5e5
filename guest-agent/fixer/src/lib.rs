//! The built-in fixers, which run inside the fix VM.
