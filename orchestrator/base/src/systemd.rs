//! What a service tells systemd. Without systemd, none of this does anything.

use sd_notify::NotifyState;
use std::convert::Infallible;
use std::time::Duration;

/// Removed from a subprocess's environment, so that systemd does not take it for the service.
pub const VARIABLES: [&str; 3] = ["NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC"];

pub fn is_supervised() -> bool {
    std::env::var_os(VARIABLES[0]).is_some()
}

pub fn ready(status: &str) {
    tell(&[NotifyState::Ready, NotifyState::Status(status)]);
}

/// Asks for `timeout`, if that is more than the unit's own time to stop.
pub fn stopping(status: &str, timeout: Duration) {
    let micros = timeout.as_micros();
    let extension = format!("EXTEND_TIMEOUT_USEC={micros}");
    tell(&[
        NotifyState::Stopping,
        NotifyState::Status(status),
        NotifyState::Custom(&extension),
    ]);
}

/// Run it on the task that does the work, so that it stops if that one does.
pub async fn feed_watchdog() -> Infallible {
    let Some(limit) = sd_notify::watchdog_enabled() else {
        return std::future::pending().await;
    };
    loop {
        tell(&[NotifyState::Watchdog]);
        tokio::time::sleep((limit / 4).min(Duration::from_secs(10))).await;
    }
}

/// If systemd does not hear, its own time limits act on that.
fn tell(states: &[NotifyState]) {
    let _ = sd_notify::notify(states);
}
