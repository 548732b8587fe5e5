//! The gate, through its public interface.

mod embedded;
mod hunks;
mod inputs;
mod layers;
mod leftovers;
mod minimise;
mod policy;
mod properties;
mod recordings;
mod repo;
mod rules;
mod scripts;
mod secrets;
mod suppressions;
mod test_changes;
mod test_edits;
