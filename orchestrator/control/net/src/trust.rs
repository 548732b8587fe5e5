//! The certificate authorities that outbound connections trust.

use std::path::Path;
use std::sync::Arc;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

#[derive(Clone)]
pub struct Trust {
    pub(crate) tls: Arc<ClientConfig>,
    /// False if no CA is trusted, so that only plain HTTP can work.
    pub(crate) has_roots: bool,
}

impl Trust {
    /// Trusts the CAs in `ca_file`, and the host's own if `uses_tls`. `key` is the configuration's
    /// name for that file, for errors.
    pub fn new(ca_file: Option<&Path>, key: &str, uses_tls: bool) -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        if let Some(path) = ca_file {
            let certificates = CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let certificates =
                certificates.map_err(|cause| format!("cannot read {key} {path:?}: {cause}"))?;
            if roots.add_parsable_certificates(certificates).0 == 0 {
                return Err(format!("{key} {path:?} holds no PEM certificate"));
            }
        }
        if uses_tls {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            if roots.is_empty() {
                return Err(format!(
                    "this host trusts no CA; install ca-certificates or set {key}"
                ));
            }
        }
        let has_roots = !roots.is_empty();
        let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|cause| format!("cannot set up TLS: {cause}"))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self {
            tls: Arc::new(tls),
            has_roots,
        })
    }
}
