//! The `[second_opinion]` table.

use healhost_base::settings::NamedFile;
use healhost_model_proxy::{ModelConfig, ModelRole};
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct ReviewerConfig(ModelConfig);

impl ReviewerConfig {
    pub fn model(&self) -> &ModelConfig {
        &self.0
    }

    pub fn validate(&self) -> std::result::Result<(), String> {
        if self.0.name.is_none() {
            return Err("second_opinion needs the `name` of a model".into());
        } else if self.0.api.is_none() && self.0.url.is_none() {
            // A guess could send the code to a provider that nobody named.
            return Err("second_opinion needs `api` or `url`, to say whose model it is".into());
        }
        self.0.validate_for(ModelRole::Reviewer)
    }

    pub fn files(&mut self) -> impl Iterator<Item = NamedFile<'_>> {
        let key = NamedFile::secret("second_opinion.key_file", &mut self.0.key_file);
        let ca = NamedFile::public("second_opinion.ca_file", &mut self.0.ca_file);
        key.into_iter().chain(ca)
    }
}
