//! The workflows through which an unreviewed patch would reach secrets or an operator's machines.
//!
//! It errs towards naming one: path filters and a job's conditions are not evaluated.

mod reach;
#[cfg(test)]
mod tests;
mod trigger;

use crate::workflow::parse_file;
use crate::yaml::Node;
use healhost_base::text::one_line;
use reach::Reach;
use serde::Serialize;
use std::collections::BTreeMap;

const MAX_WORKFLOWS: usize = 512;
const MAX_WORKFLOW_BYTES: usize = 1 << 20;
const MAX_REASONS: usize = 6;

/// How a heal is published.
#[derive(Debug, Clone, Default)]
pub struct Route {
    /// Such as `healhost/abc`.
    pub branch: String,
    pub base: String,
    pub is_fork: bool,
}

/// Both fields are safe to print.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Exposure {
    pub workflow: String,
    pub why: String,
}

/// Each workflow by its path, or why it cannot be read.
type Workflows<'a> = BTreeMap<&'a str, Result<Node, String>>;

/// The workflows that pushing the branch or opening its draft pull request would start, and that
/// can reach secrets or the operator's machines. `workflows` holds paths and contents. The result
/// is sorted by path.
pub fn exposures(workflows: &[(String, Vec<u8>)], route: &Route) -> Vec<Exposure> {
    let read = workflows.iter().enumerate();
    let read = read.map(|(index, (path, bytes))| (path.as_str(), parse(index, bytes)));
    let workflows: Workflows = read.collect();
    let started = trigger::started(&workflows, route);
    let mut reach = Reach::new(&workflows);
    let exposure = |(path, workflow): (&&str, &Result<Node, String>)| {
        let why = match workflow {
            Err(why) => format!("cannot be read, so it may reach anything: {why}"),
            Ok(_) => {
                let start = started.get(path)?;
                let risks = reach.of(path).into_iter();
                let risks = risks.filter(|risk| start.has_secrets || !risk.needs_secrets);
                let mut reasons: Vec<_> = risks.map(|risk| risk.what).collect();
                if start.is_privileged {
                    reasons.insert(
                        0,
                        "has the base's token and secrets, even for a fork".into(),
                    );
                }
                if reasons.len() > MAX_REASONS {
                    reasons.splice(MAX_REASONS.., ["and more".to_owned()]);
                }
                reasons.first()?;
                format!("starts on {}: {}", start.event, reasons.join("; "))
            }
        };
        Some(Exposure {
            workflow: one_line(path, 200),
            why: one_line(&why, 800),
        })
    };
    workflows.iter().filter_map(exposure).collect()
}

fn parse(index: usize, bytes: &[u8]) -> Result<Node, String> {
    if index >= MAX_WORKFLOWS {
        return Err("there are too many workflows".into());
    } else if bytes.len() > MAX_WORKFLOW_BYTES {
        return Err("it is too large".into());
    }
    let root = parse_file(bytes)?;
    // A file of comments is how a workflow is often switched off.
    if root == Node::Null || root.find("on").is_some() {
        Ok(root)
    } else {
        Err("it has no `on`".into())
    }
}
