//! The pointer that git holds in the place of a file that Git LFS tracks.

use std::fmt;

const VERSION: &str = "version https://git-lfs.github.com/spec/v1\n";

/// Names a file's content. It displays as the blob that git holds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pointer {
    oid: String,
    pub size: u64,
}

impl Pointer {
    /// The most bytes in a pointer.
    pub const MAX_LEN: usize = 200;

    /// `oid` must be a SHA-256 in lower-case hex, which makes it safe as a file's name.
    pub fn new(oid: &str, size: u64) -> Option<Self> {
        let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let oid = oid.to_owned();
        (oid.len() == 64 && oid.bytes().all(is_hex)).then_some(Self { oid, size })
    }

    /// Accepts only the canonical form, which is what the clean filter writes.
    pub fn parse(blob: &[u8]) -> Option<Self> {
        let text = str::from_utf8(blob.strip_prefix(VERSION.as_bytes())?).ok()?;
        let (oid, size) = text.strip_prefix("oid sha256:")?.split_once("\nsize ")?;
        let pointer = Self::new(oid, size.strip_suffix('\n')?.parse().ok()?)?;
        (pointer.to_string().as_bytes() == blob).then_some(pointer)
    }

    pub fn oid(&self) -> &str {
        &self.oid
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION}oid sha256:{}\nsize {}\n", self.oid, self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_pointer_has_one_spelling_and_names_no_other_path(
            oid in "[0-9a-f]{64}",
            size: u64,
            place: Index,
            byte in prop::sample::select(b"0+/.A \r\n".to_vec()),
            replaces: bool,
        ) {
            let pointer = Pointer::new(&oid, size).unwrap();
            let mut blob = pointer.to_string().into_bytes();
            prop_assert!(blob.len() <= Pointer::MAX_LEN);
            prop_assert_eq!(Pointer::parse(&blob), Some(pointer));

            let place = place.index(blob.len());
            blob.splice(place..place + usize::from(replaces), [byte]);
            if let Some(other) = Pointer::parse(&blob) {
                prop_assert_eq!(other.to_string().into_bytes(), blob);
                prop_assert!(!other.oid().contains(['/', '.']));
            }
        }
    }
}
