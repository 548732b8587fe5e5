//! The minimal kernel: Debian's source, compiled with `kernel-config/minimal.config`.
//!
//! ```text
//! look_up ─┬─ cached ──────────────────────────────────────────┬─▶ a copy in the image
//!          └─ configure ─▶ check the options ─▶ compile ─▶ keep ┘
//! ```

mod cache;
mod options;

use crate::script::{bootstrap, complete};
use cache::Cache;
use healhost_base::{Context, Error, Result, Store, sha256};
use std::fs;
use std::path::{Path, PathBuf};

/// What a recipe's `kernel` says to get this one.
pub const MINIMAL: &str = "minimal";

const BUILD: &str = include_str!("../../../../../kernel-config/build.sh");
const FRAGMENT: &str = include_str!("../../../../../kernel-config/minimal.config");
/// A kernel does not depend on an image's programs, so one suite's serves every base.
const SUITE: &str = "bookworm";
const SOURCE: &str = "linux-source-6.12";
const TOOLCHAIN: &str = "bc bison flex gcc libc6-dev libelf-dev make";
/// The room that the toolchain, the source and the objects take.
const COMPILE_MIB: u64 = 3072;
const CLAIM: &str = "kernel";

/// Puts `kernel` into `directory`, and starts its `packages` with the source's name and version.
pub async fn provide(
    store: &Store,
    directory: &Path,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<()> {
    let claim = match store.try_claim(CLAIM)? {
        Some(claim) => claim,
        None => {
            progress("waiting for the kernel of another build");
            store.claim_in_turn(CLAIM).await?
        }
    };
    let work = claim.path();
    stage("look_up", work, progress).await?;
    let version = fs::read_to_string(work.join("version")).context("read the kernel's version")?;
    let source = format!("{SOURCE} {}", version.trim());

    let cache = Cache::open(store)?;
    let key = key(&source, FRAGMENT);
    let kernel = match cache.find(&key)? {
        Some(kernel) => {
            progress(&format!("reusing the kernel compiled from {source}"));
            kernel
        }
        None => {
            store.require_space(COMPILE_MIB, "compiling the kernel")?;
            progress(&format!("fetching {source} and a compiler"));
            cache.keep(&key, &compile(&source, work, progress).await?)?
        }
    };
    fs::copy(kernel, directory.join("kernel"))
        .and_then(|_| fs::write(directory.join("packages"), source + "\n"))
        .context("copy the kernel into the image")
}

/// Changes with all that decides what is compiled, which the fragment's comments do not.
fn key(source: &str, fragment: &str) -> String {
    let settings: Vec<_> = options::settings(fragment).collect();
    let inputs = serde_json::json!([source, settings, TOOLCHAIN, BUILD]);
    sha256(inputs.to_string().as_bytes())
}

async fn compile(source: &str, work: &Path, progress: &(dyn Fn(&str) + Sync)) -> Result<PathBuf> {
    fs::write(work.join("fragment"), FRAGMENT).context("write the kernel's options")?;
    stage("configure", work, progress).await?;
    let config = fs::read_to_string(work.join("config")).context("read the kernel's options")?;
    require_options(source, FRAGMENT, &config)?;
    stage("compile", work, progress).await?;
    Ok(work.join("kernel"))
}

/// Kconfig drops, without a word, an option that was renamed or that lacks a dependency.
fn require_options(source: &str, fragment: &str, config: &str) -> Result<()> {
    let unmet = options::unmet(fragment, config);
    if unmet.is_empty() {
        return Ok(());
    }
    Err(Error::Internal(format!(
        "cannot build the minimal kernel: {source} does not accept `{}`; \
         use an image with Debian's kernel, or a newer healhost",
        unmet.join("`, `")
    )))
}

async fn stage(name: &str, work: &Path, progress: &(dyn Fn(&str) + Sync)) -> Result<()> {
    let mut script = bootstrap(BUILD, SUITE, TOOLCHAIN, work)?;
    script.arg(name).env("SOURCE", SOURCE);
    complete(script, "build the minimal kernel", progress).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn a_new_source_or_option_is_compiled_again_and_a_new_comment_is_not() {
        let first = key("linux 1", "CONFIG_A=y");
        assert_eq!(first, key("linux 1", "# Why.\n\nCONFIG_A=y\n"));
        assert_ne!(first, key("linux 2", "CONFIG_A=y"));
        assert_ne!(first, key("linux 1", "CONFIG_A=y\n# CONFIG_B is not set"));
    }

    #[test]
    fn a_lost_option_fails_the_build_by_name() {
        let fragment = "CONFIG_A=y\nCONFIG_B=y\nCONFIG_C=y";
        require_options("linux 1", fragment, fragment).unwrap();
        let error = require_options("linux 1", fragment, "CONFIG_B=y").unwrap_err();
        let words = "linux 1 does not accept `CONFIG_A=y`, `CONFIG_C=y`;";
        assert!(error.to_string().contains(words), "{error}");
    }

    #[test]
    fn the_fragment_sets_each_option_once_and_hides_none_in_a_comment() {
        let mut names = BTreeSet::new();
        for line in options::settings(FRAGMENT) {
            let name = options::name(line).unwrap();
            assert!(names.insert(name), "{name} is set twice");
        }
        let mentions = FRAGMENT.lines().filter(|line| line.contains("CONFIG_"));
        assert_eq!(names.len(), mentions.count());
    }
}
