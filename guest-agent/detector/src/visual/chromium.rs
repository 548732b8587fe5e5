//! Takes a screenshot with headless Chromium.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use crate::failure::Failure;
use crate::process;

const NAMES: [&str; 3] = ["chromium-headless-shell", "chromium", "chromium-browser"];

const FLAGS: &[&str] = &[
    "--headless",
    // Its sandbox needs privileges that commands lack. The VM is the sandbox.
    "--no-sandbox",
    "--no-zygote",
    "--disable-dev-shm-usage",
    // Its helper processes would give up on a slow machine.
    "--ipc-connection-timeout=3600",
    "--disable-gpu-watchdog",
    // The same pixels in every run, on every CPU.
    "--disable-gpu",
    "--disable-lcd-text",
    "--disable-partial-raster",
    "--disable-skia-runtime-opts",
    "--disable-software-rasterizer",
    "--font-render-hinting=none",
    "--force-color-profile=srgb",
    "--force-device-scale-factor=1",
    "--force-prefers-reduced-motion",
    "--hide-scrollbars",
    "--js-flags=--random-seed=1",
    "--lang=en-US",
    "--run-all-compositor-stages-before-draw",
    // The page's clock stops while it fetches and skips while it idles, so load plays no part.
    "--virtual-time-budget=5000",
    // No traffic but the page's own, and that only to loopback.
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1, EXCLUDE ::1",
    "--no-first-run",
    "--no-proxy-server",
];

pub fn find() -> Result<PathBuf, Failure> {
    let path = env::var_os("PATH").unwrap_or_default();
    let directories: Vec<_> = env::split_paths(&path).collect();
    let mut places = NAMES
        .iter()
        .flat_map(|name| directories.iter().map(move |d| d.join(name)));
    let advice = "Chromium is missing; add it to the image, as in --image default+chromium";
    places
        .find(|place| place.is_file())
        .ok_or_else(|| Failure::missing(advice.into()))
}

/// The PNG of the page at `url`, from a browser with a new profile.
pub fn screenshot(
    browser: &Path,
    url: &str,
    (width, height): (u32, u32),
    timeout: Duration,
) -> Result<Vec<u8>, Failure> {
    let scratch = tempfile::tempdir()
        .map_err(|why| Failure::unusable(format!("cannot create Chromium's profile: {why}")))?;
    let [profile, file] = ["profile", "page.png"].map(|name| scratch.path().join(name));
    let mut command = Command::new(browser);
    command.args(FLAGS).args([
        &format!("--user-data-dir={}", profile.display()),
        &format!("--screenshot={}", file.display()),
        &format!("--window-size={width},{height}"),
        url,
    ]);
    let started = Instant::now();
    let run = process::run(&command, || started.elapsed() >= timeout)?;
    let failure = match (fs::read(&file), run.exit_code) {
        // A page that never settles can be the code's fault.
        _ if run.timed_out => Failure::red(format!(
            "Chromium did not finish the page in {} s (`wait`)",
            timeout.as_secs()
        )),
        (Ok(png), Some(0)) => return Ok(png),
        (_, Some(code)) => Failure::unusable(format!("Chromium exited {code} with no screenshot")),
        (_, None) => Failure::unusable("a signal killed Chromium; it may need more memory".into()),
    };
    Err(failure.after_output_of("Chromium", &run.output))
}
