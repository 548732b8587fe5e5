//! Runs an operator's command that prints signals.

use healhost_base::secret_file;
use healhost_base::text::one_line;
use healhost_ci_logs::excerpt::Excerpt;
use healhost_config::SignalSource;
use healhost_domain::intake::mapping::cut;
use healhost_domain::intake::{Signal, caps};
use healhost_git::command::Running;
use healhost_secrets::scrub;
use rustix::process::{Pid, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const SECRET_VARIABLE: &str = "HEALHOST_SOURCE_SECRET";
/// Fifty signals at their caps take 2.4 MB, if every character is escaped.
const MAX_OUTPUT: usize = 4 << 20;
const MAX_STDERR: usize = 64 << 10;

struct Finished {
    status: ExitStatus,
    output: Vec<u8>,
    stderr_text: String,
}

/// Runs a source's command, and returns the signals that it prints. An error is one line.
pub async fn collect(source: &SignalSource) -> Result<Vec<Signal>, String> {
    let failed = |why: String| format!("cannot collect from {}: {why}", source.name);
    let command = source.command.as_deref();
    let command = command.ok_or_else(|| failed("it has no `command`".into()))?;
    let secret = source.secret_file.as_ref();
    let secret = secret.map(|path| secret_file::read(path, "source.secret_file"));
    let secret = secret.transpose().map_err(failed)?;
    let limit = Duration::from_secs(source.timeout);
    let finished = timeout(limit, run(command, secret.as_deref())).await;
    let late = format!("its command ran over {} s; raise `timeout`", source.timeout);
    let finished = finished.map_err(|_| failed(late))?;
    let finished = finished.map_err(|cause| failed(cause.to_string()))?;
    // A file may hold several keys, one on each line.
    let lines = secret.iter().flat_map(|secret| secret.lines());
    let secrets: Vec<_> = lines.map(|line| line.trim().to_owned()).collect();
    let signals = finished.signals(&secrets).map_err(failed)?.into_iter();
    Ok(signals.map(|it| sanitise(it, source, &secrets)).collect())
}

async fn run(command: &str, secret: Option<&str>) -> io::Result<Finished> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]).current_dir("/");
    shell.env_clear().env("PATH", PATH).process_group(0);
    shell.envs(secret.map(|secret| (SECRET_VARIABLE, secret)));
    shell.stdin(Stdio::null());
    shell.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut running = Running(shell.spawn()?);
    let child = &mut running.0;
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let (Some(group), Some(stdout), Some(mut stderr)) =
        (group, child.stdout.take(), child.stderr.take())
    else {
        return Err(io::Error::other("its command did not start"));
    };
    let output = async {
        let mut output = Vec::new();
        let mut stdout = stdout.take(MAX_OUTPUT as u64 + 1);
        if stdout.read_to_end(&mut output).await? > MAX_OUTPUT {
            let why = format!("its command printed over {} MiB", MAX_OUTPUT >> 20);
            return Err(io::Error::other(why));
        }
        Ok(output)
    };
    let stderr_text = async {
        let mut stderr_text = Excerpt::new(MAX_STDERR);
        let mut buffer = vec![0; 8192];
        while let length @ 1.. = stderr.read(&mut buffer).await? {
            stderr_text.push(&buffer[..length]);
        }
        Ok(stderr_text.into_text())
    };
    let (output, stderr_text, ()) =
        tokio::try_join!(output, stderr_text, kill_group_on_exit(group))?;
    Ok(Finished {
        status: child.wait().await?,
        output,
        stderr_text,
    })
}

/// Kills what the shell leaves behind, which would hold its pipes open. The shell is not reaped
/// here, because until it is, no other process can have its group's id.
async fn kill_group_on_exit(group: Pid) -> io::Result<()> {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    while waitid(WaitId::Pid(group), options)?.is_none() {
        sleep(Duration::from_millis(25)).await;
    }
    let _ = kill_process_group(group, rustix::process::Signal::KILL);
    Ok(())
}

impl Finished {
    /// Text is scrubbed before it is cut, since half a secret is not recognised.
    fn signals(&self, secrets: &[String]) -> Result<Vec<Signal>, String> {
        if !self.status.success() {
            let stderr_text = scrub(&self.stderr_text, secrets);
            let last_line = stderr_text.trim_end().lines().next_back();
            let last_line = one_line(last_line.unwrap_or("it gave no reason"), 300);
            return Err(format!(
                "its command ended with {}: {last_line}",
                self.status
            ));
        }
        Signal::parse_all(&self.output).map_err(|_| {
            let output = scrub(&String::from_utf8_lossy(&self.output), secrets);
            let why = Signal::parse_all(output.as_bytes()).err();
            let why = why.map_or("it cannot be read".into(), |why| scrub(&why, secrets));
            format!("its output is not signals/v1: {why}")
        })
    }
}

/// Scrubbing can lengthen a text, so the caps are applied again.
fn sanitise(signal: Signal, source: &SignalSource, secrets: &[String]) -> Signal {
    let text = |text: String, cap| cut(&scrub(&text, secrets), cap).to_owned();
    // A name that holds a secret is dropped, since scrubbing could make two names equal.
    let name = |name: Option<String>| name.filter(|name| scrub(name, secrets) == *name);
    Signal {
        source: source.source_id(),
        title: text(signal.title, caps::NAME),
        detail: text(signal.detail, caps::TEXT),
        url: signal.url.map(|url| text(url, caps::URL)),
        count: signal.count,
        dedup_key: name(signal.dedup_key),
        first_seen: name(signal.first_seen),
        release: name(signal.release),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "unpatterned-words";

    async fn collected(command: &str, timeout: u64) -> Result<Vec<Signal>, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{SECRET}\n")).unwrap();
        let source = SignalSource {
            name: "logs".into(),
            command: Some(command.replace("$S", &format!("${SECRET_VARIABLE}"))),
            secret_file: Some(file.path().into()),
            timeout,
            ..SignalSource::default()
        };
        collect(&source).await
    }

    #[tokio::test]
    async fn it_gets_only_its_secret_and_cannot_print_it_or_choose_its_source() {
        let command = r#"cat; printf '{"signals": [{"source": "webhook:other", "title": "%s",
            "detail": "%s", "dedupKey": "%s"}]}' "a $S" "$(env | cut -d= -f1 | sort | xargs)" "$S""#;
        let [signal] = collected(command, 20).await.unwrap().try_into().unwrap();
        assert_eq!(signal.source, "collector:logs");
        assert_eq!((&*signal.title, signal.dedup_key), ("a [redacted]", None));
        let mut names: Vec<_> = signal.detail.split(' ').collect();
        names.retain(|name| !["PWD", "SHLVL", "_"].contains(name));
        assert_eq!(names, [SECRET_VARIABLE, "PATH"]);
    }

    #[tokio::test]
    async fn a_failure_is_one_line_without_the_secret() {
        for (command, expected) in [
            (
                "echo []; printf 'a\nno %s\n' $S >&2; exit 3",
                "3: no [redacted]",
            ),
            ("printf '%290s%s' x $S | tr ' ' x >&2; false", "status: 1"),
            (r#"printf '"%370s%s"' x $S"#, "not signals/v1"),
            ("true", "not signals/v1"),
            ("yes", "over 4 MiB"),
        ] {
            let error = collected(command, 20).await.unwrap_err();
            assert!(error.contains(expected) && !error.contains('\n'), "{error}");
            assert!(!error.contains(&SECRET[..5]), "{error}");
        }
    }

    #[tokio::test]
    async fn its_children_end_with_it_at_its_limit_and_when_it_is_dropped() {
        let outlived = async |rest: &str, limit, wait_secs| {
            let file = tempfile::NamedTempFile::new().unwrap();
            let command = format!("sleep 60 & echo $! >{:?}; {rest}", file.path());
            let finished =
                timeout(Duration::from_secs(wait_secs), collected(&command, limit)).await;
            let pid = std::fs::read_to_string(&file).unwrap();
            let line = format!("/proc/{}/cmdline", pid.trim().parse::<u32>().unwrap());
            let gone = async {
                while std::fs::read(&line).is_ok_and(|line| !line.is_empty()) {
                    sleep(Duration::from_millis(10)).await;
                }
            };
            timeout(Duration::from_secs(5), gone).await.unwrap();
            finished.ok()
        };
        let (finished, late, dropped) = tokio::join!(
            outlived("echo []", 10, 20),
            outlived("wait", 1, 20),
            outlived("wait", 20, 1)
        );
        assert_eq!((finished, dropped), (Some(Ok(Vec::new())), None));
        assert!(late.unwrap().unwrap_err().contains("over 1 s"));
    }
}
