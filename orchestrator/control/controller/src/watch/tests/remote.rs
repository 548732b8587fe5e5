//! A bare repository that git can fetch from and push to, over loopback.

use healhost_git::Git;
use healhost_git::mirror::Source;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::process::Command;
use tempfile::TempDir;

/// `tree_with TEXT` prints a tree with one file, and `commit BRANCH TEXT MESSAGE` commits such a
/// tree on the branch. A new branch starts at main.
const PRELUDE: &str = r#"
tree_with() { printf '100644 blob %s\tfile\n' $(echo "$1" | git hash-object -w --stdin) | git mktree; }
commit() {
    parent=$(git rev-parse -q --verify "$1" || git rev-parse main)
    git update-ref "refs/heads/$1" $(git commit-tree -m "$3" -p $parent $(tree_with "$2"))
}
"#;

pub struct Remote {
    directory: TempDir,
    pub url: String,
}

impl Remote {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let remote = Self {
            directory: TempDir::new().unwrap(),
            url: format!("git://{}/app.git", listener.local_addr().unwrap()),
        };
        remote.sh("git init -q --bare -b main
            git update-ref refs/heads/main $(git commit-tree -m first $(tree_with broken))");
        let mut daemon = isolated("git");
        daemon.args(["daemon", "--inetd", "--export-all", "--enable=receive-pack"]);
        daemon.arg(format!(
            "--interpolated-path={}",
            remote.directory.path().display()
        ));
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                daemon.stdin(OwnedFd::from(socket.try_clone().unwrap()));
                daemon.stdout(OwnedFd::from(socket.try_clone().unwrap()));
                daemon.status().unwrap();
                let _ = socket.shutdown(std::net::Shutdown::Both);
            }
        });
        remote
    }

    pub fn source(&self) -> Source {
        Source::parse(self.url.as_ref()).unwrap()
    }

    /// Runs a script in the repository, and returns what it printed.
    pub fn sh(&self, script: &str) -> String {
        let mut shell = isolated("sh");
        shell.current_dir(&self.directory);
        let output = shell.args(["-ec", &format!("{PRELUDE}{script}")]).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{output:?}");
        healhost_git::command::text(&output.stdout)
    }

    pub fn head(&self, branch: &str) -> Option<String> {
        let head = self.sh(&format!(
            "git rev-parse -q --verify refs/heads/{branch} || :"
        ));
        Some(head).filter(|head| !head.is_empty())
    }

    /// The next push takes effect, but the server dies before it says so.
    pub fn lose_the_next_push_reply(&self) {
        self.sh(r#"hook=hooks/reference-transaction; mkdir -p hooks
            printf '#!/bin/sh\n[ $1 != committed ] || { rm "$0"; kill -KILL $PPID; }\n' >$hook
            chmod +x $hook"#);
    }
}

/// A command with healhost's environment for git, and none of the user's.
fn isolated(program: &str) -> Command {
    let git = Git::nowhere().command;
    let variables = git
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let mut command = Command::new(program);
    command.env_clear().envs(variables);
    command
}
