//! Repositories to heal. They are written in shell, which starts quickly under emulation.

use std::path::{Path, PathBuf};
use std::process::Command;

pub const CHECK: &str = "bash check.sh";
/// Mends the sample.
pub const FIX: &str = "sed -i 's/$1 - $2/$1 + $2/' src/calc.sh";
/// Undoes [`FIX`], in a commit.
pub const BREAK: &str = "sed -i 's/$1 + $2/$1 - $2/' src/calc.sh; git commit -qam Break";

const SAMPLE: &str = r#"
git init -q -b main .
mkdir src tests docs
echo '*.local' >.gitignore
printf '# Sums.\n\nadd() { echo $(($1 + $2)); }\n' >src/calc.sh
printf 'first\r\nsecond\r\n' >docs/crlf.txt
seq 40 >docs/numbers.txt
printf '#!/bin/sh\necho tool\n' >src/tool.sh
chmod +x src/tool.sh
echo '[ "$(add 2 3)" = 5 ] || { echo "FAIL: add"; exit 1; }' >tests/add.sh
echo '[ "$(add 0 0)" = 0 ]' >tests/zero.sh
cat >check.sh <<'END'
. src/calc.sh
for extra in *.local /tmp/*.local ~/*.local; do [ ! -f "$extra" ] || . "$extra"; done
date >report.txt
. tests/add.sh
END
git add -A && git commit -qm 'Add sums'
sed -i 's/# Sums./# Arithmetic./; s/$1 + $2/$1 - $2/' src/calc.sh
git commit -qam 'Tidy up'
echo notes >docs/notes.txt
git add -A && git commit -qm 'Add notes'
"#;

pub struct Repo {
    pub path: PathBuf,
}

impl Repo {
    /// Three commits with fixed ids, of which the second breaks the check.
    pub fn sample(path: &Path) -> Self {
        let _ = std::fs::remove_dir_all(path);
        std::fs::create_dir_all(path).unwrap();
        shell(path, SAMPLE);
        Self {
            path: path.to_owned(),
        }
    }

    /// Commits a workflow for pushes. `jobs` is the YAML below that key, indented by two spaces.
    pub fn add_jobs(&self, jobs: &str) {
        let directory = self.path.join(".github/workflows");
        std::fs::create_dir_all(&directory).unwrap();
        std::fs::write(
            directory.join("ci.yml"),
            format!("name: ci\non: push\njobs:{jobs}"),
        )
        .unwrap();
        self.run("git add -A; git commit -qm 'Set up CI'");
    }

    pub fn name(&self) -> &str {
        self.path.to_str().unwrap()
    }

    pub fn run(&self, script: &str) -> String {
        shell(&self.path, script)
    }
}

/// Runs a script on the host, and returns its trimmed output.
#[track_caller]
pub fn shell(directory: &Path, script: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-ec", script]).current_dir(directory);
    command.env("GIT_CONFIG_GLOBAL", "/dev/null");
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "test");
        command.env(format!("GIT_{role}_EMAIL"), "test@localhost");
        command.env(format!("GIT_{role}_DATE"), "2026-01-01T00:00:00Z");
    }
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}
