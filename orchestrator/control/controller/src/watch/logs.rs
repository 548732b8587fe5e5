//! What the logs of a check's failed jobs say.

use super::Watcher;
use healhost_base::Result;
use healhost_base::text::one_line;
use healhost_ci_logs::digest::Digester;
use healhost_config::Repo;
use healhost_domain::watch::Failure;

/// A heal digests this again, to compare it with what it sees.
const LOG_CHARS: usize = 8000;
const MAX_LOGS: usize = 8;
const MAX_NAMES: usize = 20;

impl Watcher<'_> {
    /// One job speaks for all: the first whose cause may be in the code.
    pub(super) async fn failure(
        &self,
        repo: &Repo,
        check: String,
        mut jobs: Vec<healhost_forge::Failure>,
    ) -> Result<Failure> {
        jobs.sort_by(|a, b| (a.job.is_none(), &a.name).cmp(&(b.job.is_none(), &b.name)));
        let mut names: Vec<_> = jobs.iter().map(|job| one_line(&job.name, 100)).collect();
        names.dedup();
        names.truncate(MAX_NAMES);
        let mut failure = Failure {
            check,
            jobs: names,
            url: jobs.first().and_then(|job| job.url.clone()),
            is_of_merge: jobs.iter().any(|job| job.is_of_merge),
            ..Failure::default()
        };
        let (secrets, mut outside) = (self.forge.secrets(), 0);
        for job in jobs.iter().take(MAX_LOGS) {
            let mut digester = Digester::new(LOG_CHARS).hiding(&secrets);
            let mut push = |bytes: &[u8]| digester.push(bytes);
            match job.job {
                Some(id) if self.forge.log(&repo.name, id, &mut push).await? => {}
                _ => continue,
            }
            let digest = digester.finish();
            if let Some(cause) = digest.environment_cause() {
                failure.environment.get_or_insert(cause);
                outside += 1;
                continue;
            }
            (failure.fingerprint, failure.log) = (Some(digest.fingerprint), digest.text);
            failure.url.clone_from(&job.url);
            break;
        }
        // A job whose log is not to be had may have failed for another cause.
        if outside < jobs.len().min(MAX_LOGS) {
            failure.environment = None;
        }
        Ok(failure)
    }
}
