//! Fetches a repository from the forge into its local mirror.

use healhost_base::{Result, Store};
use healhost_config::Repo;
use healhost_forge::{Access, Forge};
use healhost_git::mirror::Mirror;
use healhost_ledger::layout::MIRRORS;
use std::fs::File;

/// The mirror at `revision`, and a lock that keeps `gc` from removing it.
pub(super) async fn fetch(
    forge: &dyn Forge,
    store: &Store,
    repo: &Repo,
    revision: &str,
) -> Result<(Mirror, File)> {
    let source = forge.source(&repo.name, Access::Read).await?;
    let in_use = store.use_cache(MIRRORS)?;
    let mirror = Mirror::fetch(&store.directory(MIRRORS)?, &source, revision).await?;
    Ok((mirror, in_use))
}
