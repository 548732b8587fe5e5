//! The file that holds a proof: a DSSE envelope.

use crate::signing::{Key, Keyring, Signature, from_base64};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const FIELDS: [&str; 3] = ["payloadType", "payload", "signatures"];
/// Each one costs a pass over the payload.
const MAX_SIGNATURES: usize = 16;

type Object = Map<String, Value>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

/// Proofs of ledger format 7 repeat the statement beside the envelope. Their heals' seals and pull
/// requests hold their digests, so they cannot be rewritten.
#[derive(Serialize)]
struct WithCopy<'a> {
    #[serde(flatten)]
    statement: &'a Object,
    #[serde(flatten)]
    envelope: Envelope,
}

pub struct Contents {
    pub statement: Value,
    /// The id of the key that signed it. Absent if the file is a bare statement.
    pub keyid: Option<String>,
}

pub fn write(key: &Key, statement: &Value) -> serde_json::Result<Vec<u8>> {
    let payload = serde_json::to_vec(statement)?;
    render(&Envelope::new(&payload, key.sign(PAYLOAD_TYPE, &payload)))
}

impl Envelope {
    fn new(payload: &[u8], signature: Signature) -> Self {
        Self {
            payload_type: PAYLOAD_TYPE.to_owned(),
            payload: STANDARD.encode(payload),
            signatures: vec![signature],
        }
    }
}

fn render(file: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut file = serde_json::to_vec_pretty(file)?;
    file.push(b'\n');
    Ok(file)
}

/// The error says what is wrong with the file.
pub fn read(file: &[u8], keys: &Keyring) -> Result<Contents, String> {
    let fields: Object =
        serde_json::from_slice(file).map_err(|why| format!("it is not a JSON object: {why}"))?;
    if !FIELDS.iter().any(|name| fields.contains_key(*name)) {
        return Ok(Contents {
            statement: fields.into(),
            keyid: None,
        });
    }
    let envelope: Envelope =
        serde_json::from_slice(file).map_err(|why| format!("it is not a DSSE envelope: {why}"))?;
    if envelope.payload_type != PAYLOAD_TYPE {
        return Err(format!("its payload type is not {PAYLOAD_TYPE}"));
    }
    let payload = from_base64(&envelope.payload).ok_or("its payload is not base64")?;
    let signature = trusted_signature(&envelope.signatures, &payload, keys)?;
    let keyid = Some(signature.keyid.clone());
    let statement: Object = serde_json::from_slice(&payload)
        .map_err(|why| format!("its payload is not a JSON object: {why}"))?;
    if fields.len() > FIELDS.len() {
        // No signature covers the copy, so only the spelling that healhost wrote can be allowed.
        let written = render(&WithCopy {
            statement: &statement,
            envelope: Envelope::new(&payload, signature),
        });
        if !written.is_ok_and(|written| written == file) {
            return Err(difference(&fields, &statement));
        }
    }
    let statement = statement.into();
    Ok(Contents { statement, keyid })
}

/// The first good signature, as healhost spells it.
fn trusted_signature(
    signatures: &[Signature],
    payload: &[u8],
    keys: &Keyring,
) -> Result<Signature, String> {
    let mut problem = "its list of signatures is empty".to_owned();
    for signature in signatures.iter().take(MAX_SIGNATURES) {
        match keys.check(PAYLOAD_TYPE, payload, signature) {
            Ok(key) => {
                let sig = STANDARD.encode(from_base64(&signature.sig).unwrap_or_default());
                let keyid = key.id();
                return Ok(Signature { keyid, sig });
            }
            Err(why) => problem = why,
        }
    }
    Err(problem)
}

fn difference(fields: &Object, statement: &Object) -> String {
    let copied = fields
        .keys()
        .filter(|name| !FIELDS.contains(&name.as_str()));
    let mut names = statement.keys().chain(copied);
    match names.find(|name| fields.get(*name) != statement.get(*name)) {
        Some(name) => format!("its readable {name:?} differs from what was signed"),
        None => "its bytes are not as healhost wrote them, although its signature holds".to_owned(),
    }
}
