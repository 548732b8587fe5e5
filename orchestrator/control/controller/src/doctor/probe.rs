//! Boots, snapshots and restores a small VM, as a heal would, and looks out from inside it.

use super::{Finding, room, sandbox};
use healhost_base::{Context, Error, Result, Store, random_id};
use healhost_config::Config;
use healhost_port::Port;
use healhost_protocol::layout::{GATEWAY, WORK};
use healhost_protocol::{Exec, Limits, User};
use healhost_sandbox::{Image, Lookup, Machine, Sandbox, Vm};
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::time::Instant;
use tokio::io::AsyncWriteExt;

pub const MACHINE: Machine = Machine {
    vcpus: 1,
    memory_mib: 256,
    disk_mib: 64,
};
const SUBJECT: &str = "probe VM";
const SCRIPT: &str = include_str!("probe.sh");
/// The file, in the layer, that holds the probe's random word.
const MARK: &str = "probe";
const OPEN_PORT: u16 = 7001;
const SHUT_PORT: u16 = 7002;
/// From a documentation range, so that it is nobody's.
const ELSEWHERE: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 7);
/// Seconds. On a busy host, the request that sets the clock is late.
const CLOCK_SLACK: i64 = 10;

/// What the guest printed, and what the host saw meanwhile.
struct Observation {
    output: String,
    word: String,
    denied: Vec<String>,
    /// The host's clock, from before the guest read its own until after.
    during: RangeInclusive<i64>,
}

pub fn skipped(why: &str, mend: &str) -> Finding {
    Finding::warning(SUBJECT, format!("not tried, since {why}"), mend)
}

/// Why the probe must be skipped. Room that cannot be measured is no reason.
pub fn shortage(config: &Config, store: &Store) -> Option<Finding> {
    // The sandbox wants as much again beside the snapshot, whatever the configuration spares.
    let machine = Machine {
        memory_mib: 2 * MACHINE.memory_mib,
        ..MACHINE
    };
    let why = healhost_pipeline::capacity::shortage(config, store, machine).ok()??;
    Some(skipped(&format!("room is short: {why}"), room::MEND))
}

pub async fn run(config: &Config, store: &Store, sandbox: &Sandbox, image: &Image) -> Vec<Finding> {
    probe(sandbox, image).await.unwrap_or_else(|why| {
        // The room may have gone while the probe ran.
        if let Some(skipped) = shortage(config, store) {
            return vec![skipped];
        }
        let mend = "mend the other findings first; then check that the kernel has tun and \
                    nf_tables, and look in `dmesg` for what it refused";
        vec![Finding::failure(SUBJECT, why, mend)]
    })
}

async fn probe(sandbox: &Sandbox, image: &Image) -> Result<Vec<Finding>> {
    let word = random_id()?;
    let began = Instant::now();
    let id = |role| format!("probe-{word}-{role}");
    let Lookup::Missing(draft) = sandbox.baseline(image, &id("layer")).await? else {
        return Err(Error::Internal(
            "a baseline that nobody built is in the cache".into(),
        ));
    };
    let mut vm = draft.boot(&id("prepare")).await?;
    vm.put(&format!("{WORK}/{MARK}"), word.as_bytes()).await?;
    draft.seal(&mut vm).await?;
    drop(vm);
    let mut template = draft.boot_template(&id("template")).await?;
    let booted = template.ready_after().as_millis();
    let baseline = draft.snapshot_uncached(&mut template).await?;
    drop(template);

    let mut vm = baseline.restore(&id("clone")).await?;
    let restored = vm.ready_after().as_millis();
    let confinement = vm.vmm_status()?;
    let seen = observe(&mut vm, image, word.clone()).await?;
    if seen.said("layer") != Some(&word) {
        return Err(Error::Internal(
            "the restored VM lacks what was written to its layer".into(),
        ));
    }
    let seconds = began.elapsed().as_secs_f64();
    let times = format!(
        "it booted in {booted} ms, and its snapshot was restored in {restored} ms; {seconds:.1} s in all"
    );
    let mut findings = vec![Finding::ok(SUBJECT, times), seen.egress(), seen.clock()];
    findings.extend(sandbox::version(sandbox.driver()));
    findings.extend(sandbox::confinement(sandbox.driver().vmm(), &confinement));
    Ok(findings)
}

async fn observe(vm: &mut Vm, image: &Image, word: String) -> Result<Observation> {
    let port = vm.open_port(OPEN_PORT)?;
    let gateway = GATEWAY.to_string();
    let elsewhere = ELSEWHERE.to_string();
    let open = OPEN_PORT.to_string();
    let shut = SHUT_PORT.to_string();
    let argv = [
        "bash", "-c", SCRIPT, "probe", &gateway, &open, &shut, &elsewhere, MARK,
    ];
    let exec = Exec {
        argv: argv.map(str::to_owned).into(),
        env: image.manifest.env.clone().into_iter().collect(),
        cwd: WORK.into(),
        user: User::Worker,
        merge_output: true,
        limits: Limits {
            timeout_ms: 60_000,
            output_bytes: 4096,
            processes: 16,
        },
    };
    let now = || jiff::Timestamp::now().as_second();
    let before = now();
    let mut output = Vec::new();
    let mut keep = |_, bytes: &[u8]| output.extend_from_slice(bytes);
    tokio::select! {
        ran = vm.run(exec, &mut keep) => drop(ran?),
        Err(why) = answer(port, &word) => return Err(why).context("answer the probe VM"),
    }
    Ok(Observation {
        during: before..=now(),
        output: String::from_utf8_lossy(&output).into_owned(),
        denied: vm.stop()?,
        word,
    })
}

async fn answer(mut port: Port, word: &str) -> std::io::Result<Infallible> {
    loop {
        let mut stream = port.accept().await;
        stream.write_all(format!("{word}\n").as_bytes()).await?;
    }
}

impl Observation {
    fn said(&self, name: &str) -> Option<&str> {
        let mut lines = self.output.lines();
        lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
    }

    /// With no firewall at all, a port without a listener is refused too. Only the record tells.
    fn egress(&self) -> Finding {
        let mut faults = Vec::new();
        if self.said("answer") != Some(&self.word) {
            faults.push("the opened port did not answer".to_owned());
        }
        for (name, what, to) in [
            ("port", "another port", format!("{GATEWAY}:{SHUT_PORT}")),
            (
                "address",
                "another address",
                format!("{ELSEWHERE}:{OPEN_PORT}"),
            ),
            ("udp", "UDP", format!("{GATEWAY}:{OPEN_PORT}")),
        ] {
            if self.said(name) != Some("refused") {
                faults.push(format!("{what} was not refused"));
            } else if !self.denied.contains(&to) {
                faults.push(format!("{what} was not recorded"));
            }
        }
        if faults.is_empty() {
            let kept = "an opened port answers; another port, another address and UDP are refused and recorded";
            return Finding::ok("egress", kept);
        }
        let mend =
            "use Debian's nftables, on Linux 5.11 or later with nf_tables and nft_reject_inet";
        Finding::failure("egress", faults.join(", "), mend)
    }

    fn clock(&self) -> Finding {
        let mend = "keep the host's clock steady, as systemd-timesyncd does, and try again";
        let Some(seen) = self.said("clock").and_then(|text| text.parse::<i64>().ok()) else {
            return Finding::failure("guest clock", "the guest did not tell the time", mend);
        };
        let start = *self.during.start();
        let end = *self.during.end();
        match seen.saturating_sub(end).max(start.saturating_sub(seen)) {
            ..=CLOCK_SLACK => {
                Finding::ok("guest clock", "after a restore, it agrees with the host's")
            }
            off => Finding::failure(
                "guest clock",
                format!("after a restore, it is off by {off} s"),
                mend,
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOUND: &str = "clock 100\nanswer w\nport refused\naddress refused\nudp refused\n";

    fn observation(output: &str) -> Observation {
        let denied = ["192.0.2.1:7001", "192.0.2.1:7002", "198.51.100.7:7001"];
        Observation {
            output: output.to_owned(),
            word: "w".to_owned(),
            denied: denied.map(str::to_owned).into(),
            during: 99..=101,
        }
    }

    #[test]
    fn each_attempt_must_end_as_the_rules_say_and_be_recorded() {
        assert_eq!(observation(SOUND).egress().level, "ok");
        for line in SOUND.lines().skip(1) {
            let reached = line.replace("refused", "reached").replace(" w", " x");
            for instead in ["", &reached] {
                assert!(
                    observation(&SOUND.replace(line, instead))
                        .egress()
                        .is_failure(),
                    "{line}"
                );
            }
        }
        for lost in 0..3 {
            let mut seen = observation(SOUND);
            seen.denied.remove(lost);
            assert!(seen.egress().detail.ends_with("was not recorded"));
        }
    }

    #[test]
    fn a_clock_that_is_off_either_way_or_unreadable_fails() {
        let fails = |time: &str| observation(&format!("clock {time}")).clock().is_failure();
        assert!(!fails("89") && !fails("111"));
        assert!(
            ["88", "112", "", "-9223372036854775808"]
                .into_iter()
                .all(fails)
        );
    }
}
