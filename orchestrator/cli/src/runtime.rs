//! Runs async work from code that must otherwise have one thread, such as code that drops privileges.

use healhost_base::{Context, Result};

/// The runtime's threads have ended when this returns.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Runtime::new()
        .context("start")?
        .block_on(work)
}
