//! The `[telemetry]` table.

use healhost_base::settings::NamedFile;
use healhost_net::Endpoint;
use serde::Deserialize;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct TelemetryConfig {
    /// Where `serve` answers `GET /metrics`.
    pub listen: Option<SocketAddr>,
    /// The operator's word that other hosts may read the metrics.
    pub allow_remote: bool,
    pub otlp_url: Option<String>,
    /// Lines of `Name: value`.
    pub otlp_headers_file: Option<PathBuf>,
    pub otlp_ca_file: Option<PathBuf>,
}

impl TelemetryConfig {
    /// Reads no file, because only the service is given its credentials.
    pub fn validate(&self) -> Result<(), String> {
        let is_remote = |address: &SocketAddr| !address.ip().is_loopback();
        match self.listen.filter(is_remote) {
            Some(address) if !self.allow_remote => Err(format!(
                "telemetry.listen {address} is not on loopback, and the metrics name your \
                 repositories to whoever asks; set telemetry.allow_remote = true to allow that"
            )),
            _ => self.endpoint().map(drop),
        }
    }

    pub fn files(&mut self) -> impl Iterator<Item = NamedFile<'_>> {
        let files = [
            NamedFile::secret("telemetry.otlp_headers_file", &mut self.otlp_headers_file),
            NamedFile::public("telemetry.otlp_ca_file", &mut self.otlp_ca_file),
        ];
        files.into_iter().flatten()
    }

    /// The collector's, if there is one.
    pub fn endpoint(&self) -> Result<Option<Endpoint>, String> {
        let has_headers = self.otlp_headers_file.is_some();
        let Some(url) = &self.otlp_url else {
            return if has_headers || self.otlp_ca_file.is_some() {
                Err("the files of a collector need telemetry.otlp_url".into())
            } else {
                Ok(None)
            };
        };
        let endpoint = Endpoint::parse(url);
        let endpoint = endpoint.map_err(|why| format!("for telemetry.otlp_url, {why}"))?;
        if has_headers && !endpoint.is_tls && !endpoint.is_loopback() {
            return Err("telemetry.otlp_headers_file would be sent unencrypted; use https".into());
        }
        Ok(Some(endpoint))
    }
}
