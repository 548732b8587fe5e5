//! Starts the operator's server for one measurement.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use healhost_fixer::http::Response;
use healhost_fixer::shell;
use healhost_jobs::detector::{Address, ServerOptions};
use healhost_jobs::revert::Run;

use crate::failure::Failure;
use crate::process;
use crate::request::{self, Request};

const PAUSE: Duration = Duration::from_millis(50);

pub struct Server {
    pub address: Address,
    /// The limit of each wait: for readiness, for an answer, and for a screenshot.
    pub timeout: Duration,
}

/// Runs `measure` against a new server. By the time this returns, the server is gone.
pub fn with<T>(
    options: &ServerOptions,
    measure: impl FnOnce(&Server) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let server = Server {
        address: Address::parse(options.url).map_err(Failure::unusable)?,
        timeout: Duration::from_secs(options.wait_secs()),
    };
    if request::connect(&server.address).is_ok() {
        return Err(Failure::unusable(format!(
            "{} answers before the server has started; stop what listens there, or use another port",
            server.address.authority
        )));
    }
    let serve = shell::strict(options.serve, Path::new("."));
    let is_over = AtomicBool::new(false);
    let (measured, ended) = thread::scope(|scope| {
        let running = scope.spawn(|| process::run(&serve, || is_over.load(Ordering::Relaxed)));
        let ready = server.await_ready(options.ready, || running.is_finished());
        let measured = ready.map(|ready| ready.and_then(|()| measure(&server)));
        is_over.store(true, Ordering::Relaxed);
        (measured, running.join())
    });
    process::end_strays();
    let ended = ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    measured
        .unwrap_or_else(|| Err(early_exit(&ended)))
        .map_err(|failure| failure.after_output_of("the server", &ended.output))
}

impl Server {
    pub fn ask(&self, request: &Request) -> Result<Response, Failure> {
        let answer = request.send(&self.address, Instant::now() + self.timeout);
        answer.map_err(|why| {
            let method = request.method();
            let target = request.target;
            Failure::red(format!("{method} {target} failed: {why}"))
        })
    }

    /// Gives nothing if the server exits first.
    fn await_ready(
        &self,
        path: Option<&str>,
        has_exited: impl Fn() -> bool,
    ) -> Option<Result<(), Failure>> {
        let deadline = Instant::now() + self.timeout;
        while !has_exited() {
            let obstacle = match path.map(|path| Request::get(path).send(&self.address, deadline)) {
                Some(Ok(response)) if response.status / 100 == 2 => None,
                Some(Ok(response)) => Some(format!("status {}", response.status)),
                Some(Err(why)) => Some(why.to_string()),
                None => request::connect(&self.address)
                    .err()
                    .map(|why| why.to_string()),
            };
            let Some(obstacle) = obstacle else {
                return Some(Ok(()));
            };
            if Instant::now() + 2 * PAUSE >= deadline {
                return Some(Err(Failure::red(format!(
                    "the server was not ready at {}{} in {} s (`wait`): {obstacle}",
                    self.address.authority,
                    path.unwrap_or_default(),
                    self.timeout.as_secs()
                ))));
            }
            thread::sleep(PAUSE);
        }
        None
    }
}

fn early_exit(server: &Run) -> Failure {
    let last = server.output.lines().rfind(|line| !line.trim().is_empty());
    let last = last.map(|line| format!(": {line}")).unwrap_or_default();
    let exited = |code| format!("the server exited {code} before it was ready{last}");
    match server.exit_code {
        Some(0) => Failure::red(exited(0)).after("`serve` must stay in the foreground."),
        Some(126) => Failure::unusable(exited(126)),
        Some(127) => Failure::missing(exited(127)),
        Some(code) => Failure::red(exited(code)),
        None => Failure::red(format!(
            "a signal killed the server before it was ready{last}"
        )),
    }
}
