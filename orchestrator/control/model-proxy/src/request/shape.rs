//! The language of the allowlists. Whatever a shape does not name is refused.

use crate::json::Json;

pub type Fields = &'static [(&'static str, Shape)];

pub enum Shape {
    /// A string, a number or a boolean.
    Scalar,
    /// One of these strings.
    Word(&'static [&'static str]),
    /// Any JSON, which only the model reads.
    Data,
    /// As `Data`, for the schema or grammar of a tool or a format.
    Definition,
    /// Base64 that the provider reads as an image.
    ImageData,
    /// A `data:` URL of an image.
    ImageUrl,
    /// A field that is accepted and removed.
    Dropped,
    /// As `Dropped`, for a count that must be 1.
    One,
    /// A tool that runs in the guest, whose definition the provider supplies.
    KnownTool(Fields),
    List(&'static Shape),
    /// A string, or else the inner shape.
    TextOr(&'static Shape),
    Object(Fields),
    /// An object whose `type` selects its shape. One with no `type` has the first.
    Typed(Fields),
    /// An object that must have this field.
    Needing(&'static str, &'static Shape),
}

/// What costs more, or less, than its bytes.
#[derive(Default)]
pub struct Found {
    pub images: u64,
    pub image_bytes: u64,
    pub known_tools: u64,
    pub has_definitions: bool,
}

/// Removes from `body` what is dropped, by its shape or by `drop_fields`.
pub fn check(shape: &Shape, body: &mut Json, drop_fields: &[String]) -> Result<Found, String> {
    let mut walk = Walk {
        found: Found::default(),
        drop_fields,
    };
    match walk.value(shape, body) {
        Ok(()) => Ok(walk.found),
        Err(Refusal { path, why }) => Err(format!("`{}` {why}", path.trim_start_matches('.'))),
    }
}

struct Refusal {
    path: String,
    why: String,
}

impl Refusal {
    fn below(self, step: String) -> Self {
        Self {
            path: step + &self.path,
            ..self
        }
    }
}

fn refuse<T>(why: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal {
        path: String::new(),
        why: why.into(),
    })
}

/// Some servers fetch what a schema refers to.
fn refers_out(schema: &Json) -> bool {
    let is_outside = schema
        .get("$ref")
        .text()
        .is_some_and(|target| !target.starts_with('#'));
    match schema {
        Json::List(items) => items.iter().any(refers_out),
        Json::Object(fields) => is_outside || fields.iter().any(|(_, value)| refers_out(value)),
        _ => false,
    }
}

struct Walk<'a> {
    found: Found,
    drop_fields: &'a [String],
}

impl Walk<'_> {
    fn value(&mut self, shape: &Shape, value: &mut Json) -> Result<(), Refusal> {
        match (shape, &mut *value) {
            (Shape::Scalar, Json::Bool(_) | Json::Number(_) | Json::Text(_))
            | (Shape::TextOr(_), Json::Text(_))
            | (Shape::Data | Shape::Dropped, _) => {}
            (Shape::Definition, schema) if refers_out(schema) => {
                return refuse("has a `$ref` to another document");
            }
            (Shape::Definition, _) => self.found.has_definitions = true,
            (Shape::One, count) if count.count() == Some(1) => {}
            (Shape::One, _) => return refuse("must be 1"),
            (Shape::Word(words), Json::Text(word)) if words.contains(&word.as_str()) => {}
            (Shape::Word(_), Json::Text(word)) => return refuse(format!("cannot be `{word:.60}`")),
            (Shape::ImageData, Json::Text(data)) => self.image(data)?,
            (Shape::ImageUrl, Json::Text(url)) => {
                let kinds = ["png", "jpeg", "gif", "webp"];
                let data = |kind| url.strip_prefix(&format!("data:image/{kind};base64,"));
                match kinds.into_iter().find_map(data) {
                    Some(data) => self.image(data)?,
                    None => return refuse("must be a data: URL of a PNG, JPEG, GIF or WebP image"),
                }
            }
            (Shape::List(shape), Json::List(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.value(shape, item)
                        .map_err(|refusal| refusal.below(format!("[{index}]")))?;
                }
            }
            (Shape::TextOr(shape), _) => self.value(shape, value)?,
            (Shape::Needing(name, _), value) if *value.get(name) == Json::Null => {
                return refuse(format!("needs `{name}`"));
            }
            (Shape::Needing(_, shape), _) => self.value(shape, value)?,
            (Shape::Object(allowed), Json::Object(fields)) => self.fields(allowed, fields)?,
            (Shape::KnownTool(allowed), Json::Object(fields)) => {
                self.found.known_tools += 1;
                self.fields(allowed, fields)?;
            }
            (Shape::Typed(kinds), Json::Object(_)) => self.typed(kinds, value)?,
            _ => return refuse("is not the kind of value that is allowed there"),
        }
        Ok(())
    }

    fn typed(&mut self, kinds: Fields, value: &mut Json) -> Result<(), Refusal> {
        let kind = value.take("type");
        let is_named = |(name, _): &&(&str, Shape)| kind == Json::Null || kind.text() == Some(name);
        let Some((_, shape)) = kinds.iter().find(is_named) else {
            return refuse(format!(
                "has the type `{:.60}`, which is not allowed",
                kind.text().unwrap_or("?")
            ));
        };
        self.value(shape, value)?;
        if let (Json::Object(fields), Json::Text(_)) = (value, &kind) {
            fields.insert(0, ("type".into(), kind));
        }
        Ok(())
    }

    fn fields(&mut self, allowed: Fields, fields: &mut Vec<(String, Json)>) -> Result<(), Refusal> {
        for (name, mut value) in std::mem::take(fields) {
            let below = |refusal: Refusal| refusal.below(format!(".{name:.60}"));
            let Some((_, shape)) = allowed.iter().find(|field| field.0 == name) else {
                // Clients spell out the features that they do not use. An empty object turns one on.
                let is_off = value.is_empty() && !matches!(value, Json::Object(_));
                if is_off || self.drop_fields.contains(&name) {
                    continue;
                }
                return refuse("is not allowed").map_err(below);
            };
            if value != Json::Null {
                self.value(shape, &mut value).map_err(below)?;
            }
            if !matches!(shape, Shape::Dropped | Shape::One) {
                fields.push((name, value));
            }
        }
        Ok(())
    }

    fn image(&mut self, data: &str) -> Result<(), Refusal> {
        let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
        if !data.bytes().all(is_base64) {
            return refuse("is not base64");
        }
        self.found.images += 1;
        self.found.image_bytes += data.len() as u64;
        Ok(())
    }
}
