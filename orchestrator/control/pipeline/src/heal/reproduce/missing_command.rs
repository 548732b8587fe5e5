//! Tells whose fault an exit status of 126 or 127 is. The shell gives both for a tool that the
//! image lacks, and also for a lost executable bit, a deleted script or a misspelt function.

use crate::heal::job::{Checkout, JobError, Role};
use crate::heal::measure::Subject;
use crate::heal::{Prepared, Step};
use healhost_analysis::failure::ends_with_path;
use healhost_domain::verdict::Run;
use healhost_gate::Mode;

/// How many first parents back a green commit is looked for.
const DEPTHS: [usize; 6] = [1, 2, 4, 8, 16, 32];

impl Prepared<'_> {
    /// Whether the repository's content is why `run` could not start a command.
    pub async fn is_the_codes_fault(&self, run: &Run) -> Step<bool> {
        let check = self.heal.request.check.script();
        let is_in_check = |tool: &str| check.split_whitespace().any(|word| word == tool);
        if blamed_commands(run, "command not found").any(is_in_check) {
            return Ok(false);
        } else if blamed_commands(run, "Permission denied").any(|path| self.is_plain_file(path)) {
            return Ok(true);
        }
        self.has_green_ancestor().await
    }

    /// Whether the base has a file that is not executable at `path`, from some directory.
    fn is_plain_file(&self, path: &str) -> bool {
        let path = path.trim_start_matches(&self.heal.input.real_checkout());
        let path = path.trim_start_matches(['.', '/']).as_bytes();
        let mut entries = self.heal.input.tree.entries();
        entries.any(|(file, object)| object.mode == Mode::File && ends_with_path(file, path))
    }

    /// If the same image passes an earlier commit, then the image lacks nothing that it needed.
    async fn has_green_ancestor(&self) -> Step<bool> {
        let mirror = &self.heal.input.mirror;
        let commits = mirror.first_parents(DEPTHS[DEPTHS.len() - 1]).await?;
        let mut depths = DEPTHS.map(|depth| depth.min(commits.len())).to_vec();
        depths.dedup();
        for commit in depths
            .into_iter()
            .filter_map(|depth| commits.get(depth.checked_sub(1)?))
        {
            let mut job = self.measure_job(Role::Reproduce);
            job.checkout = Some(Checkout::of(commit));
            job.pool_depth = 0;
            let tree = self.heal.input.objects.tree_of(commit).await?;
            match self.measure(&job, Subject::Ancestor, &tree).await {
                Ok(measured) if measured.run.passed() => return Ok(true),
                Ok(_) => {}
                Err(JobError::Checkout(_)) => break,
                Err(fault) => return Err(fault.into()),
            }
        }
        Ok(false)
    }
}

/// The commands of a shell's last complaints, such as `pytest` in `bash: pytest: not found`.
fn blamed_commands<'a>(run: &'a Run, complaint: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = run.output.lines().rev().take(20);
    lines.filter_map(move |line| line.strip_suffix(complaint)?.rsplit(": ").nth(1))
}
