//! A query's URL and body, with a `${name}` wherever a parameter goes.
//!
//! Both are taken apart when the configuration is read. A value only ever fills a place that was
//! found then, so it cannot change the shape of the request.

use super::parameter::{Argument, Arguments, Parameters};
use healhost_net::Endpoint;
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Query languages are full of these, so the operator need not encode them.
const ILLEGAL: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub struct Template {
    origin: String,
    target: Text,
    body: Option<Node>,
}

struct Text(Vec<Piece>);

enum Piece {
    Fixed(String),
    Placeholder(String),
}

enum Node {
    Fixed(Value),
    Text(Text),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
}

impl Template {
    /// Errors do not quote the URL, which may hold a secret.
    pub fn parse(url: &str, body: Option<&str>, parameters: &Parameters) -> Result<Self, String> {
        let url = url.trim();
        let host = url.find("://").map_or(0, |scheme| scheme + "://".len());
        let end = url[host..]
            .find(['/', '?'])
            .map_or(url.len(), |at| host + at);
        let (origin, target) = url.split_at(end);
        if origin.contains("${") {
            return Err("no parameter may be in its URL's scheme, host or port".into());
        } else if url.contains(|c: char| c == '#' || c.is_control()) {
            return Err("its URL must be one line, with no fragment; write # as %23".into());
        }
        let slash = if target.starts_with('/') { "" } else { "/" };
        let target = format!("{slash}{target}");
        check_target(&target, parameters)?;

        let mut used = BTreeSet::new();
        let target = Text::parse(&target, &mut used)?;
        let body = body.map(|json| {
            let malformed =
                |cause| format!("its body is not JSON: {cause}; put each ${{name}} in quotes");
            Node::parse(serde_json::from_str(json).map_err(malformed)?, &mut used)
        });
        let template = Self {
            origin: origin.to_owned(),
            target,
            body: body.transpose()?,
        };
        if let Some(name) = used.iter().find(|name| !parameters.0.contains_key(*name)) {
            return Err(format!("`parameters` has no {name:?}"));
        } else if let Some(name) = parameters.0.keys().find(|name| !used.contains(*name)) {
            return Err(format!("neither its URL nor its body has ${{{name}}}"));
        }
        Ok(template)
    }

    pub fn origin(&self) -> Result<Endpoint, String> {
        Endpoint::parse(&self.origin)
    }

    /// The path and the query.
    pub fn target(&self, arguments: &Arguments) -> String {
        self.target.fill(
            arguments,
            |fixed| utf8_percent_encode(fixed, ILLEGAL).to_string(),
            |value| utf8_percent_encode(value, RESERVED).to_string(),
        )
    }

    pub fn body(&self, arguments: &Arguments) -> Option<String> {
        Some(self.body.as_ref()?.fill(arguments).to_string())
    }
}

fn check_target(target: &str, parameters: &Parameters) -> Result<(), String> {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    // A value could complete the escape, and so spell any character.
    let is_escape = |after: &str| after.bytes().take_while(u8::is_ascii_hexdigit).count() >= 2;
    if !target.split('%').skip(1).all(is_escape) {
        return Err("each % in its URL must start an escape; write a plain one as %25".into());
    }
    let mut fields = query.split('&').filter_map(|field| field.split('=').next());
    if fields.any(|name| name.contains("${")) {
        return Err("no parameter may be in the name of a query field".into());
    }
    let mut in_path =
        (parameters.0.iter()).filter(|(name, _)| path.contains(&format!("${{{name}}}")));
    match in_path.find(|(_, parameter)| parameter.could_leave_its_segment()) {
        Some((name, _)) => Err(format!(
            "{name} is in its URL's path, so no value of it may hold a slash or be only dots"
        )),
        None => Ok(()),
    }
}

impl Text {
    fn parse(mut text: &str, used: &mut BTreeSet<String>) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.split_once("${") {
            let (name, after) = rest.split_once('}').ok_or("a ${ is not closed")?;
            pieces.extend((!before.is_empty()).then(|| Piece::Fixed(before.to_owned())));
            pieces.push(Piece::Placeholder(name.to_owned()));
            used.insert(name.to_owned());
            text = after;
        }
        pieces.extend((!text.is_empty()).then(|| Piece::Fixed(text.to_owned())));
        Ok(Self(pieces))
    }

    fn fill(
        &self,
        arguments: &Arguments,
        write_fixed: fn(&str) -> String,
        write_value: fn(&str) -> String,
    ) -> String {
        let write = |piece: &Piece| match piece {
            Piece::Fixed(text) => Some(write_fixed(text)),
            Piece::Placeholder(name) => Some(write_value(&arguments.get(name)?.to_string())),
        };
        self.0.iter().filter_map(write).collect()
    }
}

impl Node {
    fn parse(value: Value, used: &mut BTreeSet<String>) -> Result<Self, String> {
        Ok(match value {
            Value::String(text) => Self::Text(Text::parse(&text, used)?),
            Value::Array(items) => {
                let items = items.into_iter().map(|item| Self::parse(item, used));
                Self::List(items.collect::<Result<_, _>>()?)
            }
            Value::Object(fields) if fields.keys().any(|name| name.contains("${")) => {
                return Err("no parameter may be in the name of a field of its body".into());
            }
            Value::Object(fields) => {
                let parse = |(name, field)| Ok((name, Self::parse(field, used)?));
                Self::Object(
                    fields
                        .into_iter()
                        .map(parse)
                        .collect::<Result<_, String>>()?,
                )
            }
            fixed => Self::Fixed(fixed),
        })
    }

    /// A string that is one integer parameter, and no more, becomes a number.
    fn fill(&self, arguments: &Arguments) -> Value {
        match self {
            Self::Fixed(value) => value.clone(),
            Self::Text(text) => match &text.0[..] {
                [Piece::Placeholder(name)]
                    if matches!(arguments.get(name), Some(Argument::Number(_))) =>
                {
                    json!(arguments.get(name))
                }
                _ => text.fill(arguments, str::to_owned, str::to_owned).into(),
            },
            Self::List(items) => items.iter().map(|item| item.fill(arguments)).collect(),
            Self::Object(fields) => (fields.iter())
                .map(|(name, field)| (name.clone(), field.fill(arguments)))
                .collect(),
        }
    }
}
