//! The legs of a job's matrix, in CI's order.

use crate::expression::Unknown;
use crate::yaml::Node;

/// GitHub refuses a matrix with more.
const MAX_LEGS: usize = 256;
const MAX_KEYS: usize = 16;
/// Bounds the combinations that exclusions are tried on.
const MAX_COMBINATIONS: usize = 4 * MAX_LEGS;

type Values = Vec<(String, Node)>;

#[derive(Clone, Default)]
pub struct Leg {
    pub values: Node,
    /// How many of the values are its own, and were not added by an `include`.
    pub own: usize,
}

/// A job with no matrix has one leg, which is empty.
pub fn legs(matrix: &Node) -> Result<Vec<Leg>, Unknown> {
    let is_computed = |node: &Node| node.text().contains("${{");
    let mut parts = matrix.entries().iter().map(|(_, values)| values);
    if is_computed(matrix) || parts.any(is_computed) {
        return Err(Unknown);
    }
    let is_axis = |(key, _): &&(String, Node)| key != "include" && key != "exclude";
    let axes = matrix.entries().iter().filter(is_axis);
    let axes: Vec<_> = axes.take(MAX_KEYS).collect();
    let mut all = vec![Values::new(); usize::from(!axes.is_empty())];
    for (key, values) in &axes {
        let extended = all.iter().flat_map(|leg| {
            let with = |value: &Node| [&leg[..], &[(key.clone(), value.clone())]].concat();
            values.items().iter().map(with)
        });
        all = extended.take(MAX_COMBINATIONS).collect();
    }
    let rules = |name| {
        let rules = matrix.get(name);
        let rules = rules.items().iter().take(MAX_LEGS);
        let entries = rules.map(|rule| rule.entries().iter().take(MAX_KEYS).cloned().collect());
        entries.collect::<Vec<Values>>()
    };
    for rule in rules("exclude") {
        all.retain(|leg| !fits(&rule, leg));
    }
    all.truncate(MAX_LEGS);
    let mut added_legs = Vec::new();
    for rule in rules("include") {
        let (fixed, added): (Values, Values) =
            (rule.iter().cloned()).partition(|(key, _)| axes.iter().any(|(axis, _)| axis == key));
        let mut is_new = true;
        for leg in all.iter_mut().filter(|leg| fits(&fixed, leg)) {
            leg.retain(|(key, _)| added.iter().all(|(new, _)| new != key));
            leg.extend(added.iter().cloned());
            leg.truncate(2 * MAX_KEYS);
            is_new = false;
        }
        added_legs.extend(is_new.then_some((rule.len(), rule)));
    }
    let all = all.into_iter().map(|leg| (axes.len(), leg));
    let legs = all.chain(added_legs).map(|(own, values)| Leg {
        values: Node::map(values),
        own,
    });
    let mut legs: Vec<_> = legs.collect();
    legs.extend(legs.is_empty().then(Leg::default));
    Ok(legs)
}

/// Whether `values` has all that `rule` names. A number equals its text.
fn fits(rule: &[(String, Node)], values: &[(String, Node)]) -> bool {
    rule.iter().all(|(key, wanted)| {
        let own = values.iter().find(|(own, _)| own == key);
        own.is_some_and(|(_, value)| match wanted {
            Node::Map(rule) => fits(rule, value.entries()),
            Node::List(_) => wanted == value,
            _ => wanted.text() == value.text(),
        })
    })
}
