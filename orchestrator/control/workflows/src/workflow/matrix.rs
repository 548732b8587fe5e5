//! The combinations of a job's matrix, in CI's order.

use super::yaml::Node;

/// GitHub refuses a matrix with more.
const MAX_COMBINATIONS: usize = 256;
const MAX_KEYS: usize = 16;

type Combination = Vec<(String, Node)>;

/// A job with no matrix has one combination, which is empty.
pub fn combinations(matrix: &Node) -> Result<Vec<Node>, String> {
    let is_computed = |node: &Node| node.text().contains("${{");
    if is_computed(matrix) || is_computed(&matrix.get("include")) {
        return Err("its matrix is computed in CI".to_owned());
    }
    let is_axis = |(key, _): &&(String, Node)| key != "include" && key != "exclude";
    let axes: Vec<_> = matrix
        .entries()
        .iter()
        .filter(is_axis)
        .take(MAX_KEYS)
        .collect();
    let mut all = vec![Combination::new(); usize::from(!axes.is_empty())];
    for (key, values) in &axes {
        let extended = all.iter().flat_map(|combination| {
            let with = |value: &Node| [&combination[..], &[(key.clone(), value.clone())]].concat();
            values.items().iter().map(with)
        });
        all = extended.take(MAX_COMBINATIONS).collect();
    }
    let rules = |name| {
        let rules = matrix.get(name);
        let rules = rules.items().iter().take(MAX_COMBINATIONS);
        let entries = rules.map(|rule| rule.entries().iter().take(MAX_KEYS).cloned().collect());
        entries.collect::<Vec<Combination>>()
    };
    for rule in rules("exclude") {
        all.retain(|combination| !rule.iter().all(|entry| combination.contains(entry)));
    }
    let original = all.len();
    for rule in rules("include") {
        let (fixed, added): (Combination, Combination) = rule
            .iter()
            .cloned()
            .partition(|(key, _)| axes.iter().any(|(axis, _)| axis == key));
        let mut is_new = true;
        for combination in &mut all[..original] {
            if fixed.iter().all(|entry| combination.contains(entry)) {
                combination.retain(|(key, _)| added.iter().all(|(new, _)| new != key));
                combination.extend(added.iter().cloned());
                combination.truncate(2 * MAX_KEYS);
                is_new = false;
            }
        }
        all.extend(is_new.then_some(rule));
    }
    all.extend(all.is_empty().then(Combination::new));
    Ok(all.into_iter().map(Node::map).collect())
}
