//! Seals the labels that the controller leaves with a worker's baselines.
//!
//! A label says which commit and recording a layer has, and which failures are set aside. Other
//! workers' layers are built from it, so its keeper must not be able to change it.

use aws_lc_rs::hmac;

const TAG_CHARS: usize = 64;

/// `content` is what the baseline was looked up by.
pub fn seal(key: &hmac::Key, content: &str, label: &str) -> String {
    hex::encode(hmac::sign(key, format!("{content}\n{label}").as_bytes())) + label
}

/// The label, if it was sealed for that content.
pub fn open<'a>(key: &hmac::Key, content: &str, sealed: &'a str) -> Option<&'a str> {
    let (tag, label) = sealed.split_at_checked(TAG_CHARS)?;
    let message = format!("{content}\n{label}");
    hmac::verify(key, message.as_bytes(), &hex::decode(tag).ok()?).ok()?;
    Some(label)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_opens_only_unchanged_and_for_its_own_baseline() {
        let key = hmac::Key::new(hmac::HMAC_SHA256, b"key");
        let sealed = seal(&key, "a", "label");
        assert_eq!(open(&key, "a", &sealed), Some("label"));
        assert_eq!(open(&key, "b", &sealed), None);
        for forged in [
            &sealed.replace("label", "table"),
            "label",
            "",
            &"é".repeat(64),
        ] {
            assert_eq!(open(&key, "a", forged), None);
        }
    }
}
