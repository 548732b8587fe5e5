//! What the logs of a check's failed jobs say.

use healhost_base::Result;
use healhost_base::text::one_line;
use healhost_ci_logs::digest::{Class, Digester};
use healhost_config::Repo;
use healhost_domain::watch::Failure;
use healhost_forge::Forge;

/// A heal digests this again, to compare it with what it sees.
const LOG_CHARS: usize = 8000;
const MAX_LOGS: usize = 8;
const MAX_NAMES: usize = 20;

/// Describes a check's failure by the log of its first job whose cause may be in the code.
pub(super) async fn failure(
    forge: &dyn Forge,
    repo: &Repo,
    check: String,
    mut jobs: Vec<healhost_forge::Failure>,
) -> Result<Failure> {
    jobs.sort_by(|a, b| (a.job.is_none(), &a.name).cmp(&(b.job.is_none(), &b.name)));
    let mut names: Vec<_> = jobs.iter().map(|job| one_line(&job.name, 100)).collect();
    names.dedup();
    names.truncate(MAX_NAMES);
    let own_job = |job: &healhost_forge::Failure| match repo.check_for_job(&job.name) {
        Some(_) => None,
        None => super::jobs::runnable(repo, job),
    };
    let mut failure = Failure {
        check,
        job: jobs.first().and_then(own_job),
        jobs: names,
        url: jobs.first().and_then(|job| job.url.clone()),
        is_of_merge: jobs.iter().any(|job| job.is_of_merge),
        ..Failure::default()
    };
    let secrets = forge.secrets();
    let mut environmental = 0;
    for job in jobs.iter().take(MAX_LOGS) {
        let mut digester = Digester::new(LOG_CHARS).hiding(&secrets);
        let mut push = |bytes: &[u8]| digester.push(bytes);
        match job.job {
            Some(id) if forge.log(&repo.name, id, &mut push).await? => {}
            _ => continue,
        }
        let digest = digester.finish();
        if let Some(cause) = digest.environment_cause() {
            failure.environment.get_or_insert(cause);
            environmental += 1;
            continue;
        }
        (failure.fingerprint, failure.log) = (Some(digest.fingerprint), digest.text);
        failure.url.clone_from(&job.url);
        failure.job = own_job(job);
        if let Some((_, run)) = &mut failure.job {
            run.toolchains = digest.toolchains;
            run.timed_out |= digest.class == Class::Timeout;
        }
        break;
    }
    // A job whose log is unavailable may have failed for another cause.
    if environmental < jobs.len().min(MAX_LOGS) {
        failure.environment = None;
    }
    Ok(failure)
}
