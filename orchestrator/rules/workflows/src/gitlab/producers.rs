//! Which earlier jobs leave something that a job gets.

use super::job::Job;
use super::pipeline::matrix;
use crate::words::installs;
use crate::yaml::Node;
use std::collections::BTreeSet;

impl Job {
    /// Every job whose files may reach this one, directly or not, whichever rules hold.
    pub(super) fn possible_producers(&self) -> Vec<Job> {
        let mut others: Vec<_> = self.pipeline.jobs().filter(Self::may_produce).collect();
        let mut found = vec![self.clone()];
        let mut asked = BTreeSet::new();
        let mut next = 0;
        while let Some(job) = found.get(next).cloned() {
            next += 1;
            if !asked.insert(job.key.clone()) {
                continue;
            }
            let rules = job.body.get("rules");
            let of_rules = rules.items().iter().filter_map(|rule| rule.find("needs"));
            let mut choices: Vec<_> = of_rules.cloned().collect();
            choices.push(job.body.get("needs"));
            for needs in &choices {
                let takes_from = job.taker(needs, false);
                found.extend(others.extract_if(.., |other| takes_from(other)));
            }
        }
        found.split_off(1)
    }

    /// Whether it leaves files or variables for later jobs.
    pub(super) fn may_produce(&self) -> bool {
        self.has_artifacts() || self.installs()
    }

    fn has_artifacts(&self) -> bool {
        let artifacts = self.body.get("artifacts");
        !artifacts.get("paths").items().is_empty()
            || artifacts.get("untracked") == Node::Bool(true)
            || artifacts.get("reports").find("dotenv").is_some()
    }

    /// A test of whether it gets something from another job, given its `needs`. Unless `by_leg`,
    /// any leg of a job that it needs will do.
    pub(super) fn taker<'a>(&'a self, needs: &'a Node, by_leg: bool) -> impl Fn(&Job) -> bool + 'a {
        let stages = self.pipeline.stages();
        // A cache is only meant to save time, but many jobs install nothing and count on it.
        let wanted = if self.installs() {
            BTreeSet::new()
        } else {
            self.cached_paths()
        };
        move |other| {
            let names = |name: &Node| name.text() == other.key || name.text() == other.name();
            let is_needed = |need: &&Node| {
                names(need.find("job").unwrap_or(need))
                    && need.find("project").or(need.find("pipeline")).is_none()
                    && (!by_leg || self.selects(&need.get("parallel").get("matrix"), other))
            };
            let need = needs.items().iter().find(is_needed);
            let place = |job: &Job| stages.iter().position(|stage| stage == job.stage());
            let is_earlier = place(other) < place(self);
            let gets_artifacts = match (self.body.get("dependencies"), needs) {
                (Node::Null, Node::Null) => is_earlier,
                (Node::Null, _) => need.is_some_and(|it| it.get("artifacts") != Node::Bool(false)),
                (dependencies, _) => dependencies.items().iter().any(names),
            };
            let gets_cache = || !wanted.is_disjoint(&other.cached_paths()) && other.installs();
            other.key != self.key
                && (gets_artifacts && other.has_artifacts()
                    || (is_earlier || need.is_some()) && gets_cache())
        }
    }

    /// Whether a need's `matrix`, which may name this leg's own values, has `other`.
    fn selects(&self, wanted: &Node, other: &Job) -> bool {
        let own = Node::map(self.leg.values.clone());
        let theirs = Node::map(other.leg.values.clone());
        let is_met = |(name, value): &(String, Node)| {
            let inner = value.text().trim_matches(['$', '[', ']', ' ']);
            let value = (inner.strip_prefix("matrix.")).map_or(value.clone(), |it| own.get(it));
            theirs.get_exact(name).text() == value.text()
        };
        *wanted == Node::Null || matrix(wanted).iter().any(|leg| leg.iter().all(is_met))
    }

    /// Whether it has a cache, and its script seems to fill that.
    fn installs(&self) -> bool {
        let lines = self.lines(&["before_script", "script"]);
        !self.cached_paths().is_empty() && lines.iter().any(|line| installs(line))
    }

    fn cached_paths(&self) -> BTreeSet<String> {
        let caches = self.body.get("cache");
        let paths = Vec::from_iter(caches.items().iter().map(|cache| cache.get("paths")));
        let paths = paths.iter().flat_map(Node::items);
        paths
            .map(|path| path.text().trim_end_matches('/').to_owned())
            .collect()
    }
}
