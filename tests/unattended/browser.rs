//! Debian's Chromium, driven over WebDriver.

use crate::harness::{HEALHOST, wait_for};
use crate::site::unused_port;
use base64::Engine;
use serde_json::{Value, json};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(400);
const MAX_WAITS: u32 = 200;
/// Names a directory for a picture of every page that is checked.
const SCREENSHOTS: &str = "HEALHOST_TEST_SCREENSHOTS";
/// Each has a name, a width and a colour scheme.
const VIEWS: [(&str, u32, &str); 3] = [
    ("light", 1200, "light"),
    ("dark", 1200, "dark"),
    ("phone", 360, "light"),
];

pub struct Browser {
    driver: Child,
    session: String,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn new() -> Self {
        let (port, profile) = (unused_port(), tempfile::tempdir().unwrap());
        let mut driver = Command::new("chromedriver");
        driver
            .arg(format!("--port={port}"))
            .env("TMPDIR", profile.path());
        let driver = driver
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        let mut browser = Self {
            driver: driver.expect("chromedriver is missing; run `make browser`"),
            session: format!("http://127.0.0.1:{port}/session"),
            _profile: profile,
        };
        wait_for("chromedriver", || {
            std::net::TcpStream::connect(("127.0.0.1", port)).ok()
        });
        let flags = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--no-proxy-server",
            "--disable-background-networking",
            "--disable-component-update",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let wanted =
            json!({"goog:chromeOptions": {"args": flags}, "timeouts": {"script": 120_000}});
        let session = browser.send("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", session.unwrap()["sessionId"].as_str().unwrap());
        browser
    }

    pub fn open(&self, url: &str) {
        self.send("/url", json!({ "url": url })).unwrap();
    }

    /// Runs the body of a function in the page. It is null while the page is being replaced.
    pub fn run(&self, script: &str) -> Value {
        (self.send("/execute/sync", json!({"script": script, "args": []}))).unwrap_or_default()
    }

    pub fn text(&self) -> String {
        let text = self.run("return document.body.innerText");
        text.as_str().unwrap_or_default().to_owned()
    }

    pub fn await_text(&self, words: &str) {
        self.wait(words, || self.text().contains(words).then_some(()));
    }

    /// Its id, once it is there.
    pub fn element(&self, selector: &str) -> String {
        self.wait(selector, || self.find(selector))
    }

    /// It asks slowly enough for the console's rate limit, and fails with the page's text.
    pub fn wait<T>(&self, what: &str, probe: impl Fn() -> Option<T>) -> T {
        let found = (0..MAX_WAITS).find_map(|_| {
            probe().or_else(|| {
                std::thread::sleep(PAUSE);
                None
            })
        });
        found.unwrap_or_else(|| panic!("gave up waiting for {what:?} in: {}", self.text()))
    }

    /// Types into the element, once it is there. `\n` is the Enter key, which follows a link too.
    pub fn type_into(&self, selector: &str, keys: &str) {
        let element = self.element(selector);
        self.send(
            &format!("/element/{element}/value"),
            json!({ "text": keys }),
        )
        .unwrap();
    }

    /// It is then as another person's browser.
    pub fn forget_cookies(&self) {
        self.devtools("Network.clearBrowserCookies", json!({}));
    }

    /// Fails if axe finds a fault of any weight, or if the page is wider than the screen.
    #[track_caller]
    pub fn assert_usable(&self, name: &str) {
        let axe = Path::new(HEALHOST)
            .ancestors()
            .nth(2)
            .unwrap()
            .join("axe/axe.min.js");
        let axe = std::fs::read_to_string(axe).expect("axe is missing; run `make browser`");
        self.run(&axe);
        for (view, width, scheme) in VIEWS {
            let screen =
                json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
            self.devtools("Emulation.setDeviceMetricsOverride", screen);
            let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
            self.devtools(
                "Emulation.setEmulatedMedia",
                json!({ "features": features }),
            );
            if let Some(directory) = std::env::var_os(SCREENSHOTS).map(PathBuf::from) {
                self.photograph(width, &directory.join(format!("{name}-{view}.png")));
            }
            let faults = self.run(
                "return axe.run().then(it => it.violations.map(it => `${it.id}: ${it.nodes[0].html}`))",
            );
            assert_eq!(faults, json!([]), "{name}, {view}");
            let fits = self.run("return document.documentElement.scrollWidth <= innerWidth");
            assert_eq!(fits, true, "{name} is wider than the {view} view");
        }
    }

    fn photograph(&self, width: u32, file: &Path) {
        let height = self.run("return document.body.offsetHeight");
        let clip = json!({"x": 0, "y": 0, "width": width, "height": height, "scale": 1});
        let options = json!({"captureBeyondViewport": true, "clip": clip});
        let picture = self.devtools("Page.captureScreenshot", options);
        let png = base64::prelude::BASE64_STANDARD.decode(picture["data"].as_str().unwrap());
        std::fs::write(file, png.unwrap()).unwrap();
    }

    fn find(&self, selector: &str) -> Option<String> {
        let found = self.send(
            "/element",
            json!({"using": "css selector", "value": selector}),
        );
        Some(
            found
                .ok()?
                .as_object()?
                .values()
                .next()?
                .as_str()?
                .to_owned(),
        )
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        let call = json!({"cmd": command, "params": parameters});
        self.send("/goog/cdp/execute", call).unwrap()
    }

    fn send(&self, path: &str, body: Value) -> Result<Value, Value> {
        let request = ureq::post(format!("{}{path}", self.session)).config();
        let request = request.proxy(None).http_status_as_error(false).build();
        let mut reply = request.send(body.to_string()).unwrap();
        let value =
            serde_json::from_reader::<_, Value>(reply.body_mut().as_reader()).unwrap()["value"]
                .take();
        if reply.status() == 200 {
            Ok(value)
        } else {
            Err(value)
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let group = rustix::process::Pid::from_child(&self.driver);
        let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        let _ = self.driver.wait();
    }
}
