//! Public keys, and the signatures that they check.

use super::pem;
use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use healhost_base::{Error, Result, sha256};
use serde::{Deserialize, Serialize};
use std::path::Path;

const LABEL: &str = "PUBLIC KEY";
/// What comes before an Ed25519 key in a SubjectPublicKeyInfo (RFC 8410).
const SPKI_PREFIX: [u8; 12] = [0x30, 42, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 3, 33, 0];

#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey(pub(super) Vec<u8>);

/// As in a DSSE envelope.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Signature {
    #[serde(default)]
    pub keyid: String,
    pub sig: String,
}

impl PublicKey {
    /// The id that TUF and in-toto tools derive from the same key.
    pub fn id(&self) -> String {
        let key = hex::encode(&self.0);
        let description =
            format!(r#"{{"keytype":"ed25519","keyval":{{"public":"{key}"}},"scheme":"ed25519"}}"#);
        sha256(description.as_bytes())
    }

    pub fn to_pem(&self) -> String {
        pem::encode(LABEL, &[&SPKI_PREFIX[..], &self.0].concat())
    }
}

/// The keys whose signatures count.
#[derive(Debug, Default, Clone)]
pub struct Keyring(pub(super) Vec<PublicKey>);

impl Keyring {
    /// Reads a file of one or more public keys.
    pub fn read(path: &Path) -> Result<Self> {
        let blocks = pem::read(path, LABEL).map_err(|error| Error::unreadable(path, &error))?;
        let key = |der: Vec<u8>| {
            let key = der.strip_prefix(&SPKI_PREFIX)?;
            (key.len() == 32).then(|| PublicKey(key.to_vec()))
        };
        let keys: Option<Vec<_>> = blocks.into_iter().map(key).collect();
        keys.filter(|keys| !keys.is_empty())
            .map(Self)
            .ok_or_else(|| {
                let path = path.display();
                Error::InvalidInput(format!("{path} is not an Ed25519 public key in PEM form"))
            })
    }

    pub fn keys(&self) -> &[PublicKey] {
        &self.0
    }

    /// The key that signed `payload`, or what is wrong with the signature.
    pub fn check(
        &self,
        payload_type: &str,
        payload: &[u8],
        signature: &Signature,
    ) -> std::result::Result<&PublicKey, String> {
        let Signature { keyid, sig } = signature;
        let is_named = |key: &&PublicKey| keyid.is_empty() || key.id() == *keyid;
        let mut named = self.0.iter().filter(is_named).peekable();
        if named.peek().is_none() {
            return Err(format!("its key, {keyid:.64}, is not a trusted one"));
        }
        let message = message(payload_type, payload);
        let sig = from_base64(sig).unwrap_or_default();
        named
            .find(|key| (UnparsedPublicKey::new(&ED25519, &key.0).verify(&message, &sig)).is_ok())
            .ok_or_else(|| "its signature does not match".to_owned())
    }

    /// As [`Keyring::check`], but the signature must be spelled as healhost spells it.
    pub fn check_exactly(
        &self,
        payload_type: &str,
        payload: &[u8],
        signature: &Signature,
    ) -> std::result::Result<(), String> {
        if signature.keyid.is_empty() || STANDARD.decode(&signature.sig).is_err() {
            return Err("its signature is malformed".to_owned());
        }
        self.check(payload_type, payload, signature).map(drop)
    }
}

/// DSSE's pre-authentication encoding. It binds the type, so that a signature on one kind of
/// thing never passes for another.
pub(super) fn message(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let type_length = payload_type.len();
    let length = payload.len();
    let prefix = format!("DSSEv1 {type_length} {payload_type} {length} ");
    [prefix.as_bytes(), payload].concat()
}

/// DSSE allows both alphabets.
pub fn from_base64(text: &str) -> Option<Vec<u8>> {
    (STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text))).ok()
}
