//! Why a job cannot run in a guest, and which of its steps only report.

use crate::action::{BuiltIn, Remote};
use crate::job::{Job, Level};
use crate::yaml::Node;
use healhost_base::text::one_line;
use regex::Regex;
use std::sync::LazyLock;

const PUBLISHING: &[&str] = &["deploy", "deployment", "release", "publish"];
const CHECKING: &[&str] = &["test", "tests", "lint", "check", "checks", "build"];
const OTHER_SYSTEMS: &[&str] = &[
    "windows", "macos", "osx", "freebsd", "arm", "arm64", "aarch64", "ppc64le", "s390x",
];
const GPUS: &[&str] = &["gpu", "cuda", "nvidia", "rocm"];
/// Services that only hear of a run, or only make it faster.
const OPTIONAL_SERVICES: &[&str] = &[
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
const UPLOADERS: &[&str] = &["codecov", "coveralls", "goveralls"];

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\$\{\{[^}]{0,200}?(?-u:\b)secrets(?:\.|\[')([A-Za-z0-9_]+)";
    Regex::new(pattern).expect("the pattern is valid")
});

impl Job {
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
        let names = format!("{} {}", self.id, self.scope.text_or(&job.get("name"), ""));
        let uses = |action| steps.iter().any(|step| BuiltIn::of(step) == Some(action));
        let has_no_code = job.find("uses").is_none()
            && !uses(BuiltIn::Checkout)
            && !uses(BuiltIn::DownloadArtifact);
        let actions = steps
            .iter()
            .map(|step| step.get("uses").text().to_lowercase());
        let actions: Vec<_> = actions.collect();
        let is_scan = |action: &String| SCANS.iter().any(|it| action.starts_with(it));
        if mentions(&names, PUBLISHING) && !mentions(&names, CHECKING) {
            Some("it deploys, releases or publishes".to_owned())
        } else if let Some(reason) = self.wrong_machine() {
            Some(reason)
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

    /// The first secret that its work depends on. A step that tests for its secret can do without.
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
    let commands = script.split(['\n', ';', '&']).map(str::trim);
    let commands = commands.filter(|it| !it.is_empty() && !it.starts_with('#'));
    let (preparations, rest): (Vec<_>, Vec<_>) = commands.partition(|command| {
        mentions(command, &["install"]) || command.starts_with("coverage xml")
    });
    // A step that installs more than the uploader is needed by later ones.
    let is_for_uploader = |it: &&str| mentions(it, UPLOADERS) || it.starts_with("coverage");
    let uploads = |it: &&str| mentions(it, UPLOADERS) && !mentions(it, RUNS_TESTS);
    !rest.is_empty() && rest.iter().all(uploads) && preparations.iter().all(is_for_uploader)
}

/// An uploader's name beside one of these is only an option, such as an output format.
const RUNS_TESTS: &[&str] = &[
    "test", "tests", "pytest", "tox", "nox", "jest", "mocha", "cargo", "mvn", "mvnw", "gradlew",
    "make", "mix", "npm", "pnpm", "yarn",
];

fn mentions(text: &str, wanted: &[&str]) -> bool {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| wanted.iter().any(|it| it.eq_ignore_ascii_case(word)))
}
