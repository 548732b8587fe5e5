//! The log digest: it fits its budget, is safe to print, and does not depend on how the log was
//! cut. The class and the fingerprint do not depend on the budget.
#![no_main]

use healhost_ci_logs::digest::{Digest, Digester};
use std::io::Read;

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let budget = log.len() / 2;
    let digest = Digest::of(log, budget);
    assert!(digest.text.chars().count() <= budget);
    let is_unsafe = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    assert!(!digest.text.contains(is_unsafe), "{:?}", digest.text);

    let (start, rest) = log.split_at(log.len() / 3);
    let cut = Digester::new(budget).read_to_end(start.chain(rest));
    assert_eq!(cut.expect("a slice can be read").text, digest.text);

    let roomy = Digest::of(log, 100_000);
    assert_eq!(roomy.class, digest.class);
    assert_eq!(roomy.fingerprint, digest.fingerprint);
    assert!(roomy.could_be_same_failure(&digest));
});
