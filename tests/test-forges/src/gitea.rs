//! A real Gitea, started by the first test that asks for it and shared by the whole process.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::json;
use tempfile::TempDir;

use crate::accounts::{BOT, FORK_OWNER, OWNER, PERSON};
use crate::http::Api;
use crate::tools;

/// Gitea refuses to run as root.
const NOBODY: u32 = 65534;

/// The shell's input closes when the test process ends, in whatever way.
const SUPERVISE: &str = r#"./gitea web & read -r _; kill -9 $!; wait; rm -rf "$GITEA_WORK_DIR""#;

pub(crate) struct Gitea {
    pub(crate) url: String,
    pub(crate) api: Api,
    pub(crate) bot_token: String,
    pub(crate) repositories: PathBuf,
    /// The bot's team. Gitea lists a repository's runs only to its owners and to teams of admins.
    team: String,
    _supervisor: Child,
}

impl Gitea {
    pub(crate) fn shared() -> &'static Self {
        static SHARED: OnceLock<Gitea> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    fn start() -> Self {
        let directory = TempDir::with_prefix("healhost-gitea-").expect("a directory");
        let home = directory.path();
        // The target directory may be closed to the user that Gitea runs as.
        let (program, copy) = (tools::installed("gitea/bin/gitea"), home.join("gitea"));
        fs::hard_link(&program, &copy)
            .or_else(|_| fs::copy(&program, &copy).map(drop))
            .expect("a copy of Gitea");
        // Held until Gitea is about to listen, so that no other test is given the port.
        let reserved = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let port = reserved.local_addr().expect("an address").port();
        let url = format!("http://127.0.0.1:{port}");
        let config = home.join("custom/conf/app.ini");
        fs::create_dir_all(home.join("custom/conf")).expect("a directory");
        let text = include_str!("gitea.ini").replace("{port}", &port.to_string());
        fs::write(&config, text).expect("Gitea's configuration");
        if rustix::process::geteuid().is_root() {
            for path in config.ancestors().take_while(|path| path.starts_with(home)) {
                chown(path, Some(NOBODY), Some(NOBODY)).expect("a change of owner");
            }
        }

        tools::output(command(&copy, home).arg("migrate"));
        let add_user = |name: &str, more: &[&str]| {
            let said = tools::output(
                command(&copy, home)
                    .args([
                        "admin",
                        "user",
                        "create",
                        "--random-password",
                        "--access-token",
                    ])
                    .args([
                        "--must-change-password=false",
                        "--username",
                        name,
                        "--email",
                    ])
                    .arg(format!("{name}@example.invalid"))
                    .args(more),
            );
            let token = said.split_whitespace().find(|word| word.len() == 40);
            token
                .unwrap_or_else(|| panic!("Gitea gave no token: {said}"))
                .to_owned()
        };
        let token = add_user(PERSON, &["--admin"]);
        let bot_token = add_user(BOT, &[]);

        let log = File::create(home.join("log.txt")).expect("Gitea's log");
        drop(reserved);
        let supervisor = command(Path::new("sh"), home)
            .args(["-c", SUPERVISE])
            .stdin(Stdio::piped())
            .stdout(log.try_clone().expect("Gitea's log"))
            .stderr(log)
            .process_group(0)
            .spawn()
            .expect("a shell starts");
        let api = Api {
            url: format!("{url}/api/v1"),
            token,
            page_size: "limit",
        };
        let deadline = Instant::now() + Duration::from_secs(120);
        while api.send("GET", "/version", &json!(null)).is_err() {
            let log = || fs::read_to_string(home.join("log.txt")).unwrap_or_default();
            assert!(Instant::now() < deadline, "Gitea did not start: {}", log());
            std::thread::sleep(Duration::from_millis(50));
        }
        for owner in [OWNER, FORK_OWNER] {
            api.call("POST", "/orgs", &json!({"username": owner}));
        }
        let team = json!({"name": "healhost", "permission": "admin", "units": ["repo.code"]});
        let team = api.call("POST", &format!("/orgs/{OWNER}/teams"), &team);
        let team = format!("/teams/{}", team["id"]);
        api.call("PUT", &format!("{team}/members/{BOT}"), &json!(null));
        let repositories = directory.keep().join("data/gitea-repositories");
        Self {
            url,
            api,
            bot_token,
            repositories,
            team,
            _supervisor: supervisor,
        }
    }

    /// Creates a private repository, or a fork of `parent`, to which the bot may push.
    pub(crate) fn create(&self, repo: &str, parent: Option<&str>) {
        let (owner, name) = repo.split_once('/').expect("owner/name");
        let (path, body) = match parent {
            Some(parent) => (
                format!("/repos/{parent}/forks"),
                json!({"organization": owner}),
            ),
            None => (
                format!("/orgs/{owner}/repos"),
                json!({"name": name, "private": true}),
            ),
        };
        self.api.call("POST", &path, &body);
        let bot = format!("/repos/{repo}/collaborators/{BOT}");
        self.api.call("PUT", &bot, &json!({"permission": "write"}));
        if parent.is_none() {
            self.set_admin(repo, true);
        }
    }

    pub(crate) fn set_admin(&self, repo: &str, is_admin: bool) {
        let method = if is_admin { "PUT" } else { "DELETE" };
        self.api
            .call(method, &format!("{}/repos/{repo}", self.team), &json!(null));
    }
}

fn command(program: &Path, home: &Path) -> Command {
    let mut command = tools::isolated(program);
    command
        .current_dir(home)
        .envs([("HOME", home), ("GITEA_WORK_DIR", home)]);
    command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY).env("USER", "nobody");
    }
    command
}
