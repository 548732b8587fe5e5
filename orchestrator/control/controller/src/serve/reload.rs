//! Replaces the configuration and keys, or says why not.

use super::{Listeners, Serving};
use crate::config_snapshot::ConfigSnapshot;
use crate::control::Reload;
use crate::subprocess::ConfigSource;
use crate::watch::Watcher;
use healhost_base::text::one_line;
use healhost_base::{Error, Result};
use healhost_config::Config;
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot};

/// A new configuration that has passed every check but opening its listeners.
pub type Vetted = (Arc<ConfigSource>, oneshot::Sender<Result<String>>);

impl Serving<'_> {
    /// The old configuration goes on working meanwhile.
    pub(super) async fn next_vetted(
        &self,
        reloads: &mut mpsc::Receiver<Reload>,
        old: &Config,
    ) -> Vetted {
        while let Some(Reload { files, answer }) = reloads.recv().await {
            let vetted = async {
                let new = ConfigSource::Snapshot(ConfigSnapshot::new(files)?);
                let vetted = self.vet(new.config(), old).await;
                vetted.map_err(|why| new.with_file_names(why)).and(Ok(new))
            };
            match vetted.await {
                Ok(new) => return (new.into(), answer),
                Err(why) => self.refuse(why, answer),
            }
        }
        std::future::pending().await
    }

    async fn vet(&self, new: &Config, old: &Config) -> Result<()> {
        if !new.service.has_places_of(&old.service) {
            let why = "of [service], only `drain` can change without a restart of both services";
            return Err(Error::InvalidInput(why.into()));
        }
        Watcher::new(new, self.state, self.progress)?.vet().await
    }

    pub(super) async fn switch_to(&self, (new, answer): Vetted) -> Option<Listeners> {
        let listeners = match self.open_listeners(&new).await {
            Ok(listeners) => listeners,
            Err(why) => {
                self.refuse(new.with_file_names(why), answer);
                return None;
            }
        };
        let old = self.config_source.send_replace(new.clone());
        let mut words = "reloaded the configuration and keys".to_owned();
        if !new
            .config()
            .sandbox
            .has_service_keys_of(&old.config().sandbox)
        {
            words += "; the changes to [sandbox] need `systemctl restart healhost-sandbox`";
        }
        if let ConfigSource::Snapshot(ConfigSnapshot { unread, .. }) = &*new
            && !unread.is_empty()
        {
            let keys = unread.join(", ");
            words += &format!("; but systemd supplies {keys}, which only a restart reads again");
        }
        self.subprocesses.update(|live| {
            (live.loaded_at, live.reload_error) = (jiff::Timestamp::now().as_second(), None);
        });
        tracing::info!("{words}");
        self.record(&words);
        let _ = answer.send(Ok(words));
        Some(listeners)
    }

    fn refuse(&self, why: Error, answer: oneshot::Sender<Result<String>>) {
        let why = one_line(&why.to_string(), 1000);
        let words = format!("kept the old configuration and keys: {why}");
        self.subprocesses
            .update(|live| live.reload_error = Some(why));
        tracing::error!("{words}");
        self.record(&words);
        let _ = answer.send(Err(Error::InvalidInput(words)));
    }

    /// A reload must work on a full disk too, so the journal may be the only record.
    fn record(&self, words: &str) {
        if let Err(why) = self.state.ledger.note_host("reload", words) {
            tracing::error!("{why}");
        }
    }
}
