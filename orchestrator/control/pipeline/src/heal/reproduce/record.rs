//! Record: run a detector on the base, and keep what it sees. It takes the place of reproduce.

use crate::destination::Destination;
use crate::heal::job::{Measure, Role};
use crate::heal::{Prepared, Step, Stop};
use healhost_base::{Context, Error, Result, sha256};
use healhost_domain::{Outcome, State};
use healhost_gate::{Scripts, check_path};
use healhost_git::mirror::Source;
use healhost_jobs::detector::{RECORD_VARIABLE, RECORDED};
use std::path::{Path, PathBuf};

/// Where `healhost record` was told to write.
pub struct Recording {
    pub output: Option<PathBuf>,
    pub may_replace: bool,
}

impl Recording {
    /// Without `--output`, it is the file that the check names, in the repository's work tree.
    pub(crate) fn destination(&self, source: &Source, scripts: &Scripts) -> Result<Destination> {
        let refuse = |why: &str| Error::InvalidInput(format!("cannot record: {why}"));
        let trail = match scripts.recordings().collect::<Vec<_>>()[..] {
            [trail] => trail,
            [] => {
                return Err(refuse(
                    "the check runs no detector whose file is in the repository",
                ));
            }
            _ => {
                return Err(refuse(
                    "the check has several detectors; give --check one of them",
                ));
            }
        };
        let repo = source.name();
        let is_work_tree = repo.starts_with('/') && Path::new(&repo).join(".git").exists();
        let path = match (&self.output, trail) {
            (Some(output), _) => std::path::absolute(output).context("find --output")?,
            _ if !is_work_tree => return Err(refuse("REPO is no work tree; give --output")),
            (None, [file]) if check_path(file.as_bytes()).is_ok() => Path::new(&repo)
                .canonicalize()
                .context("find the work tree")?
                .join(file),
            _ => {
                return Err(refuse(
                    "its file is behind a link or an unsafe path; give --output",
                ));
            }
        };
        let may_replace = self.may_replace;
        let destination = Destination { path, may_replace };
        destination.check().map(|()| destination)
    }
}

impl Prepared<'_> {
    /// A recording always ends the heal, with no patch.
    pub async fn record(&self, destination: &Destination) -> Step<Stop> {
        self.heal
            .enter(State::Reproduce, "running the detector, to record")?;
        let task = Measure {
            variables: [(RECORD_VARIABLE.into(), "1".into())].into(),
            fetch: vec![RECORDED.into()],
            ..Measure::default()
        };
        let job = self.job(Role::Reproduce, task);
        let mut result = self.runner.measure(&job, &mut |_| {}).await?;
        let run = result.run;
        self.heal.progress.end(&run.describe());
        let Some((_, content)) = result.files.pop().filter(|_| run.passed()) else {
            let reason = format!("nothing was recorded: {}", run.explain());
            return Ok(Stop::new(Outcome::Environment, reason));
        };
        destination.write(&content)?;
        let path = destination.path.display();
        let detail = format!("{path} has SHA-256 {}", sha256(&content));
        self.heal.note("recording", &detail)?;
        let reason = format!("{}; review and commit {path}", run.explain());
        Ok(Stop::new(Outcome::Recorded, reason))
    }
}
