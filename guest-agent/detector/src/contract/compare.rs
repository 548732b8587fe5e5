//! Finds where a response departs from a shape.

use std::collections::BTreeMap;

use serde_json::Value;

use super::shape::{Kind, Shape, Step};

/// What is wrong at each path. All the elements of an array share one.
pub type Breaches = BTreeMap<String, String>;

pub fn breaches(shape: &Shape, body: Option<&Value>, strict: bool) -> Breaches {
    let found = Breaches::new();
    let mut comparison = Comparison { strict, found };
    match body {
        Some(body) => comparison.value(shape, body, "$"),
        None => comparison.absence(shape, "$"),
    }
    comparison.found
}

struct Comparison {
    strict: bool,
    found: Breaches,
}

impl Comparison {
    fn value(&mut self, shape: &Shape, value: &Value, path: &str) {
        let (kind, allows) = (Kind::of(value), |kind| shape.kinds.contains(&kind));
        let is_whole = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        if allows(Kind::Any) || (is_whole && allows(Kind::Integer)) {
            return;
        } else if !allows(kind) {
            return self.note(
                path,
                format!("is {}, not {}", kind.name(), shape.describe()),
            );
        }

        let elements = value.as_array().into_iter().flatten();
        let elements = elements.map(|element| (Step::Element, element));
        let members = value.as_object().into_iter().flatten();
        let members = members.map(|(key, member)| (step_for(shape, key), member));
        let mut unseen: BTreeMap<_, _> = shape.children.iter().collect();
        for (step, member) in elements.chain(members) {
            let path = format!("{path}{step}");
            unseen.remove(&step);
            match shape.children.get(&step) {
                Some(child) => self.value(child, member, &path),
                None if self.strict => self.note(&path, "is new, and the check is strict".into()),
                None => {}
            }
        }
        // An empty collection is a breach too. Otherwise a patch could fix any breach inside it by
        // emptying it.
        for (step, child) in unseen {
            if step.container() == kind {
                self.absence(child, &format!("{path}{step}"));
            }
        }
    }

    fn absence(&mut self, shape: &Shape, path: &str) {
        if !shape.kinds.contains(&Kind::Absent) {
            self.note(
                path,
                format!("is missing, and should be {}", shape.describe()),
            );
        }
    }

    fn note(&mut self, path: &str, breach: String) {
        self.found.entry(path.to_owned()).or_insert(breach);
    }
}

fn step_for(shape: &Shape, key: &str) -> Step {
    let steps = [Step::Field(key.to_owned()), Step::Entry];
    let known = steps
        .into_iter()
        .find(|step| shape.children.contains_key(step));
    known.unwrap_or_else(|| Step::for_key(key))
}
