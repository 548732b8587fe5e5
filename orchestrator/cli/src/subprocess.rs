//! `healhost subprocess`, which only `serve` and `console` start.

use crate::output::write_json;
use crate::runtime::block_on;
use healhost_base::Result;
use healhost_controller::api::{Api, Controller};
use healhost_controller::subprocess::{Call, Job};
use healhost_controller::watch::{Warming, Watcher};
use healhost_ledger::StateDir;
use healhost_pipeline::progress::Progress;

/// Publishes what is approved for `repo`, and makes at most one heal. Exits 0 if it made one.
pub fn heal(repo: &str, progress: &Progress) -> Result<u8> {
    let job = Job::<()>::read()?;
    let config = job.config()?;
    block_on(async {
        let state = StateDir::open(&job.root)?;
        let watcher = Watcher::new(&config, &state, progress)?;
        let work = watcher.work(watcher.watched_named(repo)?, 1);
        Ok((watcher.guard(work).await? == 0).into())
    })
}

/// Makes one baseline ahead. Exits 0 if it is then in the cache.
pub fn warm(progress: &Progress) -> Result<u8> {
    let job = Job::<Warming>::read()?;
    let config = job.config()?;
    block_on(async {
        let state = StateDir::open(&job.root)?;
        let watcher = Watcher::new(&config, &state, progress)?;
        Ok((!watcher.guard(watcher.warm(&job.input)).await?).into())
    })
}

/// Answers one call from the control socket or the console, and prints the result.
pub fn answer(progress: &Progress) -> Result<u8> {
    let job = Job::<Call>::read()?;
    let result = job.config().and_then(|config| {
        let controller = Controller {
            config: &config,
            root: &job.root,
            caller: &job.input.caller,
            progress,
        };
        block_on(controller.call(job.input.request))
    });
    write_json(&result).and(Ok(0))
}
