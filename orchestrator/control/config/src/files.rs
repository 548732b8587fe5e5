//! The files that the configuration names.

use super::{Config, Repo};
use healhost_base::settings::NamedFile;
use std::path::Path;

impl Config {
    /// Every file, in an order that depends on the configuration's text alone.
    pub fn files(&mut self) -> Vec<NamedFile<'_>> {
        let own = [
            NamedFile::public("agent.prompt_file", &mut self.agent.prompt_file),
            NamedFile::secret("model.key_file", &mut self.model.key_file),
            NamedFile::public("model.ca_file", &mut self.model.ca_file),
            NamedFile::secret(
                "publish.signing_key_file",
                &mut self.publish.signing_key_file,
            ),
        ];
        (own.into_iter().flatten())
            .chain(self.repos.iter_mut().flat_map(Repo::files))
            .chain(self.gateway.named_files())
            .chain(self.forges.values_mut().flat_map(|forge| forge.files()))
            .chain(self.server.files())
            .chain(self.console.files())
            .chain(self.notify.files())
            .chain(self.telemetry.files())
            .chain(self.sources.iter_mut().flat_map(|source| source.files()))
            .chain(self.context.files())
            .chain(self.second_opinion.iter_mut().flat_map(|it| it.files()))
            .collect()
    }

    /// A file that the configuration names must not depend on where healhost is started.
    pub(super) fn relative_to(mut self, configuration: &Path) -> Self {
        healhost_base::secret_file::locate(self.files(), configuration);
        self.with_secrets_listed()
    }

    pub fn with_secrets_listed(mut self) -> Self {
        let secrets = self.files().into_iter().filter(|file| file.is_secret);
        self.secrets = secrets.map(|file| (file.key, file.path.clone())).collect();
        self
    }
}
