//! Connects to the broker, with mutual TLS.

use crate::authority::BROKER;
use crate::credentials::Credentials;
use async_nats::{Client, ConnectErrorKind, ConnectOptions};
use healhost_base::{Error, Result};
use std::time::Duration;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

/// A dead connection is noticed after three of these.
const PING_INTERVAL: Duration = Duration::from_secs(20);
const RECONNECT_DELAY: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn options(credentials: &Credentials) -> Result<ConnectOptions> {
    let tls = tls(credentials).map_err(|why| {
        Error::InvalidInput(format!(
            "cannot use the certificate of {}: {why}",
            credentials.name
        ))
    })?;
    Ok(ConnectOptions::new()
        .name(&credentials.name)
        .tls_client_config(tls)
        .tls_server_name(BROKER)
        .tls_first()
        .ignore_discovered_servers()
        .connection_timeout(CONNECT_TIMEOUT)
        .ping_interval(PING_INTERVAL)
        .reconnect_delay_callback(|attempts| RECONNECT_DELAY * u32::from(attempts > 1)))
}

/// Fails if the broker cannot be reached now. After that, the client reconnects by itself.
pub async fn connect(credentials: &Credentials) -> Result<Client> {
    connect_with(options(credentials)?, credentials).await
}

pub async fn connect_with(options: ConnectOptions, credentials: &Credentials) -> Result<Client> {
    let address = &credentials.broker;
    (options.connect(address).await).map_err(|cause| match cause.kind() {
        ConnectErrorKind::AuthorizationViolation => Error::Forbidden(format!(
            "the broker at {address} does not know {}",
            credentials.name
        )),
        _ => Error::Internal(format!("cannot reach the broker at {address}: {cause}")),
    })
}

fn tls(credentials: &Credentials) -> std::result::Result<ClientConfig, Box<dyn std::error::Error>> {
    let certificate = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes());
    let mut roots = RootCertStore::empty();
    roots.add(certificate(&credentials.authority)?)?;
    let key = PrivateKeyDer::from_pem_slice(credentials.key.as_bytes())?;
    Ok(
        ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![certificate(&credentials.certificate)?], key)?,
    )
}
