//! The contract file: JSON with one sorted line for each path, so that a diff reads well.

use std::fmt;
use std::io;

use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::shape::{KINDS, Kind, Shape, Step, is_plain};

const VERSION: u32 = 1;
/// As deep as a response is parsed.
const MAX_DEPTH: usize = 128;

#[derive(Debug, PartialEq, Eq)]
pub struct Recorded {
    pub status: u16,
    pub shape: Shape,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a contract")]
struct File {
    contract: u32,
    status: u16,
    #[serde(deserialize_with = "every_line")]
    shape: Vec<(String, String)>,
}

impl Recorded {
    pub fn to_text(&self) -> String {
        let lines = self.shape.lines("$").into_iter();
        let lines = lines
            .map(|(path, shape)| format!("    {}: \"{}\"", Value::from(path), shape.describe()));
        let status = self.status;
        let lines = lines.collect::<Vec<_>>().join(",\n");
        format!(
            "{{\n  \"contract\": {VERSION},\n  \"status\": {status},\n  \"shape\": {{\n{lines}\n  }}\n}}\n"
        )
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text =
            io::read_to_string(DecodeReaderBytes::new(bytes)).map_err(|why| why.to_string())?;
        let file: File = serde_json::from_str(&text).map_err(|why| why.to_string())?;
        if file.contract != VERSION {
            return Err(format!(
                "it has format {}, and this healhost reads {VERSION}",
                file.contract
            ));
        }
        let mut lines = Vec::new();
        for (path, kinds) in &file.shape {
            let steps =
                steps(path).ok_or(format!("{path:?} is not a path such as $.items[].id"))?;
            lines.push((steps, path, kinds));
        }
        lines.sort();
        let mut shape = Shape::default();
        for (steps, path, kinds) in lines {
            insert(&mut shape, steps, kinds).map_err(|why| format!("{path} {why}"))?;
        }
        let status = file.status;
        if shape.kinds.is_empty() {
            Err("its shape has no line for $".into())
        } else {
            Ok(Self { status, shape })
        }
    }
}

/// A line that could never be compared is refused, since it would promise nothing.
fn insert(mut shape: &mut Shape, steps: Vec<Step>, kinds: &str) -> Result<(), String> {
    for step in steps {
        let container = step.container();
        if !shape.kinds.contains(&container) || shape.kinds.contains(&Kind::Any) {
            return Err(format!(
                "needs a line that makes its parent an {}",
                container.name()
            ));
        }
        shape = shape.children.entry(step).or_default();
    }
    if !shape.kinds.is_empty() {
        return Err("has two lines".into());
    }
    for name in kinds.split('|').map(str::trim) {
        let Some((kind, _)) = KINDS.iter().find(|kind| kind.1 == name) else {
            let known = KINDS.map(|kind| kind.1).join(", ");
            return Err(format!("has the type {name:?}, which is none of {known}"));
        };
        shape.kinds.insert(*kind);
    }
    Ok(())
}

fn steps(path: &str) -> Option<Vec<Step>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() && steps.len() < MAX_DEPTH {
        let (step, after) = if let Some(after) = rest.strip_prefix("[]") {
            (Step::Element, after)
        } else if let Some(after) = rest.strip_prefix(".*") {
            (Step::Entry, after)
        } else if let Some(quoted) = rest.strip_prefix('[') {
            let mut strings = serde_json::Deserializer::from_str(quoted).into_iter();
            let name = strings.next()?.ok()?;
            (
                Step::Field(name),
                quoted[strings.byte_offset()..].strip_prefix(']')?,
            )
        } else {
            let field = rest
                .strip_prefix('.')
                .filter(|field| field.starts_with(is_plain))?;
            let (name, after) = field.split_at(field.find(|c| !is_plain(c)).unwrap_or(field.len()));
            (Step::Field(name.to_owned()), after)
        };
        steps.push(step);
        rest = after;
    }
    rest.is_empty().then_some(steps)
}

/// A map would keep only the last of two lines for a path, which a merge can leave.
fn every_line<'de, D: Deserializer<'de>>(json: D) -> Result<Vec<(String, String)>, D::Error> {
    struct Lines;
    impl<'de> Visitor<'de> for Lines {
        type Value = Vec<(String, String)>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object of paths and their types")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    json.deserialize_map(Lines)
}
