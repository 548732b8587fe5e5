//! `doctor`, and installing what it asks for.
