//! Runs a check: the build, the services, then its command. It is the same on every commit.

use super::workspace::Workspace;
use super::{changes, hooks, test_reports};
use crate::heal::job::{Command, EXCHANGE, Job, Measure, Measurement, Output};
use healhost_base::Result;
use healhost_domain::verdict::{Purpose, Run};
use healhost_domain::{Check, Service};

pub async fn measure(
    mut workspace: Workspace<'_>,
    Job { check, task, .. }: &Job<Measure>,
    output: Output<'_>,
) -> Result<Measurement> {
    workspace.env.variables.extend(task.variables.clone());
    let failure = match build(&mut workspace, check).await? {
        None => start_services(&mut workspace, &check.services).await?,
        failure => failure,
    };
    let mut reports = Vec::new();
    let run = if let Some(run) = failure {
        output(run.output.as_bytes());
        run
    } else {
        hooks::turn_on(&mut workspace, &task.only_tests).await?;
        let command = Command::shell(Purpose::Check, &check.run, check.timeout_secs);
        workspace.stopwatch.lap("build");
        let run = workspace.run_watching(&command, output).await?;
        workspace.stopwatch.lap("check");
        reports = test_reports::gather(&mut workspace, &check.run).await?;
        workspace.stopwatch.lap("reports");
        run
    };
    let mut files = Vec::new();
    for name in &task.fetch {
        let content = workspace.file(EXCHANGE, name, healhost_jobs::detector::MAX_FILE);
        files.extend(content.await?.map(|content| (name.clone(), content)));
    }
    let created = match &task.list_created {
        Some(submodules) => changes::created(&mut workspace, submodules).await,
        None => Ok(Vec::new()),
    };
    let private_bytes = task.measures_memory.then(|| workspace.vm.private_memory());
    workspace.stopwatch.lap("record");
    workspace.close()?;
    workspace.stopwatch.lap("stop");
    Ok(Measurement {
        vm: workspace.vm.id().to_owned(),
        worker: None,
        run,
        reports,
        files,
        created,
        private_bytes: private_bytes.unwrap_or(Ok(0))?,
        laps: workspace.stopwatch.laps().to_vec(),
    })
}

/// Returns the run of the first build command that fails.
pub async fn build(workspace: &mut Workspace<'_>, check: &Check) -> Result<Option<Run>> {
    let command = |script: &String| Command::shell(Purpose::Build, script, check.timeout_secs);
    let commands: Vec<_> = check.build.iter().map(command).collect();
    workspace.run_all(&commands).await
}

/// Starts each when the one before it is ready. Returns the wait for the first that is not.
/// Their data is on the VM's scratch disk, and goes with it.
pub async fn start_services(workspace: &mut Workspace<'_>, all: &[Service]) -> Result<Option<Run>> {
    for service in all {
        let name = &service.name;
        let log = format!("{EXCHANGE}/service-{name}.log");
        // An exit status of 0 is no failure: the service may have forked.
        let run = format!(
            "exec &>{log}; trap 'status=$?; ((status == 0)) || echo $status >{log}.exit' EXIT\n{}",
            service.run
        );
        let run = Command::shell(Purpose::Service, &run, service.timeout_secs);
        workspace.detach(&run).await?;

        let wait = format!(
            "until bash -e -o pipefail -c \"$0\" &>{log}.ready; do
    [[ ! -s {log}.exit ]] || exit $(<{log}.exit)
    sleep 0.2
done"
        );
        let mut wait = Command::shell(Purpose::Service, &wait, service.timeout_secs);
        wait.argv.push(service.ready.clone());
        let mut waited = workspace.run(&wait).await?;
        if !waited.passed() {
            let tail = format!(
                "touch {log} {log}.ready; tail -c 2000 {log}.ready; tail -c 8000 {log}; echo
echo \"{name}: $(cat {log}.ready {log} | grep . | tail -n 1)\""
            );
            let tail = Command::shell(Purpose::Service, &tail, 60);
            waited.output = workspace.run(&tail).await?.output;
            return Ok(Some(waited));
        }
    }
    Ok(None)
}
