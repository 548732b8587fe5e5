//! Provides every action that a job uses, so that act downloads none.
//!
//! A built-in action, or one that cannot be had, gets a stand-in that starts this program. So a
//! missing action fails its own step, and the steps before it still run.

use crate::checkout;
use crate::process::{empty_directory, git, write};
use healhost_base::{Context, Result, sha256};
use healhost_jobs::ci::HOME;
use healhost_protocol::layout::{AGENT_BIN, CHECKOUT, JOB};
use healhost_workflows::action::{BuiltIn, DESCRIPTIONS, Remote, parse_description};
use healhost_workflows::yaml::Node;
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The variable that tells a stand-in why its action is missing.
pub const FAULT_VARIABLE: &str = "HEALHOST_ACTION_FAULT";
const MAX_ACTIONS: usize = 256;
/// Those of any built-in action.
const OUTPUTS: [&str; 12] = [
    "cache-hit",
    "cache-matched-key",
    "cache-primary-key",
    "cachekey",
    "download-path",
    "go-version",
    "name",
    "node-version",
    "path",
    "python-path",
    "python-version",
    "rustc_hash",
];

/// Each `OWNER/NAME@REF`, and the directory that stands for it.
pub type Directories = BTreeMap<String, PathBuf>;

#[derive(Default)]
struct StandIn {
    inputs: BTreeSet<String>,
    fault: String,
}

/// `steps` are those with a `uses`. Stand-ins are written below `scratch`.
pub fn provide(steps: &[Node], scratch: &Path) -> Result<Directories> {
    let mut directories = Directories::new();
    let mut stand_ins = BTreeMap::<Remote, StandIn>::new();
    let mut seen = BTreeSet::new();
    let mut waiting = steps.to_vec();
    while let Some(step) = waiting.pop().filter(|_| seen.len() < MAX_ACTIONS) {
        let uses = step.get("uses").text().to_owned();
        let is_new = seen.insert(uses.clone());
        let Some(remote) = Remote::parse(&uses) else {
            let local = uses.strip_prefix("./").filter(|_| is_new);
            let runs = local.and_then(|path| how_it_runs(&Path::new(CHECKOUT).join(path)).ok());
            waiting.extend_from_slice(runs.unwrap_or_default().get("steps").items());
            continue;
        };
        if remote.built_in().is_some() {
            stand_ins.entry(remote.clone()).or_default();
        } else if is_new {
            match usable(&remote) {
                Ok((directory, runs)) => {
                    waiting.extend_from_slice(runs.get("steps").items());
                    directories.insert(key(&remote), directory);
                }
                Err(why) => {
                    let fault = format!("cannot use the action {uses}: {why}");
                    stand_ins.entry(remote.clone()).or_default().fault = fault;
                }
            }
        }
        if let Some(stand_in) = stand_ins.get_mut(&remote) {
            let inputs = step.get("with");
            (stand_in.inputs).extend(inputs.entries().iter().map(|(name, _)| name.clone()));
        }
    }
    for (remote, stand_in) in &stand_ins {
        let directory = scratch.join("stand-ins").join(name(remote));
        let path = directory.join(&remote.directory).join(DESCRIPTIONS[0]);
        write(path, stand_in.description(remote).to_string())?;
        directories.entry(key(remote)).or_insert(directory);
    }
    Ok(directories)
}

/// The files of a repository at one reference. They are kept, so a layer has them.
pub fn fetch(remote: &Remote) -> Result<PathBuf> {
    let directory = Path::new(HOME).join("actions").join(name(remote));
    if !directory.exists() {
        let partial = directory.with_extension("partial");
        empty_directory(&partial)?;
        git(&partial, &["init", "--quiet"])?;
        let fetch = ["fetch", "--quiet", "--depth=1", "--no-tags"];
        let fetched = git(
            &partial,
            &[&fetch[..], &[&remote.url(), &remote.reference]].concat(),
        );
        fetched.context("fetch it from an allowed host or through [git.mirrors]")?;
        git(&partial, &["checkout", "--quiet", "FETCH_HEAD"])?;
        (fs::remove_dir_all(partial.join(".git")).and_then(|()| fs::rename(&partial, &directory)))
            .context("keep an action")?;
    }
    Ok(directory)
}

fn usable(remote: &Remote) -> std::result::Result<(PathBuf, Node), String> {
    let directory = fetch(remote).map_err(|why| why.to_string())?;
    let runs = how_it_runs(&directory.join(&remote.directory))?;
    if runs.get("using").text() == "docker" {
        return Err("it needs Docker".to_owned());
    }
    Ok((directory, runs))
}

fn how_it_runs(directory: &Path) -> std::result::Result<Node, String> {
    let paths = DESCRIPTIONS.map(|name| directory.join(name));
    let path = paths.iter().find(|path| path.exists());
    let content = checkout::read(path.ok_or("it has no action.yml")?)?;
    Ok(parse_description(&content)?.get("runs"))
}

fn key(remote: &Remote) -> String {
    format!("{}@{}", remote.repository, remote.reference)
}

fn name(remote: &Remote) -> String {
    sha256(format!("{}@{}", remote.url(), remote.reference).as_bytes())[..16].to_owned()
}

impl StandIn {
    /// act passes on only the inputs that an action declares.
    fn description(&self, remote: &Remote) -> Value {
        let input = |name: &String| (name.clone(), json!({"description": name}));
        let output = |name: &str| {
            let value = format!("${{{{ steps.main.outputs.{name} }}}}");
            (
                name.to_owned(),
                json!({"description": name, "value": value}),
            )
        };
        let kind = json!(remote.built_in().unwrap_or(BuiltIn::Nothing));
        json!({
            "name": remote.repository,
            "description": "healhost's stand-in",
            "inputs": Map::from_iter(self.inputs.iter().map(input)),
            "outputs": Map::from_iter(OUTPUTS.map(output)),
            "runs": {"using": "composite", "steps": [{
                "id": "main",
                "shell": "bash",
                "env": {FAULT_VARIABLE: self.fault.replace("${{", "{{")},
                "run": format!("{AGENT_BIN}/{JOB} action '{kind}' '{}'", remote.reference),
            }]},
        })
    }
}
