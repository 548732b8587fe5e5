//! A finished heal as a trace, in OTLP's JSON encoding: a span for it, for each step and each VM.
//!
//! Attributes are chosen one by one. A reason, a command, an event's detail and a denied address
//! can all hold a repository's words or a secret, so none is among them.

use super::VERSION;
use healhost_base::sha256;
use healhost_domain::Outcome;
use healhost_ledger::{Record, VmRecord};
use jiff::Timestamp;
use serde_json::{Value, json};

const KIND_INTERNAL: u8 = 1;
const STATUS_UNSET: u8 = 0;
const STATUS_ERROR: u8 = 2;

/// Those that are null are left out.
type Attributes = Vec<(&'static str, Value)>;

struct Span {
    /// Unique within the heal.
    key: String,
    parent: Option<String>,
    name: String,
    start: Timestamp,
    end: Timestamp,
    attributes: Attributes,
    has_failed: bool,
}

/// An `ExportTraceServiceRequest`. Nothing, for a dry run or a heal that has not ended.
pub fn trace(record: &Record) -> Option<Value> {
    let id = record.id.as_ref()?;
    let heal = heal_span(record)?;
    let steps = step_spans(record, &heal);
    let vms = record.vms.iter();
    let vms: Vec<_> = (vms.filter_map(|vm| vm_span(record, vm, &heal, &steps))).collect();
    let spans = [heal].into_iter().chain(steps).chain(vms);
    let host = rustix::system::uname();
    let resource = vec![
        ("service.name", json!("healhost")),
        ("service.version", json!(VERSION)),
        ("host.name", json!(host.nodename().to_string_lossy())),
    ];
    Some(json!({"resourceSpans": [{
        "resource": {"attributes": encode(resource)},
        "scopeSpans": [{
            "scope": {"name": "healhost", "version": VERSION},
            "spans": spans.map(|span| span.encode(id)).collect::<Vec<_>>(),
        }],
    }]}))
}

fn heal_span(record: &Record) -> Option<Span> {
    let outcome = record.outcome?;
    Some(Span {
        key: "heal".to_owned(),
        parent: None,
        name: "heal".to_owned(),
        start: time(&record.started_at)?,
        end: time(&record.finished_at)?,
        attributes: vec![
            ("healhost.heal", json!(record.id)),
            ("healhost.repo", json!(record.repo)),
            ("healhost.base", json!(record.base)),
            ("healhost.tree", json!(record.tree)),
            ("healhost.outcome", json!(outcome)),
            ("healhost.class", json!(record.class)),
            ("healhost.fixer", json!(record.fixer)),
            ("healhost.tokens", json!(record.tokens)),
            ("healhost.fetches", json!(record.fetches)),
        ],
        has_failed: outcome == Outcome::Error,
    })
}

/// A step lasts until the next change of state.
fn step_spans(record: &Record, heal: &Span) -> Vec<Span> {
    let changes = record.events.iter().filter(|event| event.kind == "state");
    let changes: Vec<_> = changes.collect();
    let step = |place: usize| {
        let begun = changes[place];
        let next = changes.get(place + 1)?;
        Some(Span {
            key: format!("step {place}"),
            parent: Some(heal.key.clone()),
            name: begun.state.clone(),
            start: begun.at.parse().ok()?,
            end: next.at.parse::<Timestamp>().ok()?.min(heal.end),
            attributes: Vec::new(),
            has_failed: heal.has_failed && place + 2 == changes.len(),
        })
    };
    (0..changes.len()).filter_map(step).collect()
}

fn vm_span(record: &Record, vm: &VmRecord, heal: &Span, steps: &[Span]) -> Option<Span> {
    let start = time(&vm.started_at)?;
    let end = time(&vm.ended_at);
    // One from the pool starts during an earlier step than its own, so its end tells which that is.
    let has_begun = |step: &&Span| step.start <= start || end.is_some_and(|end| step.start < end);
    let parent = steps.iter().rfind(has_begun);
    let parent = parent.unwrap_or(heal);
    let run = record.runs.iter().find(|run| run.vm == vm.id);
    let denied = record.denied.iter().filter(|denied| denied.vm == vm.id);
    Some(Span {
        key: format!("vm {}", vm.id),
        parent: Some(parent.key.clone()),
        name: format!("{} vm", vm.role),
        start,
        // One whose process was killed has no end.
        end: end.unwrap_or(parent.end),
        attributes: vec![
            ("healhost.vm.id", json!(vm.id)),
            ("healhost.vm.role", json!(vm.role)),
            ("healhost.vm.vmm", json!(vm.vmm)),
            ("healhost.vm.start", json!(vm.start)),
            ("healhost.vm.ready_ms", json!(vm.ready_ms)),
            ("healhost.vm.denied", json!(denied.count())),
            ("healhost.run.subject", json!(run.map(|run| &run.subject))),
            ("healhost.run.green", json!(run.map(|run| run.green))),
        ],
        has_failed: false,
    })
}

impl Span {
    /// Ids come from the heal's, so that a person can find its trace. Unlike other bytes in
    /// protobuf's JSON, OTLP has them in hexadecimal.
    fn encode(self, heal: &str) -> Value {
        let id = |key: &str| sha256(format!("{heal} {key}").as_bytes())[..16].to_owned();
        let nanoseconds = |time: Timestamp| time.as_nanosecond().max(0).to_string();
        json!({
            "traceId": sha256(heal.as_bytes())[..32],
            "spanId": id(&self.key),
            "parentSpanId": self.parent.as_deref().map(id).unwrap_or_default(),
            "name": self.name,
            "kind": KIND_INTERNAL,
            "startTimeUnixNano": nanoseconds(self.start),
            // The clock may have been set back.
            "endTimeUnixNano": nanoseconds(self.end.max(self.start)),
            "attributes": encode(self.attributes),
            "status": {"code": if self.has_failed { STATUS_ERROR } else { STATUS_UNSET }},
        })
    }
}

fn encode(attributes: Attributes) -> Vec<Value> {
    let pair = |(key, value)| {
        let value = match value {
            Value::Bool(truth) => json!({"boolValue": truth}),
            // Integers of 64 bits go as text.
            Value::Number(number) => json!({"intValue": number.to_string()}),
            Value::String(text) => json!({"stringValue": text}),
            _ => return None,
        };
        Some(json!({"key": key, "value": value}))
    };
    attributes.into_iter().filter_map(pair).collect()
}

fn time(text: &Option<String>) -> Option<Timestamp> {
    text.as_ref()?.parse().ok()
}
