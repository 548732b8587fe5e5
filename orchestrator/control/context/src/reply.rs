//! Makes a service's answer fit for a guest: free of the host's secrets, and within its cap.

use super::query::Fetched;
use healhost_base::text::plain;
use healhost_net::scrub::Scrubber;
use healhost_secrets::scrub;

pub struct Cleaner {
    pub secrets: Vec<String>,
    /// It finds long pieces of a secret, and those in JSON however they are escaped.
    scrubber: Scrubber,
}

pub struct Cleaned {
    pub text: String,
    pub is_cut: bool,
}

impl Cleaner {
    /// `secrets` gain the forms that they take in a URL and in JSON that cannot be parsed.
    pub fn new(secrets: &[String]) -> Self {
        let forms = secrets.iter().flat_map(|secret| {
            let encoded = [('%', "%25"), ('/', "%2F"), ('+', "%2B"), ('=', "%3D")];
            let in_url =
                (encoded.iter()).fold(secret.clone(), |text, (c, to)| text.replace(*c, to));
            [secret.clone(), in_url, secret.replace('/', "\\/")]
        });
        let mut secrets: Vec<_> = forms.collect();
        secrets.dedup();
        Self {
            scrubber: Scrubber::new(&secrets),
            secrets,
        }
    }

    /// How much more than its cap must be read of an answer. A cut could leave the start of a
    /// secret, which no longer looks like one, so this much is then dropped from the end.
    pub fn margin(&self) -> usize {
        self.secrets.iter().map(String::len).max().unwrap_or(0)
    }

    pub fn clean(&self, fetched: &Fetched, max_bytes: usize) -> Cleaned {
        let json = self.scrubber.json(fetched.body.clone());
        let body = json.as_ref().map_or(&fetched.body, |(_, text)| text);
        // Whole secrets go first, since a piece takes its whole word with it.
        let text = scrub(&plain(&String::from_utf8_lossy(body)), &self.secrets);
        let text = self.scrubber.text(&text);
        let text = text.trim_end();
        let unsafe_end = if fetched.is_cut { self.margin() } else { 0 };
        let end = text.floor_char_boundary(text.len().saturating_sub(unsafe_end).min(max_bytes));
        Cleaned {
            text: text[..end].trim_end().to_owned(),
            is_cut: fetched.is_cut || end < text.len(),
        }
    }
}
