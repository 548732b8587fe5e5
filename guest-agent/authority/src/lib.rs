//! The CA of one VM, with which the gateway and a recording's server answer as any host.
//!
//! Its key is made here, is never written, and ends with its server.
#![forbid(unsafe_code)]

use healhost_base::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, date_time_ymd,
};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

/// The variables through which common clients take a file of trusted certificates.
pub const CA_FILE_VARIABLES: [&str; 8] = [
    // OpenSSL, Go and uv.
    "SSL_CERT_FILE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    // A `cafile` in any .npmrc would replace Node's CAs.
    "npm_config_cafile",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
];
const DAY: Duration = Duration::from_secs(24 * 3600);

type Failure = Box<dyn std::error::Error>;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Result<Self> {
        let make = || -> std::result::Result<_, Failure> {
            let mut params = params("healhost package gateway CA", Vec::new())?;
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
            Ok(CertifiedIssuer::self_signed(params, KeyPair::generate()?)?)
        };
        make().map(Self).context("make the package gateway's CA")
    }

    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    /// The certificate as a JKS file, which is what every JVM can take as a trust store.
    pub fn java_store(&self) -> Vec<u8> {
        let certificate = self.0.der();
        let length = u32::try_from(certificate.len()).unwrap_or_default();
        let parts: [&[u8]; 6] = [
            // The magic number, version 2, one entry, and that it is a trusted certificate.
            b"\xfe\xed\xfe\xed\0\0\0\x02\0\0\0\x01\0\0\0\x02",
            // Its alias and date.
            b"\0\x08healhost\0\0\0\0\0\0\0\0",
            b"\0\x05X.509",
            &length.to_be_bytes(),
            certificate,
            // A checksum, which is read only by a program that was given a password.
            &[0; 20],
        ];
        parts.concat()
    }

    /// Answers as `host`. A new P-256 key costs less than the handshake, so none is cached.
    pub fn server(&self, host: &str) -> Result<Arc<ServerConfig>> {
        let make = || -> std::result::Result<_, Failure> {
            let mut params = params("healhost package gateway", vec![host.to_owned()])?;
            // OpenSSL's strict mode, which Python 3.13 turns on, needs the key identifiers.
            params.is_ca = IsCa::ExplicitNoCa;
            params.use_authority_key_identifier_extension = true;
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            let key = KeyPair::generate()?;
            let chain = vec![params.signed_by(&key, &self.0)?.der().clone()];
            let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
            Ok(Arc::new(config))
        };
        make().context(format_args!("make a certificate for {host}"))
    }
}

fn params(subject: &str, hosts: Vec<String>) -> std::result::Result<CertificateParams, Failure> {
    let now = date_time_ymd(1970, 1, 1) + SystemTime::UNIX_EPOCH.elapsed()?;
    let mut params = CertificateParams::new(hosts)?;
    params.distinguished_name.push(DnType::CommonName, subject);
    // A guest's clock may lag, and each setup command may take a week.
    (params.not_before, params.not_after) = (now - DAY, now + 90 * DAY);
    Ok(params)
}
