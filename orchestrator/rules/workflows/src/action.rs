//! What a step's `uses` names, and the actions that healhost carries out itself.

use crate::yaml::Node;
use serde::{Deserialize, Serialize};

pub use crate::workflow::parse_file as parse_description;

/// Where a `uses` with no host is from.
pub const DEFAULT_SERVER: &str = "https://github.com";
/// The names that an action's description may have.
pub const DESCRIPTIONS: [&str; 2] = ["action.yml", "action.yaml"];

/// An action or a workflow in another repository.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remote {
    pub server: String,
    /// `OWNER/NAME`.
    pub repository: String,
    pub directory: String,
    pub reference: String,
}

impl Remote {
    /// Nothing, for a local action, an image, or text that is no `uses`.
    pub fn parse(uses: &str) -> Option<Self> {
        let (place, reference) = uses.trim().rsplit_once('@')?;
        // Gitea takes a whole URL.
        let (server, path) = match place.split_once("://") {
            Some((scheme @ ("http" | "https"), rest)) => {
                let (host, path) = rest.split_once('/')?;
                (format!("{scheme}://{host}"), path)
            }
            Some(_) => return None,
            None => (DEFAULT_SERVER.to_owned(), place),
        };
        let names: Vec<_> = path.trim_end_matches('/').split('/').collect();
        let is_plain = |name: &str| {
            !["", ".", ".."].contains(&name)
                && !name.starts_with('-')
                && (name.chars()).all(|c| c.is_alphanumeric() || "._-+".contains(c))
        };
        let (repository, directory) = names.split_at_checked(2)?;
        let mut all = names.iter().copied().chain(reference.split('/'));
        all.all(is_plain).then(|| Self {
            server,
            repository: repository.join("/"),
            directory: directory.join("/"),
            reference: reference.to_owned(),
        })
    }

    pub fn url(&self) -> String {
        format!("{}/{}", self.server, self.repository)
    }

    /// The `uses` that names it without its server.
    pub fn short(&self) -> String {
        let path = format!("{}/{}", self.repository, self.directory);
        format!("{}@{}", path.trim_end_matches('/'), self.reference)
    }

    pub fn built_in(&self) -> Option<BuiltIn> {
        let repository = self.repository.to_lowercase();
        let is_it = |name: &&str| match name.strip_suffix('*') {
            Some(start) => repository.starts_with(start),
            None => repository == *name,
        };
        let (action, _) = BUILT_IN.iter().find(|(_, names)| names.iter().any(is_it))?;
        Some(match (action, &*self.directory) {
            (BuiltIn::Cache, "restore") => BuiltIn::RestoreCache,
            (BuiltIn::Cache, "save") => BuiltIn::SaveCache,
            _ => *action,
        })
    }
}

/// The real ones would ask the forge's API or a vendor's download site, or would upload.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum BuiltIn {
    Checkout,
    UploadArtifact,
    DownloadArtifact,
    Cache,
    RestoreCache,
    SaveCache,
    Python,
    Node,
    Go,
    Java,
    Ruby,
    Rust,
    /// As `Rust`, but warnings are errors unless the step says otherwise.
    StrictRust,
    Gradle,
    /// These two report, but may run the tests first.
    CodeClimate,
    Goveralls,
    Uv,
    Pnpm,
    /// As `Pnpm`, but it also sets up Node or another runtime, and installs.
    PnpmWithRuntime,
    Poetry,
    Pdm,
    Bun,
    Biome,
    /// These three run their linter.
    Ruff,
    Clippy,
    GolangciLint,
    Nothing,
}

impl BuiltIn {
    pub fn of(step: &Node) -> Option<Self> {
        Remote::parse(step.get("uses").text())?.built_in()
    }
}

const BUILT_IN: &[(BuiltIn, &[&str])] = &[
    (BuiltIn::Checkout, &["actions/checkout"]),
    (BuiltIn::UploadArtifact, &["actions/upload-artifact"]),
    (BuiltIn::DownloadArtifact, &["actions/download-artifact"]),
    (
        BuiltIn::Cache,
        &["actions/cache", "buildjet/cache", "useblacksmith/cache"],
    ),
    (
        BuiltIn::Python,
        &["actions/setup-python", "deadsnakes/action"],
    ),
    (BuiltIn::Node, &["actions/setup-node"]),
    (BuiltIn::Go, &["actions/setup-go"]),
    (BuiltIn::Java, &["actions/setup-java"]),
    (BuiltIn::Ruby, &["ruby/setup-ruby", "actions/setup-ruby"]),
    (
        BuiltIn::Rust,
        &[
            "actions-rs/toolchain",
            "dtolnay/rust-toolchain",
            "hecrj/setup-rust-action",
        ],
    ),
    (
        BuiltIn::Uv,
        &[
            "astral-sh/setup-uv",
            "hynek/setup-cached-uv",
            "yezz123/setup-uv",
        ],
    ),
    (
        BuiltIn::StrictRust,
        &["actions-rust-lang/setup-rust-toolchain"],
    ),
    (
        BuiltIn::Gradle,
        &["gradle/actions", "gradle/gradle-build-action"],
    ),
    (BuiltIn::CodeClimate, &["paambaati/codeclimate-action"]),
    (BuiltIn::Goveralls, &["shogo82148/actions-goveralls"]),
    (BuiltIn::Pnpm, &["pnpm/action-setup"]),
    (BuiltIn::PnpmWithRuntime, &["pnpm/setup"]),
    (BuiltIn::Pdm, &["pdm-project/setup-pdm"]),
    (BuiltIn::Bun, &["oven-sh/setup-bun"]),
    (BuiltIn::Biome, &["biomejs/setup-biome"]),
    (BuiltIn::Ruff, &["astral-sh/ruff-action"]),
    (BuiltIn::Clippy, &["actions-rs/clippy-check"]),
    (BuiltIn::GolangciLint, &["golangci/golangci-lint-action"]),
    (
        BuiltIn::Poetry,
        &[
            "abatilo/actions-poetry",
            "gr1n/setup-poetry",
            "snok/install-poetry",
        ],
    ),
    (
        BuiltIn::Nothing,
        &[
            // They only save time.
            "gradle/wrapper-validation-action",
            "hendrikmuhs/ccache-action",
            "mozilla-actions/sccache-action",
            "swatinem/rust-cache",
            // Uploads and reports.
            "actions/upload-pages-artifact",
            "andremiras/coveralls-python-action",
            "codacy/*",
            "codecov/*",
            "coverallsapp/*",
            "dorny/test-reporter",
            "enricomi/publish-unit-test-result-action",
            "marocchino/sticky-pull-request-comment",
            "mikepenz/action-junit-report",
            "slackapi/*",
            "sonarsource/*",
            "test-summary/action",
            // They manage the runner or the run.
            "jlumbroso/free-disk-space",
            "mxschmitt/action-tmate",
            "rokroskar/workflow-run-cleanup-action",
            "step-security/harden-runner",
            "styfle/cancel-workflow-action",
        ],
    ),
];
