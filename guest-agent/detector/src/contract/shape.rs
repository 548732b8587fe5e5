//! The shape of a JSON value: its paths and their types, without the values.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Object,
    Array,
    String,
    Number,
    /// Only a person can put this in a contract. JavaScript writes 2.0 as 2, so a sample cannot
    /// show that a number is always whole.
    Integer,
    Boolean,
    Null,
    /// Only a person can put this in a contract.
    Any,
    /// A field may be missing, a collection empty, or the response without a body.
    Absent,
}

pub const KINDS: [(Kind, &str); 9] = [
    (Kind::Object, "object"),
    (Kind::Array, "array"),
    (Kind::String, "string"),
    (Kind::Number, "number"),
    (Kind::Integer, "integer"),
    (Kind::Boolean, "boolean"),
    (Kind::Null, "null"),
    (Kind::Any, "any"),
    (Kind::Absent, "absent"),
];

impl Kind {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Object(_) => Self::Object,
            Value::Array(_) => Self::Array,
            Value::String(_) => Self::String,
            Value::Number(_) => Self::Number,
            Value::Bool(_) => Self::Boolean,
            Value::Null => Self::Null,
        }
    }

    pub fn name(self) -> &'static str {
        let entry = KINDS.iter().find(|entry| entry.0 == self);
        entry.map_or("", |entry| entry.1)
    }
}

/// One move down a path.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Field(String),
    /// Each value of an object whose key is not a named field.
    Entry,
    /// Each element of an array.
    Element,
}

impl Step {
    /// The step for a key that no contract names. An id is a value, so it is not kept.
    pub fn for_key(key: &str) -> Self {
        if is_id(key) {
            Self::Entry
        } else {
            Self::Field(key.to_owned())
        }
    }

    pub fn container(&self) -> Kind {
        match self {
            Self::Field(_) | Self::Entry => Kind::Object,
            Self::Element => Kind::Array,
        }
    }
}

pub fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "_-@$".contains(c)
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Field(name) if !name.is_empty() && name.chars().all(is_plain) => {
                write!(f, ".{name}")
            }
            Self::Field(name) => write!(f, "[{}]", Value::from(name.as_str())),
            Self::Entry => f.write_str(".*"),
            Self::Element => f.write_str("[]"),
        }
    }
}

/// Numbers, dates, addresses, UUIDs, hashes and the like, but not `line2` or `sha256`.
fn is_id(key: &str) -> bool {
    let digits = key.bytes().filter(u8::is_ascii_digit).count();
    let is_hex = key.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
    let is_email = key
        .split_once('@')
        .is_some_and(|(user, host)| !user.is_empty() && host.contains('.'));
    let is_numeric = digits > 0 && !key.contains(char::is_alphabetic);
    is_numeric || is_email || digits >= 6 || (is_hex && key.len() >= 16)
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Shape {
    pub kinds: BTreeSet<Kind>,
    pub children: BTreeMap<Step, Shape>,
}

impl Shape {
    /// `maps` are the paths of objects whose keys are all values.
    pub fn of(body: Option<&Value>, maps: &[String]) -> Result<Self, String> {
        let mut shape = Self::joining(body.as_slice(), "$", maps);
        shape.kinds.extend(body.is_none().then_some(Kind::Absent));
        let lines = shape.lines("$");
        let is_object = |map: &String| {
            let mut lines = lines.iter();
            lines.any(|(path, shape)| path == map && shape.kinds.contains(&Kind::Object))
        };
        match maps.iter().find(|map| !is_object(map)) {
            Some(map) => Err(format!("the map {map} is not an object of the response")),
            None => Ok(shape),
        }
    }

    /// The narrowest shape that all of `values` have.
    fn joining(values: &[&Value], path: &str, maps: &[String]) -> Self {
        let is_map = maps.iter().any(|map| map == path);
        // For each step: its values, and how many containers had it.
        let mut below: BTreeMap<Step, (Vec<&Value>, usize)> = BTreeMap::new();
        let mut counts: BTreeMap<Kind, usize> = BTreeMap::new();
        for &value in values {
            *counts.entry(Kind::of(value)).or_default() += 1;
            let mut own: BTreeMap<Step, Vec<&Value>> = BTreeMap::new();
            for element in value.as_array().into_iter().flatten() {
                own.entry(Step::Element).or_default().push(element);
            }
            for (key, member) in value.as_object().into_iter().flatten() {
                let step = if is_map {
                    Step::Entry
                } else {
                    Step::for_key(key)
                };
                own.entry(step).or_default().push(member);
            }
            for (step, members) in own {
                let (all, holders) = below.entry(step).or_default();
                all.extend(members);
                *holders += 1;
            }
        }
        let children = below.into_iter().map(|(step, (members, holders))| {
            let mut child = Self::joining(&members, &format!("{path}{step}"), maps);
            if Some(&holders) != counts.get(&step.container()) {
                child.kinds.insert(Kind::Absent);
            }
            (step, child)
        });
        Self {
            children: children.collect(),
            kinds: counts.into_keys().collect(),
        }
    }

    /// This shape and all below it, by path, parents first.
    pub fn lines(&self, path: &str) -> Vec<(String, &Self)> {
        let mut lines = vec![(path.to_owned(), self)];
        for (step, child) in &self.children {
            lines.extend(child.lines(&format!("{path}{step}")));
        }
        lines
    }

    /// Such as `string | null`.
    pub fn describe(&self) -> String {
        let names: Vec<_> = self.kinds.iter().map(|kind| kind.name()).collect();
        names.join(" | ")
    }
}
