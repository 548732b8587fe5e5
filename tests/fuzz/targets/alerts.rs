//! The readers of alerts and dispatches: whatever they accept is valid in the contract when it is
//! stored and read again, and blames only files of the repository. An error is one printable line.
#![no_main]

use healhost_domain::intake::correlation::History;
use healhost_domain::intake::mapping::Mapping;
use healhost_domain::intake::{Dispatch, Document, Signal, fingerprint, json};
use std::sync::LazyLock;

const PATHS: [&str; 3] = ["a.js", "shop/a.py", "src/main/java/a/B.java"];

static MAPPINGS: LazyLock<Vec<Mapping>> = LazyLock::new(|| {
    let shipped = |name| Mapping::shipped(name).expect("a shipped mapping is valid");
    Mapping::names().map(shipped).into()
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    check(Document::parse(body));
    check(Dispatch::parse(body).map(|dispatch| dispatch.incident));
    check(Signal::parse_all(body).map(with_signals));
    if let Ok(payload) = json::parse(body) {
        for mapping in &*MAPPINGS {
            let mapped = mapping.apply("webhook:fuzz", &payload);
            check(mapped.map(|mapped| with_signals(mapped.signals)));
        }
    }
});

fn with_signals(signals: Vec<Signal>) -> Document {
    Document {
        signals,
        ..Document::default()
    }
}

fn check(read: Result<Document, String>) {
    let document = match read {
        Ok(document) => document,
        Err(why) => return assert!(!why.contains(char::is_control), "{why:?}"),
    };
    let stored = serde_json::to_vec(&document).expect("a document can be written");
    let again = Document::parse(&stored).expect("a stored document can be read");
    let print = |source, document| fingerprint(source, "a/b", document);
    assert_eq!(print("one", &again), print("one", &document));
    assert_ne!(print("two", &document), print("one", &document));

    let history = History::new(Vec::new(), PATHS.map(str::to_owned).into());
    let correlation = history.correlate(&document, 1_800_000_000);
    assert!((0.0..=1.0).contains(&correlation.confidence));
    for file in &correlation.suspect_files {
        assert!(PATHS.contains(&file.as_str()), "{file:?}");
    }
}
