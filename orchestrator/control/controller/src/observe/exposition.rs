//! Prometheus's text format, version 0.0.4, which node_exporter's text files take too.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
const PREFIX: &str = "healhost_";

/// `metrics --json` prints these types.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Metrics(Vec<Family>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Family {
    name: String,
    #[serde(rename = "type")]
    kind: String,
    help: String,
    samples: Vec<Sample>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Sample {
    name: String,
    labels: BTreeMap<String, String>,
    value: f64,
}

pub type Labels<'a> = &'a [(&'a str, &'a str)];

/// What a sample's value can be made of.
pub trait Number {
    fn value(self) -> f64;
}

macro_rules! numbers {
    ($($kind:ty),*) => {
        $(impl Number for $kind {
            fn value(self) -> f64 {
                self as f64
            }
        })*
    };
}
numbers!(u32, u64, usize, i64, f64);

impl Number for bool {
    fn value(self) -> f64 {
        self.into()
    }
}

impl Metrics {
    pub(super) fn gauge(&mut self, name: &str, help: &str) -> &mut Family {
        self.family("gauge", name, help)
    }

    pub(super) fn counter(&mut self, name: &str, help: &str) -> &mut Family {
        self.family("counter", name, help)
    }

    pub(super) fn histogram(&mut self, name: &str, help: &str) -> &mut Family {
        self.family("histogram", name, help)
    }

    fn family(&mut self, kind: &str, name: &str, help: &str) -> &mut Family {
        self.0.push_mut(Family {
            name: format!("{PREFIX}{name}"),
            kind: kind.to_owned(),
            help: help.to_owned(),
            samples: Vec::new(),
        })
    }
}

impl Family {
    pub fn set(&mut self, value: impl Number) {
        self.add(&[], value);
    }

    pub fn add(&mut self, labels: Labels, value: impl Number) {
        self.add_part("", labels, value);
    }

    /// `buckets` has each upper bound, from the lowest, with how many were no larger.
    pub fn add_histogram(&mut self, labels: Labels, buckets: &[(f64, u64)], sum: f64, count: u64) {
        let finite = (buckets.iter()).map(|(bound, within)| (bound.to_string(), *within));
        for (bound, within) in finite.chain([("+Inf".to_owned(), count)]) {
            self.add_part("_bucket", &[labels, &[("le", &bound)]].concat(), within);
        }
        self.add_part("_sum", labels, sum);
        self.add_part("_count", labels, count);
    }

    fn add_part(&mut self, suffix: &str, labels: Labels, value: impl Number) {
        let labels = labels
            .iter()
            .map(|(name, text)| ((*name).to_owned(), (*text).to_owned()));
        self.samples.push(Sample {
            name: format!("{}{suffix}", self.name),
            labels: labels.collect(),
            value: value.value(),
        });
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for family in &self.0 {
            writeln!(out, "# HELP {} {}", family.name, family.help)?;
            writeln!(out, "# TYPE {} {}", family.name, family.kind)?;
            (family.samples.iter()).try_for_each(|sample| writeln!(out, "{sample}"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let labels = self.labels.iter().map(|(name, text)| {
            let text = text.replace('\\', r"\\").replace('"', "\\\"");
            format!("{name}=\"{}\"", text.replace('\n', r"\n"))
        });
        match &*labels.collect::<Vec<_>>().join(",") {
            "" => write!(out, "{} {}", self.name, self.value),
            labels => write!(out, "{}{{{labels}}} {}", self.name, self.value),
        }
    }
}
