//! Runs a fixer, with the servers that it may reach.

use super::workspace::Workspace;
use super::{changes, check, hooks};
use crate::heal::job::{CHECKOUT, Changes, Command, EXCHANGE, Fix, FixerRun, RESULT};
use crate::heal::job::{Job, JobError, JobResult, Output};
use crate::heal::{Input, Request};
use healhost_domain::fixer_input::FixerResult;

const MAX_RESULT: u64 = 256 << 10;

pub async fn run(
    workspace: &mut Workspace<'_>,
    job: &Job<Fix>,
    request: &Request,
    input: &Input,
    output: Output<'_>,
) -> JobResult<FixerRun> {
    let task = &job.task;
    // A failed build is the fixer's to mend, and so is a service that it keeps from starting.
    let mut save_index = changes::SAVE_INDEX.to_owned();
    if task.builds_first {
        check::build(workspace, &job.check).await?;
        save_index.insert_str(0, "git checkout --quiet --force\n");
    }
    check::start_services(workspace, &job.check.services).await?;
    let saved = workspace.run(&Command::plumbing(&save_index)).await?;
    if !saved.passed() {
        return Err(JobError::Checkout(saved));
    }

    if !task.only_tests.is_empty() {
        hooks::turn_on(workspace, &task.only_tests).await?;
    }
    if task.opens_proxies {
        workspace.open_proxies(request)?;
    }
    workspace.put_all(&task.files).await?;
    workspace.env.variables.extend(task.variables.clone());
    let run = workspace.run_watching(&task.command, output).await?;
    let mut result = workspace.file(EXCHANGE, RESULT, MAX_RESULT).await?;
    if result.is_none() && task.result_may_be_in_checkout {
        result = workspace.file(CHECKOUT, RESULT, MAX_RESULT).await?;
    }
    let model_failure = workspace.close_proxies()?;

    let changes = if run.exit.limit.is_some() {
        Ok(Changes::None)
    } else {
        let claim = (result.as_ref()).and_then(|json| FixerResult::parse(json, &[]));
        let may_be_generator = task.may_generate && run.passed() && claim.is_none();
        changes::collect(workspace, task, request, input, may_be_generator).await
    };
    Ok(FixerRun {
        run,
        result,
        model_failure,
        changes,
    })
}
