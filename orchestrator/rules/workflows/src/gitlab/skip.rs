//! Why a job of a pipeline cannot run in a guest.

use super::images::is_for_docker;
use super::job::Job;
use super::pipeline::INCOMPLETE;
use super::variables::{self, REFERENCE, expand, name_in};
use crate::skip::{OPTIONAL_SERVICES, is_named_for_publishing, wrong_machine};
use crate::words::mentions;
use crate::yaml::Node;
use healhost_base::text::one_line;
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const SECRET_WORDS: &[&str] = &[
    "apikey",
    "credentials",
    "key",
    "pass",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "token",
];

static DOCKER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m)(?:^|[;&|(]|sudo) *(?:(?:docker|podman|buildah) +(?:bud|build|buildx|compose|exec|info|login|pull|push|run) |docker-compose |/kaniko/)";
    Regex::new(pattern).expect("the pattern is valid")
});
/// A script sets the variable, or tests whether it is set.
static HANDLED: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r#"([A-Za-z0-9_]+)=|(?:-[nz] +"?\$\{?|\[ +"\$\{?|for +|read +(?:-r +)?)([A-Za-z0-9_]+)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

impl Job {
    /// A clause such as "it needs a GPU", if the job cannot run here.
    pub fn skip_reason(&self) -> Option<String> {
        let of_trigger = |trigger: &Job| {
            let why = trigger.purpose()?;
            Some(format!("{:?} starts it, and {why}", trigger.name()))
        };
        let reason = (self.triggers().iter().find_map(of_trigger))
            .or_else(|| self.purpose().map(str::to_owned))
            .or_else(|| self.lack());
        reason.map(|reason| one_line(&reason, 300))
    }

    /// What it is for, if that is not to test a branch.
    fn purpose(&self) -> Option<&'static str> {
        let has = |key| !matches!(self.body.get(key), Node::Null | Node::Bool(false));
        // Such a job only reads an environment's variables.
        let action = self.body.get("environment").get("action");
        let deploys = has("environment") && !["prepare", "verify"].contains(&action.text());
        let rules = self.body.get("rules");
        let when = |rule: &Node| rule.find("when").cloned().unwrap_or(self.body.get("when"));
        let mut starting = Vec::from_iter(rules.items().iter().cloned());
        starting.retain(|rule| when(rule).text() != "never");
        let is_never = has("rules") && starting.is_empty();
        starting.extend(starting.is_empty().then(Node::default));
        let only = self.body.get("only");
        let only = only.find("refs").unwrap_or(&only);
        let is_for_tags = only.items() == ["tags".into()]
            || (starting.iter()).all(|rule| needs_a_tag(rule.get("if").text()));
        if deploys
            || has("release")
            || has("pages")
            || self.key == "pages" && self.body.find("pages").is_none()
            || is_named_for_publishing(&self.key)
        {
            Some("it deploys, releases or publishes")
        } else if is_never || is_for_tags {
            Some("it runs for neither branches nor merge requests")
        } else if starting.iter().all(|rule| when(rule).text() == "manual") {
            Some("it is started by hand")
        } else {
            None
        }
    }

    /// What it needs, and a guest does not have.
    fn lack(&self) -> Option<String> {
        let has = |key| self.body.get(key) != Node::Null;
        let known = self.variables();
        let texts = |key| Vec::from_iter(self.body.get(key).items().iter().cloned());
        let name_of = |node: &Node| expand(node.find("name").unwrap_or(node).text(), &known);
        let tags = Vec::from_iter(texts("tags").iter().map(name_of));
        let has_docker = |key| texts(key).iter().any(|it| is_for_docker(&name_of(it)));
        let script = self.lines(&["before_script", "script"]).join("\n");
        // Many pipelines give every job that service, and few of their jobs use it.
        let uses_the_service = has_docker("services")
            && (known.contains_key("DOCKER_HOST") || mentions(&script, &["docker"]));
        let is_foreign = |need: &Node| {
            need.find("project").or(need.find("pipeline")).is_some()
                && need.find("job").is_some()
                && need.get("artifacts") != Node::Bool(false)
        };
        let reason = if has("trigger") {
            "it only starts another pipeline"
        } else if has("run") {
            "it has `run` in place of a script"
        } else if (has(INCOMPLETE) || !has("script")) && !self.has_unseen_parts() {
            match self.pipeline.templates.is_empty() {
                true if !has(INCOMPLETE) => "it has no script",
                _ => "a part of it is not in the repository, as a template's job is not",
            }
        } else if let Some(reason) = wrong_machine(&Vec::from_iter(tags.iter().map(|it| &**it))) {
            return Some(reason);
        } else if has_docker("image") || uses_the_service || DOCKER.is_match(&script) {
            "it needs Docker, or builds an image"
        } else if texts("needs").iter().any(is_foreign) {
            "it needs the artifacts of another pipeline"
        } else {
            return Some(format!("it needs the secret {}", self.secret(&script)?));
        };
        Some(reason.to_owned())
    }

    /// GitLab's files do not say which variables are secrets, so this is the first that is named
    /// like one, and that the job uses without setting it, testing for it or having a default.
    fn secret(&self, script: &str) -> Option<String> {
        let declared = [self.body.get("secrets"), self.body.get("id_tokens")];
        if let Some((name, _)) = declared.iter().flat_map(Node::entries).next() {
            return Some(name.clone());
        }
        let handled = HANDLED.captures_iter(script);
        let handled = BTreeSet::from_iter(handled.map(|found| name_in(&found)));
        let own = variables::read(&self.body.get("variables")).into_values();
        let text = Vec::from_iter(own.chain([script.to_owned()])).join("\n");
        let text = expand(&text, &self.variables());
        let mut names = REFERENCE.captures_iter(&text).map(|found| name_in(&found));
        let name = names.find(|name| {
            mentions(name, SECRET_WORDS)
                && *name != "CI_JOB_TOKEN"
                && !name.starts_with("CI_DEPENDENCY_PROXY")
                && !mentions(name, OPTIONAL_SERVICES)
                && !handled.contains(name)
        });
        name.map(str::to_owned)
    }
}

/// Whether a rule's condition plainly cannot hold without a tag.
fn needs_a_tag(condition: &str) -> bool {
    let is_for_tag = |term: &str| {
        let rest = term
            .trim_matches(['(', ')', ' ', '\n'])
            .strip_prefix("$CI_COMMIT_TAG");
        rest.map(str::trim).is_some_and(|rest| {
            ["", "!= null", "!= \"\"", "!= ''"].contains(&rest) || rest.starts_with("=~")
        })
    };
    (condition.split("||")).all(|choice| choice.split("&&").any(is_for_tag))
}
