//! Repositories for tests, made by shell scripts.

use healhost_git::Git;
use healhost_git::mirror::Mirror;
use tempfile::TempDir;

/// `put FILE TEXT` commits a file, and `at SECONDS` dates what follows.
const PRELUDE: &str = r#"git init -qb main
put() { mkdir -p "$(dirname -- "$1")"; echo "$2" >>"$1"; git add -A; git commit -qm change; }
at() { export GIT_COMMITTER_DATE="@$1 +0000"; }
"#;

pub struct Scripted(TempDir);

impl Scripted {
    pub fn new(script: &str) -> Self {
        let scripted = Self(TempDir::new().unwrap());
        scripted.run(script);
        scripted
    }

    pub fn run(&self, script: &str) -> String {
        let mut shell = std::process::Command::new("sh");
        let git = Git::nowhere().command;
        shell.env_clear().envs(
            git.get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        shell
            .current_dir(&self.0)
            .args(["-ec", &format!("{PRELUDE}{script}")]);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        healhost_git::command::text(&output.stdout)
    }

    pub fn id(&self, revision: &str) -> String {
        self.run(&format!("git rev-parse '{revision}'"))
    }

    pub fn at(&self, revision: &str) -> Mirror {
        let path = self.0.path().join(".git");
        let commit = self.id(revision);
        Mirror { path, commit }
    }
}
