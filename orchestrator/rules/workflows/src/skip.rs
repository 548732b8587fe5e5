//! Why a job cannot run in a guest, and which of its steps only report.

use crate::action::{BuiltIn, Remote};
use crate::caches;
use crate::job::{ActionsJob, Level};
use crate::words::mentions;
use crate::yaml::Node;
use healhost_base::text::one_line;
use regex::Regex;
use std::sync::LazyLock;

const PUBLISHING: &[&str] = &["deploy", "deployment", "release", "publish"];
const CHECKING: &[&str] = &["test", "tests", "lint", "check", "checks", "build"];
const OTHER_SYSTEMS: &[&str] = &[
    "windows", "win32", "win64", "darwin", "macos", "osx", "freebsd", "arm", "arm64", "aarch64",
    "ppc64le", "s390x",
];
const GPUS: &[&str] = &["gpu", "cuda", "nvidia", "rocm"];
/// Services that only hear of a run, or only make it faster.
pub(crate) const OPTIONAL_SERVICES: &[&str] = &[
    "cache",
    "cachix",
    "codacy",
    "codeclimate",
    "codecov",
    "coverage",
    "coveralls",
    "deepsource",
    "develocity",
    "discord",
    "goveralls",
    "gradle",
    "nx",
    "reporter",
    "sccache",
    "slack",
    "sonar",
    "turbo",
];
const SCANS: [&str; 3] = [
    "actions/dependency-review-action@",
    "github/codeql-action/analyze@",
    "ossf/scorecard-action@",
];
const PUBLISHERS: [&str; 2] = ["actions/deploy-pages@", "pypa/gh-action-pypi-publish@"];
const UPLOADERS: &[&str] = &["codecov", "coveralls", "goveralls"];

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\$\{\{[^}]{0,200}?(?-u:\b)secrets(?:\.|\[')([A-Za-z0-9_]+)( *\|\|)?";
    Regex::new(pattern).expect("the pattern is valid")
});

/// The last is a free-threaded Python.
static OTHER_IMPLEMENTATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(pypy|graalpy|jruby|truffleruby|3\.[0-9.]+t)").expect("the pattern is valid")
});

impl ActionsJob {
    /// A clause such as "it needs a GPU", if the job cannot run here.
    pub fn skip_reason(&self) -> Option<String> {
        let reason = match &self.fault {
            Some(fault) => Some(fault.clone()),
            None if self.event().is_empty() => {
                Some("it runs for neither branches nor pull requests".to_owned())
            }
            None => self.levels.iter().find_map(Level::skip_reason),
        };
        reason.map(|reason| one_line(&reason, 300))
    }
}

impl Level {
    pub(crate) fn skip_reason(&self) -> Option<String> {
        let job = self.job();
        let steps = self.steps();
        // A leg may be named for a build's profile, as in "cargo (release)".
        let title = job.get("name");
        let title = title.text().split(['(', '$']).next().unwrap_or_default();
        let names = format!("{} {title}", self.id);
        let uses = |action| steps.iter().any(|step| BuiltIn::of(step) == Some(action));
        let has_no_code = job.find("uses").is_none()
            && !uses(BuiltIn::Checkout)
            && !uses(BuiltIn::DownloadArtifact)
            && caches::counted_on(&job).is_empty();
        let actions = steps
            .iter()
            .map(|step| step.get("uses").text().to_lowercase());
        let actions: Vec<_> = actions.collect();
        let is_scan = |action: &String| SCANS.iter().any(|it| action.starts_with(it));
        // With a condition, publishing may be the last step of a job that tests.
        let always_publishes = steps.iter().zip(&actions).any(|(step, action)| {
            let is_publisher = PUBLISHERS.iter().any(|it| action.starts_with(it));
            is_publisher && step.find("if").is_none() && !self.may_fail(step)
        });
        if is_named_for_publishing(&names) || always_publishes {
            Some("it deploys, releases or publishes".to_owned())
        } else if let Some(reason) = self.wrong_machine() {
            Some(reason)
        } else if let Some(version) = steps.iter().find_map(|it| self.other_implementation(it)) {
            Some(format!(
                "it needs {version}, which healhost does not provide"
            ))
        } else if has_no_code && job.find("needs").is_some() {
            Some("it only follows other jobs, and checks out no code".to_owned())
        } else if has_no_code && !steps.is_empty() && actions.iter().all(|it| !it.is_empty()) {
            Some("it checks out no code, and runs no script".to_owned())
        } else if actions.iter().any(is_scan) {
            Some("it is a scan that needs the forge's own services".to_owned())
        } else {
            let secret = self.secret(&job, &steps)?;
            Some(format!("it needs the secret {secret}"))
        }
    }

    pub(crate) fn wrong_machine(&self) -> Option<String> {
        let runner = self.scope.resolve(&self.job().get("runs-on"));
        wrong_machine(&runner.scalars())
    }

    pub(crate) fn may_fail(&self, step: &Node) -> bool {
        self.scope.resolve(&step.get("continue-on-error")) == Node::Bool(true)
    }

    /// A version that `step` sets up, and that is not of the language's usual interpreter.
    fn other_implementation(&self, step: &Node) -> Option<String> {
        let input = match BuiltIn::of(step).filter(|_| !self.may_fail(step))? {
            BuiltIn::Python | BuiltIn::Uv | BuiltIn::Pdm => "python-version",
            BuiltIn::Ruby => "ruby-version",
            _ => return None,
        };
        let versions = self.scope.text_or(&step.get("with").get(input), "");
        let mut versions = versions.split_whitespace();
        (versions.find(|it| OTHER_IMPLEMENTATION.is_match(it))).map(str::to_owned)
    }

    /// The first secret that its work depends on. A step that tests for its secret, or has a
    /// fallback for it, can do without.
    fn secret(&self, job: &Node, steps: &[Node]) -> Option<String> {
        let conditions: Vec<_> = steps.iter().map(|step| step.get("if")).collect();
        let is_tested = |name: &str| conditions.iter().any(|it| it.text().contains(name));
        let needs_none = |step: &&Node| {
            let condition = step.get("if");
            // A step that is only for some branches, tags or repositories is not the job's work.
            let is_special = (["github.ref", "github.repository", "fork"].iter())
                .any(|word| condition.text().contains(word));
            is_special || BuiltIn::of(step).is_some() || only_reports(step)
        };
        let mut places = vec![self.scope.env.clone(), job.only(&["container", "services"])];
        places.extend(steps.iter().filter(|step| !needs_none(step)).cloned());
        let texts = places.iter().flat_map(Node::scalars);
        let found = texts.flat_map(|text| SECRET.captures_iter(text));
        let found = found.filter(|found| found.get(2).is_none());
        found.map(|found| found[1].to_owned()).find(|name| {
            !["GITHUB_TOKEN", "GITEA_TOKEN"].contains(&&*name.to_uppercase())
                && !mentions(name, OPTIONAL_SERVICES)
                && !is_tested(name)
        })
    }
}

/// Why a job with these labels in its `runs-on` cannot run here.
pub fn wrong_machine(labels: &[&str]) -> Option<String> {
    labels.iter().find_map(|label| match label {
        _ if label.contains("${{") => None,
        _ if mentions(label, GPUS) => Some(format!("it needs a GPU ({label})")),
        _ if mentions(label, OTHER_SYSTEMS) => {
            Some(format!("it runs on {label}, and not on x86-64 Linux"))
        }
        _ => None,
    })
}

/// Whether a step does nothing but send coverage or findings to a service.
pub fn only_reports(step: &Node) -> bool {
    if let Some(remote) = Remote::parse(step.get("uses").text()) {
        return remote.directory == "upload-sarif";
    }
    let script = step.get("run").text().replace("\\\n", " ");
    let commands = script.split(['\n', ';', '&', '|']).map(str::trim);
    let commands: Vec<_> = commands
        .filter(|it| !it.is_empty() && !it.starts_with('#'))
        .collect();
    let is_for_it = |command: &&str| is_upload(command) || is_preparation(command);
    commands.iter().any(|it| is_upload(it)) && commands.iter().all(is_for_it)
}

fn is_upload(command: &str) -> bool {
    let launchers = [
        "npx", "uvx", "python", "python3", "-m", "poetry", "uv", "run",
    ];
    let mut words = command.split_whitespace();
    match words.find(|word| !launchers.contains(word)) {
        Some("codecov" | "./codecov" | "codecovcli" | "coveralls") => true,
        // Without a profile, it runs the tests itself.
        Some("goveralls") => command.contains("-coverprofile"),
        Some("bash") => command.contains("<(curl") && mentions(command, UPLOADERS),
        _ => false,
    }
}

/// It installs an uploader and nothing else, or prints coverage for one.
fn is_preparation(command: &str) -> bool {
    match command.split_once(" install ") {
        Some((_, packages)) => {
            let mut packages = packages
                .split_whitespace()
                .filter(|it| !it.starts_with('-'));
            packages.all(|package| mentions(package, UPLOADERS))
        }
        None => ["coverage xml", "cat "]
            .iter()
            .any(|it| command.starts_with(it)),
    }
}

pub(crate) fn is_named_for_publishing(name: &str) -> bool {
    mentions(name, PUBLISHING) && !mentions(name, CHECKING)
}
