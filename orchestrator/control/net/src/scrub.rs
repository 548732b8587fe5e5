//! Removes the host's secrets from the responses of a model's provider or a queried service.

use memchr::memmem::Finder;
use serde_json::Value;

const MASK: &str = "[redacted]";
/// Anything shorter is a placeholder such as `none`, and masking it would corrupt code.
const MIN_SECRET_LEN: usize = 8;
/// Pieces catch a key that is echoed cut short. They are long and do not slide along the key,
/// or a guest that can get its own text echoed could learn the key from what is masked.
const PIECE_LEN: usize = 20;

pub struct Scrubber {
    pieces: Vec<Finder<'static>>,
}

impl Scrubber {
    pub fn new(secrets: &[String]) -> Self {
        let secrets = secrets
            .iter()
            .map(String::as_bytes)
            .filter(|secret| secret.len() >= MIN_SECRET_LEN);
        let pieces = secrets.flat_map(|secret| {
            let last = &secret[secret.len().saturating_sub(PIECE_LEN)..];
            secret.chunks_exact(PIECE_LEN).chain([last])
        });
        Self {
            pieces: pieces
                .map(|piece| Finder::new(piece).into_owned())
                .collect(),
        }
    }

    fn finds(&self, text: &[u8]) -> bool {
        self.pieces.iter().any(|piece| piece.find(text).is_some())
    }

    /// Masks each word that holds a piece of a secret. No secret holds a space.
    pub fn text(&self, text: &str) -> String {
        let masked = |word: &str| {
            if !self.finds(word.as_bytes()) {
                return word.to_owned();
            }
            MASK.to_owned() + &word[word.trim_end().len()..]
        };
        text.split_inclusive(char::is_whitespace)
            .map(masked)
            .collect()
    }

    /// Parses JSON, and returns it with its text. Both are free of secrets, however those were
    /// escaped. The text is the provider's own unless it held one.
    pub fn json(&self, text: Vec<u8>) -> serde_json::Result<(Value, Vec<u8>)> {
        let value: Value = serde_json::from_slice(&text)?;
        if !self.finds(&text) && !self.is_in(&value) {
            return Ok((value, text));
        }
        let value = self.value(value);
        serde_json::to_vec(&value).map(|text| (value, text))
    }

    fn is_in(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.finds(text.as_bytes()),
            Value::Array(items) => items.iter().any(|item| self.is_in(item)),
            Value::Object(fields) => fields
                .iter()
                .any(|(name, field)| self.finds(name.as_bytes()) || self.is_in(field)),
            _ => false,
        }
    }

    fn value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.text(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(name, field)| (self.text(&name), self.value(field)))
                .collect(),
            other => other,
        }
    }
}
