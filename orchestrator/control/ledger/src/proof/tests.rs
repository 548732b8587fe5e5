use super::*;
use healhost_base::sha256;
use proptest::prelude::*;
use serde_json::json;
use std::fs;
use std::path::PathBuf;

const DIFF: &[u8] = b"--- a/x\n+++ b/x\n";

struct Signer {
    directory: tempfile::TempDir,
    state: StateDir,
}

impl Signer {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let state = StateDir::open(directory.path()).unwrap();
        Self { directory, state }
    }

    fn keys(&self) -> Keyring {
        Keyring::of_host(self.directory.path()).unwrap()
    }

    fn proof(&self) -> Vec<u8> {
        sign(&self.state, &statement()).unwrap()
    }

    fn problems(&self, file: &[u8]) -> String {
        let verdict = judge(file, Some(&sha256(DIFF)), &self.keys());
        assert_eq!(verdict.verified, verdict.problems.is_empty());
        verdict.problems.join("; ")
    }

    fn save(&self, proof: &[u8], patch: &[u8]) -> PathBuf {
        let path = self.directory.path().join("proof.json");
        fs::write(path.with_file_name(PATCH), patch).unwrap();
        fs::write(&path, proof).unwrap();
        path
    }
}

fn statement() -> Value {
    json!({
        "_type": STATEMENT_TYPE,
        "subject": [{"name": PATCH, "digest": {"sha256": sha256(DIFF)}}],
        "predicateType": PREDICATE_TYPE,
        "predicate": {"base": "b", "claim": {"confidence": 0.1 + 0.7, "summary": "é\u{1b}?>~"}},
    })
}

fn parse(proof: &[u8]) -> Value {
    serde_json::from_slice(proof).unwrap()
}

/// A proof as format 7 stored it, with an unsigned copy of its statement.
fn with_copy(proof: &[u8]) -> Vec<u8> {
    let copy = serde_json::to_string_pretty(&statement()).unwrap();
    [
        copy.strip_suffix("\n}").unwrap().as_bytes(),
        b",",
        &proof[1..],
    ]
    .concat()
}

#[test]
fn a_proof_is_a_plain_envelope() {
    let proof = parse(&Signer::new().proof());
    let fields: Vec<_> = proof.as_object().unwrap().keys().collect();
    assert_eq!(fields, ["payload", "payloadType", "signatures"]);
}

#[test]
fn no_changed_byte_of_a_proof_verifies_as_another_statement() {
    let signer = Signer::new();
    let (proof, keys) = (signer.proof(), signer.keys());
    let signed = judge(&proof, None, &keys).statement;
    for at in 0..proof.len() {
        let mut changed = proof.clone();
        changed[at] ^= 1;
        let verdict = judge(&changed, None, &keys);
        assert!(!verdict.verified || verdict.statement == signed, "{at}");
    }
}

#[test]
fn any_changed_byte_of_a_proof_with_a_copy_is_found() {
    let signer = Signer::new();
    let (proof, keys) = (with_copy(&signer.proof()), signer.keys());
    assert_eq!(signer.problems(&proof), "");
    for at in 0..proof.len() {
        // Among them are other white space, other case and the other base64 alphabet.
        let bytes = [proof[at] ^ 1, proof[at] ^ 0x20, b'\t', b'-', b'_'];
        let changes = bytes.iter().map(std::slice::from_ref).chain([&[][..]]);
        for change in changes.filter(|change| *change != [proof[at]]) {
            let changed = [&proof[..at], change, &proof[at + 1..]].concat();
            assert!(!judge(&changed, None, &keys).verified, "{at} {change:?}");
        }
    }
}

#[test]
fn any_changed_byte_of_the_patch_is_found() {
    let signer = Signer::new();
    let proof = signer.proof();
    for at in 0..DIFF.len() {
        let mut patch = DIFF.to_vec();
        patch[at] ^= 1;
        let path = signer.save(&proof, &patch);
        let verdict = verify(&path, None, &signer.keys()).unwrap();
        assert_eq!((verdict.verified, verdict.patch), (false, Patch::Differs));
        assert!(matches!(
            open(&signer.state, &path),
            Err(Error::InvalidInput(_))
        ));
    }
}

#[test]
fn a_copy_that_differs_from_the_payload_is_named() {
    let signer = Signer::new();
    let proof = String::from_utf8(with_copy(&signer.proof())).unwrap();
    let changed = proof.replace(r#""base": "b""#, r#""base": "c""#);
    assert!((signer.problems(changed.as_bytes())).contains(r#"readable "predicate" differs"#));
}

#[test]
fn an_envelope_may_have_any_layout_and_further_signatures() {
    let signer = Signer::new();
    let mut envelope = parse(&signer.proof());
    let foreign = parse(&Signer::new().proof())["signatures"][0].take();
    envelope["signatures"][0]["keyid"] = "".into();
    let signatures = envelope["signatures"].as_array_mut().unwrap();
    signatures.insert(0, foreign);
    assert_eq!(signer.problems(format!("\t{envelope}").as_bytes()), "");
    envelope["payloadType"] = "text/plain".into();
    assert!((signer.problems(envelope.to_string().as_bytes())).contains("payload type"));
}

#[test]
fn another_key_type_or_subject_is_refused() {
    let signer = Signer::new();
    assert!((signer.problems(&Signer::new().proof())).contains("not a trusted one"));
    for field in ["_type", "predicateType", "subject"] {
        let mut statement = statement();
        statement[field] = "other".into();
        let proof = sign(&signer.state, &statement).unwrap();
        assert!(signer.problems(&proof).contains(field));
    }
}

#[test]
fn a_proof_opens_after_its_key_is_retired() {
    let signer = Signer::new();
    let path = signer.save(&signer.proof(), DIFF);
    Key::rotate(signer.directory.path()).unwrap();
    let opened = open(&signer.state, &path).unwrap();
    assert!(opened.is_signed && opened.statement["predicate"]["base"] == "b");
}

#[test]
fn an_unsigned_proof_opens_with_its_own_patch_but_never_verifies() {
    let signer = Signer::new();
    let proof = statement().to_string().into_bytes();
    assert_eq!(signer.problems(&proof), UNSIGNED);
    let open_with = |patch| open(&signer.state, &signer.save(&proof, patch));
    assert!(!open_with(DIFF).unwrap().is_signed);
    assert!(open_with(b"other").is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

    #[test]
    fn any_statement_verifies_as_it_was_signed(text: String, number: f64) {
        let (signer, mut statement) = (Signer::new(), statement());
        statement["predicate"] = json!({text.clone(): [text, number]});
        prop_assert_eq!(signer.problems(&sign(&signer.state, &statement).unwrap()), "");
    }
}
