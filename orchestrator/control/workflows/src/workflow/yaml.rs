//! YAML as a tree whose depth and size are bounded, with aliases counted at their full size.

use std::collections::HashMap;
use std::rc::Rc;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

const MAX_DEPTH: usize = 32;
/// The most bytes in a document. A node counts as `NODE_BYTES` plus the length of its text.
const MAX_DOCUMENT_BYTES: usize = 2 << 20;
const NODE_BYTES: usize = 32;

/// A number stays the text that was written, so the version 3.10 is not 3.1.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Node {
    #[default]
    Null,
    Bool(bool),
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
            Self::Text(text) => text,
            Self::Bool(true) => "true",
            Self::Bool(false) => "false",
            _ => "",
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
    let mut loader = Loader {
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        weight: 0,
    };
    Ok(loader.node(0)?.map(|(node, _)| node).unwrap_or_default())
}

struct Loader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    /// Each anchor's node, height and weight.
    anchors: HashMap<usize, (Node, usize, usize)>,
    weight: usize,
}

impl Loader<'_> {
    /// The next node and its height, or nothing at the end of a collection.
    fn node(&mut self, depth: usize) -> Result<Option<(Node, usize)>, String> {
        let too_deep = || Err(format!("it is nested over {MAX_DEPTH} deep"));
        let (event, _) = self
            .parser
            .next_token()
            .map_err(|e| format!("it is not YAML: {e}"))?;
        let before = self.weight;
        let (node, height, anchor) = match event {
            Event::StreamStart | Event::DocumentStart => return self.node(depth),
            Event::Scalar(text, style, anchor, _) => {
                self.weight += text.len();
                (scalar(&text, style), 0, anchor)
            }
            Event::Alias(id) => {
                let (node, height, weight) =
                    self.anchors.get(&id).ok_or("an alias holds itself")?;
                self.weight += weight;
                (node.clone(), *height, 0)
            }
            Event::SequenceStart(..) | Event::MappingStart(..) if depth == MAX_DEPTH => {
                return too_deep();
            }
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                let mut items = Vec::new();
                let mut height = 1;
                while let Some((item, below)) = self.node(depth + 1)? {
                    items.push(item);
                    height = height.max(below + 1);
                }
                match event {
                    Event::SequenceStart(..) => (Node::List(items.into()), height, anchor),
                    _ => (mapping(&items), height, anchor),
                }
            }
            _ => return Ok(None),
        };
        self.weight += NODE_BYTES;
        if self.weight > MAX_DOCUMENT_BYTES {
            return Err("it is too large once its aliases are expanded".to_owned());
        } else if height > MAX_DEPTH {
            return too_deep();
        }
        self.anchors
            .insert(anchor, (node.clone(), height, self.weight - before));
        Ok(Some((node, height)))
    }
}

fn scalar(text: &str, style: TScalarStyle) -> Node {
    match (style, text) {
        (TScalarStyle::Plain, "" | "~" | "null") => Node::Null,
        (TScalarStyle::Plain, "true" | "True") => Node::Bool(true),
        (TScalarStyle::Plain, "false" | "False") => Node::Bool(false),
        _ => text.into(),
    }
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
