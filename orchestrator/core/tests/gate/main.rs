//! The gate, through its public interface.

mod inputs;
mod leftovers;
mod policy;
mod properties;
mod recordings;
mod repo;
mod rules;
mod scripts;
mod test_edits;
