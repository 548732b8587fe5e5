//! Reads the two tables of the configuration file that the sandbox service uses.

use healhost_base::toml_file::parse_toml;
use healhost_base::{Error, Result};
use healhost_sandbox_wire::settings::{
    DEFAULT_PATH, SandboxSettings, ServiceSettings, salvage_table,
};
use serde::Deserialize;
use std::path::Path;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub sandbox: SandboxSettings,
    pub service: ServiceSettings,
}

impl Config {
    /// Reads `path`. Without one, it reads the default file if that exists.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let default = Some(Path::new(DEFAULT_PATH)).filter(|path| path.exists());
        let Some(path) = path.or(default) else {
            return Ok(Self::default());
        };
        let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
        text.and_then(|text| Self::parse(&text)).map_err(|why| {
            Error::InvalidInput(format!("cannot use the configuration {path:?}: {why}"))
        })
    }

    /// A mistake in another table must not stop this service, which systemd may restart long after
    /// an edit that the main service refused.
    fn parse(text: &str) -> std::result::Result<Self, String> {
        let config: Self = parse_toml(text).or_else(|why| {
            let tables = salvage_table(text, "sandbox").zip(salvage_table(text, "service"));
            let Some((sandbox, service)) = tables else {
                return Err(why);
            };
            tracing::warn!("notice: going on with [sandbox] and [service] alone: {why}");
            Ok(Self { sandbox, service })
        })?;
        config.sandbox.validate()?;
        config.service.validate()?;
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mistake_in_its_own_tables_stops_the_service() {
        for other in ["[limits]\ntimeuot = 1", "[forge]\nkind = "] {
            let parse = |own| Config::parse(&format!("{own}\n{other}"));
            assert_eq!(parse("[sandbox]\nvcpus = 3").unwrap().sandbox.vcpus, 3);
            for own in [
                "[sandbox]\nvcpu = 3",
                "[sandbox]\nfirst_uid = 0",
                "[service]\nsandbox_dir = 'relative'",
            ] {
                assert!(parse(own).is_err(), "{own}");
            }
        }
    }
}
