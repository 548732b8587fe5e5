//! The fleet's certificate authority, which the controller keeps in its state directory.

use crate::credentials::Credentials;
use aws_lc_rs::hmac;
use healhost_base::{Context, Error, Result};
use healhost_domain::fleet::Enrolment;
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// The subdirectory of a state directory.
pub const DIRECTORY: &str = "fleet";
const FILE: &str = "authority.json";

/// The names in certificates. The broker's is fixed, so that it can move to another address.
pub const BROKER: &str = "broker.healhost";
pub const CONTROLLER: &str = "controller.healhost";
/// May have the broker reload its configuration, and read its settings.
pub const SYSTEM: &str = "system.healhost";

#[derive(Serialize, Deserialize)]
pub struct Authority {
    /// `HOST:PORT`.
    pub broker: String,
    pub certificate: String,
    key: String,
}

/// Whether the state directory `root` is a controller's. Its heals then run only on workers.
pub fn is_set_up(root: &Path) -> bool {
    Authority::path(root).exists()
}

/// The user as which a worker connects.
pub fn worker_user(name: &str, enrolment: &Enrolment) -> String {
    format!("{name}.{}.worker.healhost", enrolment.serial)
}

/// The user as which the controller connects to that worker's account.
pub fn controller_user(name: &str, enrolment: &Enrolment) -> String {
    format!("{name}.{}.{CONTROLLER}", enrolment.serial)
}

impl Authority {
    pub fn path(root: &Path) -> PathBuf {
        root.join(DIRECTORY).join(FILE)
    }

    pub fn create(broker: String) -> Result<Self> {
        let make = || {
            let key = KeyPair::generate()?;
            Ok::<_, rcgen::Error>(Self {
                broker,
                certificate: own_params().self_signed(&key)?.pem(),
                key: key.serialize_pem(),
            })
        };
        make().context("make the fleet's certificate authority")
    }

    pub fn open(root: &Path) -> Result<Self> {
        let path = Self::path(root);
        let json = std::fs::read(&path).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::NotFound => {
                Error::InvalidInput("there is no fleet; run `healhost fleet init`".into())
            }
            _ => Error::unreadable(&path, &cause),
        })?;
        let authority = serde_json::from_slice(&json).map_err(|_| "it is damaged");
        authority.context(format_args!("read {}", path.display()))
    }

    /// A new key, and its certificate for `user`. It does not expire: the broker's list of users
    /// decides who may connect.
    pub fn issue(&self, user: &str) -> Result<Credentials> {
        let make = || {
            let mut params = CertificateParams::new([user.to_owned()])?;
            params
                .distinguished_name
                .push(DnType::CommonName, "healhost fleet");
            params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
            params.extended_key_usages = vec![if user == BROKER {
                ServerAuth
            } else {
                ClientAuth
            }];
            let issuer = Issuer::new(own_params(), KeyPair::from_pem(&self.key)?);
            let key = KeyPair::generate()?;
            Ok::<_, rcgen::Error>(Credentials {
                name: user.to_owned(),
                broker: self.broker.clone(),
                authority: self.certificate.clone(),
                certificate: params.signed_by(&key, &issuer)?.pem(),
                key: key.serialize_pem(),
            })
        };
        make().context(format_args!("make a certificate for {user}"))
    }

    /// The key with which the controller recognises what it has left in a worker's cache.
    pub fn seal_key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.key.as_bytes())
    }
}

fn own_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "healhost fleet CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}
