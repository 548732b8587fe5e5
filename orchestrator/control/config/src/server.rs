//! The `[server]` table.

use crate::SignalSource;
use healhost_base::secret_file;
use healhost_base::settings::NamedFile;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Whoever sees one signed delivery can try secrets at leisure.
const SHORTEST_SECRET: usize = 16;
pub const NO_SECRET: &str = "server.listen needs server.webhook_secret_file";
pub const WEBHOOK_KEY: &str = "server.webhook_secret_file";
pub const FORGE_WEBHOOK_KEY: &str = "server.webhook_secret_files";
pub const DISPATCH_KEY: &str = "server.dispatch_secret_file";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ServerConfig {
    pub listen: Option<SocketAddr>,
    pub webhook_secret_file: Option<PathBuf>,
    /// By the name of a forge that does not share `webhook_secret_file`.
    pub webhook_secret_files: BTreeMap<String, PathBuf>,
    pub dispatch_secret_file: Option<PathBuf>,
    pub tls_cert_file: Option<PathBuf>,
    pub tls_key_file: Option<PathBuf>,
}

impl ServerConfig {
    /// Reads no file, because only the service is given its credentials.
    pub fn validate(&self) -> Result<(), String> {
        self.validate_for(&[])
    }

    /// A secret or a source without `listen` is no mistake here, since only `serve` listens, and
    /// taking the address out is how the routes are closed for a while. `doctor` warns of it.
    pub fn validate_for(&self, sources: &[SignalSource]) -> Result<(), String> {
        let has_route = self.webhook_secret_file.is_some()
            || !self.webhook_secret_files.is_empty()
            || self.dispatch_secret_file.is_some()
            || sources.iter().any(|source| source.token_file.is_some());
        let is_plain = self.tls_cert_file.is_none();
        match self.listen {
            _ if is_plain != self.tls_key_file.is_none() => {
                Err("set both server.tls_cert_file and server.tls_key_file, or neither".into())
            }
            Some(_) if !has_route => Err(format!(
                "{NO_SECRET}, {DISPATCH_KEY} or a [[source]] with a `token_file`"
            )),
            Some(address) if is_plain && !address.ip().is_loopback() => Err(format!(
                "server.listen {address} is not on loopback, so it needs server.tls_cert_file"
            )),
            _ => Ok(()),
        }
    }

    pub fn relative_to(&mut self, configuration: &Path) {
        secret_file::locate(self.files(), configuration);
    }

    pub fn files(&mut self) -> impl Iterator<Item = NamedFile<'_>> {
        let files = [
            NamedFile::secret(WEBHOOK_KEY, &mut self.webhook_secret_file),
            NamedFile::secret(DISPATCH_KEY, &mut self.dispatch_secret_file),
            NamedFile::public("server.tls_cert_file", &mut self.tls_cert_file),
            NamedFile::secret("server.tls_key_file", &mut self.tls_key_file),
        ];
        let of_forges = self
            .webhook_secret_files
            .values_mut()
            .map(|path| NamedFile {
                key: FORGE_WEBHOOK_KEY,
                path,
                is_secret: true,
            });
        files.into_iter().flatten().chain(of_forges)
    }

    pub fn tls(&self) -> Result<Option<TlsAcceptor>, String> {
        tls("server", &self.tls_cert_file, &self.tls_key_file)
    }
}

/// The TLS that the listener of the configuration's `table` asks for.
pub fn tls(
    table: &str,
    cert_file: &Option<PathBuf>,
    key_file: &Option<PathBuf>,
) -> Result<Option<TlsAcceptor>, String> {
    let (Some(cert_file), Some(key_file)) = (cert_file, key_file) else {
        return Ok(None);
    };
    let chain = CertificateDer::pem_file_iter(cert_file)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|cause| format!("cannot read {table}.tls_cert_file {cert_file:?}: {cause}"))?;
    let name = format!("{table}.tls_key_file");
    // The parser's own error may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(secret_file::read(key_file, &name)?.as_bytes())
        .map_err(|_| format!("{name} {key_file:?} holds no unencrypted PEM key"))?;
    let provider = aws_lc_rs::default_provider().into();
    let config = tokio_rustls::rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|tls| tls.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|cause| format!("cannot use {cert_file:?} with {key_file:?}: {cause}"))?;
    Ok(Some(Arc::new(config).into()))
}

/// A secret that senders prove that they have. The configuration calls its file `key`.
pub fn secret(path: &Path, key: &str) -> Result<String, String> {
    let secret = secret_file::read(path, key)?;
    if secret.len() < SHORTEST_SECRET {
        return Err(format!(
            "{key} {path:?} must hold at least {SHORTEST_SECRET} characters"
        ));
    }
    Ok(secret)
}
