//! The host's Ed25519 key, which signs proofs and the head of the audit trail.
//!
//! ```text
//! keys/host.pem           the private key; only `read_private` reads it
//! keys/host.pub.pem       its public key
//! keys/retired/ID.pem     earlier public keys, which still verify what they signed
//! ```

mod pem;
mod public;

pub use public::{Keyring, PublicKey, Signature, from_base64};

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use healhost_base::{Context, Error, Result};
use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

pub const KEYS: &str = "keys";
const PRIVATE: &str = "host.pem";
const PUBLIC: &str = "host.pub.pem";
pub const RETIRED: &str = "keys/retired";
/// A file which says that the host has signed events, and how far it had got.
pub const WITNESS: &str = "has-signed";
const LABEL: &str = "PRIVATE KEY";

type Fallible<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// It has no `Debug` and no way to its secret, so that it cannot reach a log.
pub struct Key(Ed25519KeyPair);

impl Key {
    /// The key of the state directory `root`. It never makes one.
    pub fn load(root: &Path) -> Result<Self> {
        let directory = root.join(KEYS);
        let path = directory.join(PRIVATE);
        let load = || -> Fallible<Self> {
            // A rotation replaces two files.
            let turn = File::open(&directory)?;
            turn.lock_shared()?;
            let key = read_private(&directory)?;
            // Any 32 bytes are a key, so only the public half shows damage to them.
            if Keyring::read(&directory.join(PUBLIC))?.0 != [key.public()] {
                return Err(format!("it does not match {PUBLIC}").into());
            }
            Ok(key)
        };
        load().map_err(|why| {
            Error::InvalidInput(format!(
                "cannot use the signing key {}: {why}; restore it from a backup, or replace it \
                 with `healhost proof rotate-key`",
                path.display()
            ))
        })
    }

    /// Makes the key if there is none. Only for a ledger that has no signature yet.
    pub fn load_or_create(root: &Path) -> Result<Self> {
        replace(root, |private| Ok(!private.try_exists()?))?;
        Self::load(root)
    }

    /// Puts a new key in place of the present one, even if that is lost or damaged.
    pub fn rotate(root: &Path) -> Result<Self> {
        replace(root, |_| Ok(true))?;
        Self::load(root)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().to_vec())
    }

    pub fn sign(&self, payload_type: &str, payload: &[u8]) -> Signature {
        Signature {
            keyid: self.public().id(),
            sig: STANDARD.encode(self.0.sign(&public::message(payload_type, payload))),
        }
    }
}

impl Keyring {
    /// The public keys of the state directory `root`: the present one, then the retired ones.
    pub fn of_host(root: &Path) -> Result<Self> {
        let directory = root.join(KEYS);
        let mut ring = Self::read(&directory.join(PUBLIC))?;
        let retired = root.join(RETIRED);
        let list = || -> io::Result<Vec<_>> {
            let entries = retired.read_dir()?;
            entries.map(|entry| Ok(entry?.path())).collect()
        };
        let mut paths = match list() {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listed => listed.map_err(|error| Error::unreadable(&retired, &error))?,
        };
        paths.retain(|path| path.extension().is_some_and(|ending| ending == "pem"));
        paths.sort();
        for path in paths {
            ring.0.extend(Self::read(&path)?.0);
        }
        Ok(ring)
    }

    /// The keys in the file `given`, or else the host's.
    pub fn chosen(given: Option<&Path>, root: &Path) -> Result<Self> {
        match given {
            Some(path) => Self::read(path),
            None => Self::of_host(root).map_err(|why| {
                Error::InvalidInput(format!("{why}; or name a public key with --key"))
            }),
        }
    }
}

/// Whether a path below the state directory is that of a key, or of the witness.
pub fn is_key_file(path: &str) -> bool {
    match path.rsplit_once('/') {
        Some((KEYS, name)) => [PRIVATE, PUBLIC, WITNESS].contains(&name),
        Some((RETIRED, name)) => name.ends_with(".pem") && crate::layout::is_plain_name(name),
        _ => false,
    }
}

fn read_private(directory: &Path) -> Fallible<Key> {
    let blocks = pem::read(&directory.join(PRIVATE), LABEL)?;
    let pair = (blocks.first()).and_then(|der| Ed25519KeyPair::from_pkcs8(der).ok());
    Ok(Key(
        pair.ok_or("it is not an Ed25519 key in PKCS#8 PEM form")?
    ))
}

fn replace(root: &Path, is_due: impl FnOnce(&Path) -> io::Result<bool>) -> Result<()> {
    let directory = root.join(KEYS);
    let replace = || -> Fallible<()> {
        let retired = root.join(RETIRED);
        (DirBuilder::new().recursive(true).mode(0o700)).create(&retired)?;
        File::open(root)?.sync_all()?;
        let turn = File::open(&directory)?;
        turn.lock()?;
        if !is_due(&directory.join(PRIVATE))? {
            return Ok(());
        }
        // If only the public file is damaged, the private one still gives the key to retire.
        let mut old = Vec::from_iter(read_private(&directory).ok().map(|key| key.public()));
        old.extend(Keyring::read(&directory.join(PUBLIC)).unwrap_or_default().0);
        for key in old {
            put(&retired, &format!("{}.pem", key.id()), &key.to_pem(), 0o644)?;
        }
        let key = Key(Ed25519KeyPair::generate()?);
        // Version 1, since OpenSSL 3 cannot read a key that includes its public half.
        let private = pem::encode(LABEL, key.0.to_pkcs8v1()?.as_ref());
        // The private file comes last: a first key that was cut short is made afresh.
        put(&directory, PUBLIC, &key.public().to_pem(), 0o644)?;
        Ok(put(&directory, PRIVATE, &private, 0o600)?)
    };
    replace().context(format_args!(
        "make a signing key in {}",
        directory.display()
    ))
}

/// The file appears whole or not at all, and is private until then.
fn put(directory: &Path, name: &str, text: &str, mode: u32) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(text.as_bytes())?;
    (file.as_file()).set_permissions(Permissions::from_mode(mode))?;
    file.as_file().sync_all()?;
    file.persist(directory.join(name))?;
    File::open(directory)?.sync_all()
}
