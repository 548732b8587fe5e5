//! A state directory's recordings of CI jobs.

use healhost_base::{Result, Store};
use healhost_gateway::Recordings;
use healhost_ledger::layout::{PROOF, RECORDINGS, outputs};

pub fn open(store: &Store) -> Result<Recordings> {
    Recordings::open(&store.directory(RECORDINGS)?)
}

/// Removes those that no proof names and no heal has used of late.
pub fn sweep(store: &Store) -> Result<()> {
    let has_proof = |heal: &str| store.root().join(outputs(heal)).join(PROOF).exists();
    open(store)?.sweep(&has_proof)
}
