//! Starts a check's services in a VM. Their data is on its scratch disk, and goes with it.

use super::workspace::{Command, EXCHANGE, Workspace};
use healhost_base::Result;
use healhost_domain::Service;
use healhost_domain::verdict::{Purpose, Run};

/// Starts each when the one before it is ready. Returns the wait for the first that is not.
pub async fn start(workspace: &mut Workspace<'_>, services: &[Service]) -> Result<Option<Run>> {
    for service in services {
        let (name, log) = (
            &service.name,
            format!("{EXCHANGE}/service-{}.log", service.name),
        );
        // One that forks and exits 0 lives on.
        let run = format!(
            "exec &>{log}; trap 'status=$?; ((status == 0)) || echo $status >{log}.exit' EXIT\n{}",
            service.run
        );
        workspace
            .detach(Command::shell(Purpose::Service, &run, service.timeout_secs))
            .await?;

        let wait = format!(
            "until bash -e -o pipefail -c \"$0\" &>{log}.ready; do
    [[ ! -s {log}.exit ]] || exit $(<{log}.exit)
    sleep 0.2
done"
        );
        let mut wait = Command::shell(Purpose::Service, &wait, service.timeout_secs);
        wait.argv.push(service.ready.clone());
        let mut waited = workspace.run(wait).await?;
        if !waited.passed() {
            let tail = format!(
                "touch {log} {log}.ready; tail -c 2000 {log}.ready; tail -c 8000 {log}; echo
echo \"{name}: $(cat {log}.ready {log} | grep . | tail -n 1)\""
            );
            waited.output = workspace
                .run(Command::shell(Purpose::Service, &tail, 60))
                .await?
                .output;
            return Ok(Some(waited));
        }
    }
    Ok(None)
}
