//! The images that the configured checks start. None is ever built here.

use super::finding::{FAILURE, WARNING};
use super::{Finding, Site};
use healhost_config::Repo;
use healhost_pipeline::options::images_of;
use healhost_sandbox::{DEFAULT_IMAGE, Image, Sandbox, is_image_built};
use std::collections::BTreeSet;

fn needed(site: &Site) -> BTreeSet<String> {
    // A manual heal builds its own, so the service must not wait for that.
    let is_needed = |repo: &&Repo| !site.is_served() || repo.why_never_watched().is_none();
    let repos = site.config.repos.iter().filter(is_needed);
    let mut names: BTreeSet<_> = repos
        .flat_map(|repo| images_of(repo, site.config))
        .collect();
    if names.is_empty() {
        names.insert(DEFAULT_IMAGE.to_owned());
    }
    names
}

fn subject(name: &str) -> String {
    format!("image {name}")
}

fn mend(name: &str) -> String {
    format!("run `healhost image build {name}`, or `healhost image import {name} FILE`")
}

/// Only for a state directory that has its own images.
fn absence(site: &Site, name: &str) -> Option<Finding> {
    let why = match is_image_built(site.root, name) {
        Ok(true) => return None,
        Ok(false) => "it is not built, so the first heal must build it".to_owned(),
        Err(why) => why.to_string(),
    };
    Some(Finding::warning(&subject(name), why, mend(name)))
}

/// Reads no artefact.
pub fn look_for(site: &Site) -> Vec<Finding> {
    let built = |name: &str| Finding::ok(&subject(name), "it is built");
    let look = |name: String| absence(site, &name).unwrap_or_else(|| built(&name));
    needed(site).into_iter().map(look).collect()
}

/// Checks each against its manifest, and returns the first that is whole.
pub async fn open(
    site: &Site<'_>,
    sandbox: &Sandbox,
    is_short: bool,
) -> (Vec<Finding>, Option<Image>) {
    // Opening an image writes links, so a full disk refuses a sound one.
    let level = if is_short { WARNING } else { FAILURE };
    let mut findings = Vec::new();
    let mut first = None;
    for name in needed(site) {
        if !site.is_served()
            && let Some(absent) = absence(site, &name)
        {
            findings.push(absent);
            continue;
        }
        findings.push(match sandbox.open_image(&name).await {
            Ok(image) => {
                first.get_or_insert(image);
                Finding::ok(&subject(&name), "it is built, and matches its manifest")
            }
            Err(why) => Finding::new(level, &subject(&name), why, mend(&name)),
        });
    }
    (findings, first)
}
