//! The tools: from a call's arguments to an action, and from the action to what the model is told.
//! An `Err` here is a message for the model, never a fault.

pub mod commands;
pub mod edit;
pub mod read;
mod spec;

use serde_json::Value;

use super::conversation::Call;
use super::report::Outcome;

pub use spec::{SPECS, Spec};

#[derive(Debug)]
pub enum Action<'a> {
    Shell {
        command: &'a str,
        timeout: Option<usize>,
    },
    Read {
        path: &'a str,
        start: Option<usize>,
        lines: Option<usize>,
    },
    Search {
        pattern: &'a str,
        path: Option<&'a str>,
    },
    Edit {
        path: &'a str,
        old: Option<&'a str>,
        new: &'a str,
    },
    Finish(Claim),
}

/// What the model says about its work. It is not trusted.
#[derive(Debug, Clone)]
pub struct Claim {
    pub outcome: Outcome,
    pub summary: String,
    pub confidence: Option<f64>,
    pub risks: Value,
}

impl<'a> Action<'a> {
    pub fn of(call: &'a Call) -> Result<Action<'a>, String> {
        if let Some(defect) = call.defect {
            return Err(defect.to_owned());
        }
        let Some(spec) = SPECS.iter().find(|spec| spec.name == call.name) else {
            let names = SPECS.each_ref().map(|spec| spec.name).join(", ");
            return Err(format!("there is no such tool; the tools are {names}"));
        };
        let names: Vec<_> = spec.parameters.iter().map(|p| p.name).collect();
        // If it were ignored, a misspelt `old` would turn an edit into something else.
        if let Some(name) = call.arguments.keys().find(|k| !names.contains(&k.as_str())) {
            let names = names.join(", ");
            return Err(format!("`{name}` is unknown; the parameters are {names}"));
        }
        let given = Arguments(call);
        Ok(match spec.name {
            "shell" => Action::Shell {
                command: given.text("command")?,
                timeout: given.number("timeout")?,
            },
            "read" => Action::Read {
                path: given.text("path")?.trim(),
                start: given.number("start")?,
                lines: given.number("lines")?,
            },
            "search" => Action::Search {
                pattern: given.text("pattern")?,
                path: given.optional_text("path")?.map(str::trim),
            },
            "edit" => Action::Edit {
                path: given.text("path")?.trim(),
                old: given.optional_text("old")?,
                new: given.text("new")?,
            },
            _ => Action::Finish(given.claim()?),
        })
    }

    /// A line of progress.
    pub fn title(&self) -> String {
        match self {
            Action::Shell { command, .. } => format!("shell: {command}"),
            Action::Read { path, .. } => format!("read: {path}"),
            Action::Search { pattern, .. } => format!("search: {pattern}"),
            Action::Edit { path, .. } => format!("edit: {path}"),
            Action::Finish(claim) => format!("finish: {}", claim.summary),
        }
    }
}

struct Arguments<'a>(&'a Call);

impl<'a> Arguments<'a> {
    /// Models write null, or nothing, for a parameter that they mean to leave out.
    fn optional(&self, name: &str) -> Option<&'a Value> {
        let value = self.0.arguments.get(name);
        value.filter(|value| !value.is_null() && *value != "")
    }

    fn text(&self, name: &str) -> Result<&'a str, String> {
        let text = self.0.arguments.get(name).and_then(Value::as_str);
        text.ok_or_else(|| format!("`{name}` must be given, as a string"))
    }

    fn optional_text(&self, name: &str) -> Result<Option<&'a str>, String> {
        self.optional(name).map(|_| self.text(name)).transpose()
    }

    fn number<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, String> {
        let parse = |value: &Value| {
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            let number = text.trim().trim_end_matches(".0").parse();
            number.map_err(|_| format!("`{name}` must be a plain number"))
        };
        self.optional(name).map(parse).transpose()
    }

    fn claim(&self) -> Result<Claim, String> {
        let outcome = match &*self.text("outcome")?.trim().replace('_', "-") {
            "fixed" => Outcome::Patched,
            "no-fix" => Outcome::NoFix,
            "needs-human" => Outcome::NeedsHuman,
            _ => return Err("`outcome` must be fixed, no-fix or needs-human".to_owned()),
        };
        let confidence = self.number("confidence")?;
        if confidence.is_some_and(|confidence| !(0.0..=1.0).contains(&confidence)) {
            return Err("`confidence` must be from 0 to 1".to_owned());
        }
        Ok(Claim {
            outcome,
            summary: self.text("summary")?.to_owned(),
            confidence,
            risks: self.optional("risks").cloned().unwrap_or_default(),
        })
    }
}
