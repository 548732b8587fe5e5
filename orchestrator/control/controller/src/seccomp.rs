//! The system calls that `serve` may make.

use healhost_base::{Context, Result};
use seccompiler::{BpfProgram, TargetArch};

const SECCOMP: &str = include_str!("../../../../policies/seccomp.json");

/// Holds this process, and all that it starts, to `policies/seccomp.json`.
pub fn filter_system_calls() -> Result<()> {
    let filter = compile().context("compile the seccomp filter")?;
    seccompiler::apply_filter_all_threads(&filter).context("apply the seccomp filter")
}

fn compile() -> std::result::Result<BpfProgram, Box<dyn std::error::Error>> {
    let target = TargetArch::try_from(std::env::consts::ARCH)?;
    let mut filters = seccompiler::compile_from_json(SECCOMP.as_bytes(), target)?;
    Ok(filters.remove("main").ok_or("it has no filter `main`")?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::io::Errno;
    use rustix::net::{AddressFamily, SocketType, socket};

    #[test]
    fn the_filter_refuses_what_the_service_never_needs_and_lets_it_run_git() {
        let filtered = std::thread::spawn(|| {
            seccompiler::apply_filter(&compile().unwrap()).unwrap();
            let opens = |family| socket(family, SocketType::DGRAM, None).map(drop);
            assert_eq!(opens(AddressFamily::INET), Ok(()));
            assert_eq!(opens(AddressFamily::PACKET), Err(Errno::NOSYS));
            assert_eq!(rustix::process::chroot("/absent"), Err(Errno::NOSYS));
            let passes = |argv: &[&str]| {
                let ran = std::process::Command::new(argv[0])
                    .args(&argv[1..])
                    .output();
                ran.unwrap().status.success()
            };
            assert!(passes(&["git", "version"]) && !passes(&["unshare", "--user", "true"]));
        });
        filtered.join().unwrap();
    }
}
