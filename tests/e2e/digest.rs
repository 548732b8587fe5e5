//! `healhost digest`.
