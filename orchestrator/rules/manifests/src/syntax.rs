//! JSON, TOML and YAML within bounds: as values for lockfiles, and with positions for manifests.

use granit_parser::{Event, Parser};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::ops::Range;
use toml::de::{DeTable, DeValue};

pub const MAX_MANIFEST_BYTES: usize = 1 << 20;
pub const MAX_LOCK_BYTES: usize = 16 << 20;
pub const MAX_NODES: usize = 10_000;
pub const MAX_KEY_BYTES: usize = 1024;
const MAX_DEPTH: usize = 16;

/// The file's text, without a byte order mark.
pub fn text(bytes: &[u8], most: usize) -> Option<&str> {
    let text = str::from_utf8((bytes.len() <= most).then_some(bytes)?).ok()?;
    Some(text.strip_prefix('\u{feff}').unwrap_or(text))
}

/// Where `part`, which must be a slice of `whole`, lies in it.
pub fn span(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// One YAML document, in which every scalar is a string. Package managers write no aliases, tags,
/// merges or repeated keys. These are refused, since parsers differ on them and aliases can explode.
pub fn yaml(text: &str) -> Option<Value> {
    let mut parser = Parser::new_from_str(text);
    let mut open: Vec<(Value, Option<String>)> = Vec::new();
    let mut document = None;
    loop {
        let event = parser.next()?.ok()?.0;
        let value = match event {
            _ if event.anchor_id().is_some() || event.tag().is_some() => return None,
            Event::StreamEnd { .. } => return Some(document.unwrap_or_default()),
            Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. } => {
                continue;
            }
            Event::MappingStart { .. } if open.len() < MAX_DEPTH => {
                open.push((Map::new().into(), None));
                continue;
            }
            Event::SequenceStart { .. } if open.len() < MAX_DEPTH => {
                open.push((Value::Array(Vec::new()), None));
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => open.pop()?.0,
            Event::Scalar { value, .. } if value != "<<" => value.into(),
            _ => return None,
        };
        let replaced = match open.last_mut() {
            Some((Value::Array(list), _)) => {
                list.push(value);
                None
            }
            Some((Value::Object(map), pending)) => match pending.take() {
                Some(key) => map.insert(key, value),
                None => pending.replace(value.as_str()?.into()).map(Value::from),
            },
            _ => document.replace(value),
        };
        if replaced.is_some() {
            return None;
        }
    }
}

/// A value of a manifest, at any depth.
pub struct Node {
    /// The keys and indexes that lead to it.
    pub path: Vec<String>,
    pub content: Content,
    pub span: Range<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Content {
    Table,
    List,
    Text(String),
    /// A number, boolean or date, as it is written.
    Other(String),
}

impl Node {
    pub fn keys(&self) -> Vec<&str> {
        self.path.iter().map(String::as_str).collect()
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// Every node of a TOML file, in the file's order.
pub fn toml_nodes(text: &str) -> Option<Vec<Node>> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    flatten((&root, 0..0), |(value, span)| {
        let (content, children) = match value {
            DeValue::Table(table) => {
                let children = table
                    .iter()
                    .map(|(key, it)| (key.get_ref().to_string(), it));
                (Content::Table, children.collect())
            }
            DeValue::Array(list) => (Content::List, numbered(list.iter())),
            DeValue::String(it) => (Content::Text(it.to_string()), Vec::new()),
            _ => (Content::Other(text.get(span.clone())?.into()), Vec::new()),
        };
        let children = (children.into_iter()).map(|(key, it)| (key, (it.get_ref(), it.span())));
        Some((content, span, children.collect()))
    })
}

/// Every node of a JSON file, in the file's order.
pub fn json_nodes(text: &str) -> Option<Vec<Node>> {
    flatten(serde_json::from_str(text).ok()?, |raw: &RawValue| {
        let raw = raw.get();
        let (content, children) = match raw.bytes().next()? {
            b'{' => {
                let map: BTreeMap<String, &RawValue> = serde_json::from_str(raw).ok()?;
                (Content::Table, map.into_iter().collect())
            }
            b'[' => {
                let list: Vec<&RawValue> = serde_json::from_str(raw).ok()?;
                (Content::List, numbered(list.into_iter()))
            }
            b'"' => (Content::Text(serde_json::from_str(raw).ok()?), Vec::new()),
            _ => (Content::Other(raw.into()), Vec::new()),
        };
        Some((content, span(text, raw), children))
    })
}

fn numbered<T>(items: impl Iterator<Item = T>) -> Vec<(String, T)> {
    items
        .enumerate()
        .map(|(n, it)| (n.to_string(), it))
        .collect()
}

type Opened<T> = (Content, Range<usize>, Vec<(String, T)>);

fn flatten<T>(root: T, open: impl Fn(T) -> Option<Opened<T>>) -> Option<Vec<Node>> {
    let (mut nodes, mut pending) = (Vec::new(), vec![(Vec::<String>::new(), root)]);
    while let Some((path, value)) = pending.pop() {
        let (content, span, children) = open(value)?;
        if path.len() > MAX_DEPTH
            || path.iter().map(String::len).sum::<usize>() > MAX_KEY_BYTES
            || nodes.len() + pending.len() + children.len() > MAX_NODES
        {
            return None;
        }
        for (key, child) in children {
            pending.push(([path.as_slice(), &[key]].concat(), child));
        }
        nodes.push(Node {
            path,
            content,
            span,
        });
    }
    nodes.sort_by_key(|it| it.span.start);
    Some(nodes)
}
