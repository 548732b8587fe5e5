//! YAML as a tree whose depth and size are bounded, with aliases counted at their full size.
//!
//! The forges take some indentation that the standard forbids, so the parser must too.

use granit_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::Value;
use std::collections::HashMap;
use std::rc::Rc;

const MAX_DEPTH: usize = 32;
/// The most bytes in a document. A node counts as `NODE_BYTES` plus the length of its text.
const MAX_DOCUMENT_BYTES: usize = 2 << 20;
const NODE_BYTES: usize = 32;
/// A list with GitLab's tag `!reference` becomes a map, with the list under this key.
pub(crate) const REFERENCE_KEY: &str = "!reference";

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Node {
    #[default]
    Null,
    Bool(bool),
    /// As CI spells it, so an unquoted 3.10 is 3.1 here too.
    Number(Rc<str>),
    Text(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<[(String, Node)]>),
}

impl Node {
    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Node)>) -> Self {
        Self::Map(entries.into_iter().map(|(k, v)| (k.into(), v)).collect())
    }

    pub fn find(&self, key: &str) -> Option<&Node> {
        let mut entries = self.entries().iter();
        entries
            .rfind(|(own, _)| own.eq_ignore_ascii_case(key))
            .map(|(_, value)| value)
    }

    pub fn get(&self, key: &str) -> Node {
        self.find(key).cloned().unwrap_or_default()
    }

    /// As [`Node::get`], for names in which letter case matters.
    pub fn get_exact(&self, key: &str) -> Node {
        let found = self.entries().iter().rfind(|(own, _)| own == key);
        found.map(|(_, value)| value.clone()).unwrap_or_default()
    }

    pub fn entries(&self) -> &[(String, Node)] {
        match self {
            Self::Map(entries) => entries,
            _ => &[],
        }
    }

    /// A list's items. Any other value is a list of one.
    pub fn items(&self) -> &[Node] {
        match self {
            Self::List(items) => items,
            Self::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Text(text) | Self::Number(text) => text,
            Self::Bool(true) => "true",
            Self::Bool(false) => "false",
            _ => "",
        }
    }

    pub fn has_expression(&self) -> bool {
        self.scalars().iter().any(|text| text.contains("${{"))
    }

    /// The text of every value in it, at any depth.
    pub fn scalars(&self) -> Vec<&str> {
        match self {
            Self::List(items) => items.iter().flat_map(Self::scalars).collect(),
            Self::Map(entries) => entries.iter().flat_map(|it| it.1.scalars()).collect(),
            _ => vec![self.text()],
        }
    }

    /// A copy in which `change` has replaced each text.
    pub fn map_texts(&self, change: &dyn Fn(&Node) -> Node) -> Node {
        match self {
            Self::Text(_) => change(self),
            Self::List(items) => Self::List(items.iter().map(|it| it.map_texts(change)).collect()),
            Self::Map(entries) => {
                Self::map((entries.iter()).map(|(key, value)| (key, value.map_texts(change))))
            }
            _ => self.clone(),
        }
    }

    /// A map with only those keys.
    pub fn only(&self, keys: &[&str]) -> Node {
        let values = keys.iter().map(|key| (*key, self.get(key)));
        Self::map(values.filter(|(_, value)| *value != Self::Null))
    }

    /// A map in which `key` has that value.
    pub fn with(&self, key: &str, value: impl Into<Node>) -> Node {
        let others = self.entries().iter().filter(|(own, _)| own != key).cloned();
        Self::map(others.chain([(key.to_owned(), value.into())]))
    }

    pub fn to_json(&self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => (*value).into(),
            Self::Number(text) => text.parse().unwrap_or_else(|_| (**text).into()),
            Self::Text(text) => (**text).into(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(entries) => (entries.iter().map(|(k, v)| (k, v.to_json()))).collect(),
        }
    }
}

impl From<&str> for Node {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// The first document in `text`.
pub fn parse(text: &str) -> Result<Node, String> {
    parse_up_to(text, MAX_DOCUMENT_BYTES)
}

pub(crate) fn parse_up_to(text: &str, max_bytes: usize) -> Result<Node, String> {
    Loader::new(text, max_bytes).document()
}

/// The first two documents in `text`. One that is absent is null.
pub(crate) fn parse_two(text: &str) -> Result<(Node, Node), String> {
    let mut loader = Loader::new(text, MAX_DOCUMENT_BYTES);
    Ok((loader.document()?, loader.document()?))
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchor's node, height and weight.
    anchors: HashMap<usize, (Node, usize, usize)>,
    weight: usize,
    max_weight: usize,
}

impl<'a> Loader<'a> {
    fn new(text: &'a str, max_weight: usize) -> Self {
        Self {
            parser: Parser::new_from_str(text.trim_start_matches('\u{feff}')),
            anchors: HashMap::new(),
            weight: 0,
            max_weight,
        }
    }

    fn document(&mut self) -> Result<Node, String> {
        Ok(self.node(0)?.map(|(node, _)| node).unwrap_or_default())
    }

    /// The next node and its height, or nothing at the end of a collection.
    fn node(&mut self, depth: usize) -> Result<Option<(Node, usize)>, String> {
        let too_deep = || Err(format!("it is nested over {MAX_DEPTH} deep"));
        let Some(event) = self.parser.next() else {
            return Ok(None);
        };
        let (event, _) = event.map_err(|why| format!("it is not YAML: {why}"))?;
        let before = self.weight;
        let (node, height) = match &event {
            Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. } => {
                return self.node(depth);
            }
            Event::Scalar { value, style, .. } => {
                self.weight += value.len();
                (scalar(value, style), 0)
            }
            Event::Alias { anchor_id, .. } => {
                let (node, height, weight) =
                    self.anchors.get(anchor_id).ok_or("an alias holds itself")?;
                self.weight += weight;
                (node.clone(), *height)
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } if depth == MAX_DEPTH => {
                return too_deep();
            }
            Event::SequenceStart { tag, .. } | Event::MappingStart { tag, .. } => {
                let mut items = Vec::new();
                let mut height = 1;
                while let Some((item, below)) = self.node(depth + 1)? {
                    items.push(item);
                    height = height.max(below + 1);
                }
                if matches!(event, Event::MappingStart { .. }) {
                    (mapping(&items), height)
                } else if tag.as_ref().is_some_and(|tag| tag.suffix() == "reference") {
                    let path = Node::List(items.into());
                    (Node::map([(REFERENCE_KEY, path)]), height + 1)
                } else {
                    (Node::List(items.into()), height)
                }
            }
            _ => return Ok(None),
        };
        self.weight += NODE_BYTES;
        if self.weight > self.max_weight {
            return Err("it is too large once its aliases are expanded".to_owned());
        } else if height > MAX_DEPTH {
            return too_deep();
        }
        if let Some(anchor) = event.anchor_id() {
            (self.anchors).insert(anchor, (node.clone(), height, self.weight - before));
        }
        Ok(Some((node, height)))
    }
}

fn scalar(text: &str, style: &ScalarStyle) -> Node {
    match text {
        _ if !matches!(style, ScalarStyle::Plain { .. }) => text.into(),
        "" | "~" | "null" => Node::Null,
        "true" | "True" | "TRUE" => Node::Bool(true),
        "false" | "False" | "FALSE" => Node::Bool(false),
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

/// A decimal number that is short enough to be exact.
pub(crate) fn number(text: &str) -> Option<Node> {
    let is_decimal = text.len() < 16 && text.chars().all(|c| matches!(c, '0'..='9' | '.' | '-'));
    let number = text.parse::<f64>().ok().filter(|_| is_decimal)?;
    Some(Node::Number(number.to_string().into()))
}

/// Keys and values alternate in `items`. Merged entries come first, so a map's own win.
fn mapping(items: &[Node]) -> Node {
    let (merged, own): (Vec<_>, Vec<_>) = items.chunks_exact(2).partition(|p| p[0].text() == "<<");
    let merged = merged.iter().flat_map(|pair| pair[1].items().iter().rev());
    let own = own
        .iter()
        .map(|pair| (pair[0].text().to_owned(), pair[1].clone()));
    Node::map(merged.flat_map(Node::entries).cloned().chain(own))
}
