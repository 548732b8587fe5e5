//! Runs each collector when its turn has come.

use super::Watcher;
use crate::collector::collect;
use crate::inbox::Filed;
use healhost_base::{Error, Result};
use healhost_config::SignalSource;

impl<'a> Watcher<'a> {
    pub(super) fn collectors(&self) -> impl Iterator<Item = &'a SignalSource> {
        (self.config.sources.iter()).filter(|source| source.command.is_some())
    }

    /// Returns whether it brought a failure that was not known.
    pub(super) async fn collect_if_due(&self, source: &SignalSource) -> Result<bool> {
        let inbox = self.inbox()?;
        let now = || jiff::Timestamp::now().as_second();
        if !inbox.take_turn(&source.name, source.every, now())? {
            return Ok(false);
        }
        let collected = collect(source).await;
        inbox.note_collected(&source.name, collected.as_ref().err().map(|why| &**why))?;
        let signals = collected.map_err(Error::Internal)?;
        let filed = inbox.together(|| self.file_signals(inbox, source, signals, now()))?;
        Ok(filed.iter().any(|(_, filed)| *filed == Filed::New))
    }
}
