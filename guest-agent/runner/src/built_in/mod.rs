//! The actions that healhost carries out itself. Each runs as a step, in the job's workspace.

mod artifacts;
mod caches;
pub mod checkout;
mod linters;
mod setup;
mod version_files;

use crate::actions::FAULT_VARIABLE;
use crate::process::exec;
use crate::workflow_files::{input, is_on, next_path};
use healhost_base::{Context, Error, Result};
use healhost_workflows::action::BuiltIn;
use std::process::Command;

/// `kind` is a [`BuiltIn`] as JSON, and `reference` is what follows the `@` of its `uses`.
pub fn run(kind: &str, reference: &str) -> Result<()> {
    if let Some(fault) = (std::env::var(FAULT_VARIABLE).ok()).filter(|it| !it.is_empty()) {
        return Err(Error::Declined(fault));
    }
    match serde_json::from_str(kind).context("read an action's name")? {
        BuiltIn::Checkout => checkout::run(),
        BuiltIn::UploadArtifact => artifacts::upload(),
        BuiltIn::DownloadArtifact => artifacts::download(),
        BuiltIn::Cache => caches::restore_or_save(),
        BuiltIn::RestoreCache => caches::restore(),
        BuiltIn::SaveCache => caches::save(),
        BuiltIn::Python => setup::python(),
        BuiltIn::Node => setup::node(),
        BuiltIn::Go => setup::go(),
        BuiltIn::Java => setup::java(),
        BuiltIn::Ruby => setup::ruby(),
        BuiltIn::Rust => setup::rust(reference),
        BuiltIn::StrictRust => setup::strict_rust(),
        BuiltIn::Gradle => setup::gradle(),
        BuiltIn::CodeClimate => input("coverageCommand").map_or(Ok(()), |it| run_script(&it)),
        BuiltIn::Goveralls if input("path-to-profile").is_some() || is_on("parallel-finished") => {
            Ok(())
        }
        BuiltIn::Goveralls => run_script("go test ./..."),
        BuiltIn::Uv => setup::uv(major_version(reference)),
        BuiltIn::Pnpm => setup::pnpm(),
        BuiltIn::PnpmWithRuntime => setup::pnpm_with_runtime(),
        BuiltIn::Poetry => setup::poetry(),
        BuiltIn::Pdm => setup::pdm(),
        BuiltIn::Bun => setup::bun(),
        BuiltIn::Biome => linters::biome(),
        BuiltIn::Ruff => linters::ruff(major_version(reference)),
        BuiltIn::Clippy => linters::clippy(),
        BuiltIn::GolangciLint => linters::golangci_lint(major_version(reference)),
        BuiltIn::Nothing => Ok(()),
    }
}

/// Nothing, for a branch or a commit.
fn major_version(reference: &str) -> Option<u32> {
    reference.strip_prefix('v')?.split('.').next()?.parse().ok()
}

/// Its exit status is the step's.
fn run_script(script: &str) -> Result<()> {
    exec(
        Command::new("/bin/bash")
            .env("PATH", next_path())
            .args(["-ec", script]),
    )
}

/// Whether this step is one of the job that was asked for, and not of an earlier one.
fn is_chosen_job() -> bool {
    std::env::var_os("GITHUB_JOB") == std::env::var_os(crate::act::JOB_VARIABLE)
}
