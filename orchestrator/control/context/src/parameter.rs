//! What a fixer may choose in a query. None of it is free text, and no refusal quotes a value.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::fmt;

const MAX_NAME: usize = 32;
const MAX_ID: usize = 128;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(transparent)]
pub struct Parameters(pub BTreeMap<String, Parameter>);

#[derive(Debug, Clone, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "lowercase",
    deny_unknown_fields,
    expecting = "a table whose `type` is integer, choice or id"
)]
pub enum Parameter {
    Integer {
        min: i64,
        max: i64,
        default: Option<i64>,
    },
    Choice {
        values: Vec<String>,
        default: Option<String>,
    },
    Id {
        alphabet: Alphabet,
        max_length: usize,
    },
}

/// None has a character that means anything in a path, or could end a quoted string.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Alphabet {
    Digits,
    Hex,
    Word,
}

/// A value that its parameter accepts.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
pub enum Argument {
    Number(i64),
    Text(String),
}

pub type Arguments = BTreeMap<String, Argument>;

/// Whether a query or a parameter may be called so.
pub fn is_name(text: &str) -> bool {
    Alphabet::Word.spells(text, MAX_NAME)
}

impl Parameters {
    pub fn validate(&self) -> Result<(), String> {
        self.0.iter().try_for_each(|(name, parameter)| {
            let checked = if is_name(name) {
                parameter.validate()
            } else {
                Err("its name must be up to 32 letters, digits, `-` and `_`")
            };
            checked.map_err(|why| format!("the parameter {name:?} is wrong: {why}"))
        })
    }

    /// A value for each parameter, from what the fixer gave and the defaults.
    pub fn bind(&self, given: &Map<String, Value>) -> Result<Arguments, String> {
        if given.keys().any(|name| !self.0.contains_key(name)) {
            let names: Vec<_> = self.0.keys().map(String::as_str).collect();
            return Err(match names.join(", ") {
                none if none.is_empty() => "it takes no parameter".to_owned(),
                names => format!("its only parameters are {names}"),
            });
        }
        let bind = |(name, parameter): (&String, &Parameter)| {
            let text = match given.get(name) {
                None => parameter.default(),
                Some(Value::String(text)) => Some(text.clone()),
                Some(Value::Number(number)) => Some(number.to_string()),
                Some(_) => None,
            };
            let argument = text.and_then(|text| parameter.accept(text));
            let wrong = || format!("{name} must be {parameter}");
            Ok((name.clone(), argument.ok_or_else(wrong)?))
        };
        self.0.iter().map(bind).collect()
    }
}

impl Parameter {
    fn validate(&self) -> Result<(), &'static str> {
        let is_unfit = |value: &String| value.is_empty() || value.contains(char::is_control);
        match self {
            Self::Integer { min, max, .. } if min > max => Err("`min` is above `max`"),
            Self::Choice { values, .. } if values.is_empty() || values.iter().any(is_unfit) => {
                Err("`values` must list at least one, each a line of text")
            }
            Self::Id { max_length, .. } if !(1..=MAX_ID).contains(max_length) => {
                Err("`max_length` must be from 1 to 128")
            }
            _ if (self.default()).is_some_and(|text| self.accept(text).is_none()) => {
                Err("it would refuse its own `default`")
            }
            _ => Ok(()),
        }
    }

    fn default(&self) -> Option<String> {
        match self {
            Self::Integer { default, .. } => default.map(|number| number.to_string()),
            Self::Choice { default, .. } => default.clone(),
            Self::Id { .. } => None,
        }
    }

    fn accept(&self, text: String) -> Option<Argument> {
        let is_accepted = match self {
            Self::Integer { min, max, .. } => {
                let number = text.parse().ok().filter(|it| (min..=max).contains(&it));
                return number.map(Argument::Number);
            }
            Self::Choice { values, .. } => values.contains(&text),
            Self::Id {
                alphabet,
                max_length,
            } => alphabet.spells(&text, *max_length),
        };
        is_accepted.then_some(Argument::Text(text))
    }

    /// Some servers decode a path before they split it, so encoding a slash is not enough.
    pub fn could_leave_its_segment(&self) -> bool {
        let leaves =
            |value: &String| value.contains(['/', '\\']) || value.bytes().all(|byte| byte == b'.');
        matches!(self, Self::Choice { values, .. } if values.iter().any(leaves))
    }
}

impl Alphabet {
    fn spells(self, text: &str, longest: usize) -> bool {
        let holds = |byte: u8| match self {
            Self::Digits => byte.is_ascii_digit(),
            Self::Hex => byte.is_ascii_hexdigit() || byte == b'-',
            Self::Word => byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'),
        };
        (1..=longest).contains(&text.len()) && text.bytes().all(holds)
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer { min, max, .. } => write!(formatter, "an integer from {min} to {max}"),
            Self::Choice { values, .. } => write!(formatter, "one of {values:?}"),
            Self::Id {
                alphabet,
                max_length,
            } => {
                let characters = match alphabet {
                    Alphabet::Digits => "digits",
                    Alphabet::Hex => "hex digits and `-`",
                    Alphabet::Word => "letters, digits, `-` and `_`",
                };
                write!(formatter, "an id of up to {max_length} {characters}")
            }
        }?;
        (self.default()).map_or(Ok(()), |text| write!(formatter, " ({text} by default)"))
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}
