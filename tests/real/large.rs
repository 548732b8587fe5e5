//! A repository of 50,000 files and 500 MB, beside one of a tenth of that.

use crate::harness::{CHECK, Host, Repo, names_in};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(3600);
const SMALL_FILE: usize = 6_000;
const MIB: u64 = 1024;

/// The sample, then a commit with 5,000 files and 50 MB for each tenth. Nothing in it compresses,
/// and two files hold 40% of it.
fn generate(host: &Host, tenths: usize) -> Repo {
    let repo = Repo::sample(&host.path("large"));
    repo.run("git reset -q --hard HEAD~2");
    let mut import = Command::new("git");
    import.args([
        "-c",
        "core.compression=0",
        "fast-import",
        "--quiet",
        "--depth=0",
    ]);
    let mut import = import
        .current_dir(&repo.path)
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut stream = BufWriter::new(import.stdin.take().unwrap());
    let mut noise = File::open("/dev/urandom").unwrap();
    let commit = "commit refs/heads/main\ncommitter t <t@localhost> 1 +0000\ndata 0\n";
    writeln!(stream, "{commit}from refs/heads/main^0").unwrap();
    for number in 0..tenths * 5_000 {
        let size = if number < 2 {
            tenths * 10_000_000
        } else {
            SMALL_FILE
        };
        let (package, module) = (number / 1000, number / 50);
        let path = format!("packages/package-{package}/module-{module}/file-{number}.dat");
        writeln!(stream, "M 100644 inline {path}\ndata {size}").unwrap();
        io::copy(&mut io::Read::take(&mut noise, size as u64), &mut stream).unwrap();
    }
    let broken = "add() { echo $(($1 - $2)); }\n";
    let content = format!("# Sums.\n\n{broken}");
    let size = content.len();
    writeln!(
        stream,
        "\n{commit}M 100644 inline src/calc.sh\ndata {size}\n{content}"
    )
    .unwrap();
    drop(stream);
    assert!(import.wait().unwrap().success());
    repo
}

/// The highest resident sizes that were seen, in KiB.
#[derive(Debug, Default)]
struct Peaks {
    healhost: u64,
    /// Of any one git process, and its arguments.
    git: (u64, String),
    /// Of all the git processes of one moment.
    gits_together: u64,
}

impl Peaks {
    fn sample(&mut self, healhost: u32) {
        let read = |pid: String| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            let word = |name| {
                status
                    .split_whitespace()
                    .skip_while(|word| *word != name)
                    .nth(1)
            };
            let number = |name| word(name)?.parse::<u64>().ok();
            let is_git = word("Name:")?.starts_with("git");
            let details = (
                number("PPid:")?,
                is_git,
                number("VmHWM:")?,
                number("VmRSS:")?,
            );
            Some((pid.parse::<u64>().ok()?, details))
        };
        let all: BTreeMap<_, _> = names_in("/proc".as_ref())
            .into_iter()
            .filter_map(read)
            .collect();
        let (root, mut together) = (u64::from(healhost), 0);
        for (&pid, &(_, is_git, peak, now)) in &all {
            let mut line = std::iter::successors(Some(pid), |pid| Some(all.get(pid)?.0));
            if pid == root {
                self.healhost = self.healhost.max(peak);
            } else if is_git && line.any(|ancestor| ancestor == root) {
                let arguments = fs::read_to_string(format!("/proc/{pid}/cmdline"));
                let arguments = arguments.unwrap_or_default();
                let words = arguments.split('\0').skip(1);
                let mut words = words.filter(|word| *word != "-c" && !word.contains('='));
                let name = words
                    .find(|word| !word.starts_with('-'))
                    .unwrap_or_default();
                self.git = self.git.clone().max((peak, name.to_owned()));
                together += now;
            }
        }
        self.gits_together = self.gits_together.max(together);
    }
}

fn heal(tenths: usize) -> Peaks {
    let host = Host::new();
    let config = format!("[sandbox]\nvmm = '{}'\n", crate::harness::vmm());
    fs::write(host.path("config.toml"), config).unwrap();
    let repo = generate(&host, tenths);
    let mut command = host.command(&["heal", repo.name(), "--check", CHECK]);
    command.stdout(File::create(host.path("result")).unwrap());
    let (mut child, began) = (command.spawn().unwrap(), Instant::now());
    let mut peaks = Peaks::default();
    while child.try_wait().unwrap().is_none() {
        if began.elapsed() > TIMEOUT {
            child.kill().unwrap();
        }
        peaks.sample(child.id());
        std::thread::sleep(Duration::from_millis(100));
    }
    let (files, seconds) = (tenths * 5_000, began.elapsed().as_secs());
    eprintln!(
        "{files} files, {} MB: {seconds} s, {peaks:?} KiB",
        tenths * 50
    );
    let result: serde_json::Value =
        serde_json::from_slice(&fs::read(host.path("result")).unwrap()).unwrap();
    assert_eq!(result["outcome"], "healed", "{result}");
    peaks
}

#[test]
fn a_repository_of_50_000_files_and_500_mb_is_healed_in_bounded_host_memory() {
    let (small, large) = (heal(1), heal(10));
    // What grows is a record for each path and object, never their content.
    assert!(
        large.healhost < small.healhost + 16 * MIB,
        "{small:?} {large:?}"
    );
    assert!(large.git.0 < 64 * MIB, "{large:?}");
    assert!(large.gits_together < 128 * MIB, "{large:?}");
}
