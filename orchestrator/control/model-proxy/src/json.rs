//! A guest's JSON. Unlike `serde_json::Value` it refuses a repeated key, which two parsers may
//! read differently, and keeps the order of keys, which is part of a tool's prompt.

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserializer, Serialize, Serializer};
use serde_json::{Number, Value};
use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

/// A value takes far more memory than its text.
const MAX_VALUES: usize = 200_000;

#[derive(Debug, Clone, PartialEq)]
pub enum Json {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut deserializer = serde_json::Deserializer::from_slice(bytes);
        let parsed = Reader(&Cell::new(0)).deserialize(&mut deserializer);
        let parsed = parsed.and_then(|json| deserializer.end().map(|()| json));
        parsed.map_err(|cause| format!("its body is not usable JSON: {cause}"))
    }

    /// Null if there is no such field.
    pub fn get(&self, name: &str) -> &Self {
        let Self::Object(fields) = self else {
            return &Self::Null;
        };
        fields
            .iter()
            .find(|field| field.0 == name)
            .map_or(&Self::Null, |field| &field.1)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Self> {
        let Self::Object(fields) = self else {
            return None;
        };
        fields
            .iter_mut()
            .find(|field| field.0 == name)
            .map(|field| &mut field.1)
    }

    /// Removes a field, and returns it or null.
    pub fn take(&mut self, name: &str) -> Self {
        let Self::Object(fields) = self else {
            return Self::Null;
        };
        let index = fields.iter().position(|field| field.0 == name);
        index.map_or(Self::Null, |index| fields.remove(index).1)
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.put(name, value.into().into());
    }

    pub fn put(&mut self, name: &str, value: Self) {
        self.take(name);
        if let Self::Object(fields) = self {
            fields.push((name.to_owned(), value));
        }
    }

    pub fn text(&self) -> Option<&str> {
        let Self::Text(text) = self else { return None };
        Some(text)
    }

    pub fn count(&self) -> Option<u64> {
        let Self::Number(number) = self else {
            return None;
        };
        number.as_u64()
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Null | Self::Bool(false) => true,
            Self::Text(text) => text.is_empty(),
            Self::List(items) => items.is_empty(),
            Self::Object(fields) => fields.is_empty(),
            Self::Bool(true) | Self::Number(_) => false,
        }
    }

    /// The length of its text when every comma and colon has a space after it, as in a prompt.
    pub fn weight(&self) -> u64 {
        let quoted = |text: &str| {
            let escapes = text.bytes().map(|byte| match byte {
                b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
                ..b' ' => 6,
                _ => 1,
            });
            escapes.sum::<u64>() + 2
        };
        match self {
            Self::Null | Self::Bool(_) => 5,
            Self::Number(number) => number.to_string().len() as u64,
            Self::Text(text) => quoted(text),
            Self::List(items) => 2 + items.iter().map(|item| item.weight() + 2).sum::<u64>(),
            Self::Object(fields) => {
                2 + fields
                    .iter()
                    .map(|(name, value)| quoted(name) + value.weight() + 4)
                    .sum::<u64>()
            }
        }
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(flag),
            Value::Number(number) => Self::Number(number),
            Value::String(text) => Self::Text(text),
            Value::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Value::Object(fields) => Self::Object(
                fields
                    .into_iter()
                    .map(|(name, value)| (name, value.into()))
                    .collect(),
            ),
        }
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(flag) => flag.serialize(serializer),
            Self::Number(number) => number.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(name, value)| (name, value)))
            }
        }
    }
}

/// Counts the values that it has read.
#[derive(Clone, Copy)]
struct Reader<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        if self.0.replace(self.0.get() + 1) >= MAX_VALUES {
            return Err(Error::custom(format!(
                "it has more than {MAX_VALUES} values"
            )));
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Json;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Json, E> {
        Ok(Json::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json, E> {
        Ok(Json::Number(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json, E> {
        Ok(Json::Number(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Json, E> {
        Ok(Value::from(number).into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(Json::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Json, A::Error> {
        let items = std::iter::from_fn(|| access.next_element_seed(self).transpose());
        items.collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Json, A::Error> {
        let mut fields = Vec::new();
        while let Some(name) = access.next_key::<String>()? {
            fields.push((name, access.next_value_seed(self)?));
        }
        let mut seen = HashSet::new();
        if let Some((name, _)) = fields.iter().find(|(name, _)| !seen.insert(name)) {
            return Err(Error::custom(format!("the key `{name:.60}` is repeated")));
        }
        Ok(Json::Object(fields))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeded;
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;

    fn any_json() -> impl Strategy<Value = Json> {
        let text = || vec(any::<char>(), 0..8).prop_map(String::from_iter);
        let leaf = prop_oneof![
            Just(Json::Null),
            any::<bool>().prop_map(Json::Bool),
            any::<i64>().prop_map(|number| Json::Number(number.into())),
            text().prop_map(Json::Text),
        ];
        leaf.prop_recursive(4, 40, 5, move |inner| {
            prop_oneof![
                vec(inner.clone(), 0..5).prop_map(Json::List),
                btree_map(text(), inner, 0..5)
                    .prop_map(|map| Json::Object(map.into_iter().rev().collect())),
            ]
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn json_keeps_its_order_and_weighs_at_least_its_bytes(json in any_json()) {
            let bytes = serde_json::to_vec(&json).unwrap();
            prop_assert!(json.weight() >= bytes.len() as u64);
            prop_assert_eq!(Json::parse(&bytes), Ok(json));
        }
    }
}
