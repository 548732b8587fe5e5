mod comparing;
mod outputs;
mod reading;
mod spreads;
mod targets;

use super::spread::Phase;
use super::*;

/// Five samples, two percent apart, with this median.
fn about(median: f64) -> Spread {
    Spread::of(&[1.0, 0.96, 1.04, 0.98, 1.02].map(|share| median * share)).unwrap()
}

fn phased(phases: &[(&str, f64)]) -> Spread {
    let phase = |(name, p50): &(&str, f64)| Phase {
        name: (*name).to_owned(),
        p50: *p50,
    };
    Spread {
        phases: phases.iter().map(phase).collect(),
        ..about(phases.iter().map(|(_, time)| time).sum())
    }
}

fn load(requested: u32, per_hour: f64) -> Load {
    Load {
        requested,
        at_once: requested,
        verifies: requested * 2,
        failed: 0,
        per_hour,
        verify_ms: Some(about(900.0)),
        vm_mib: 40.0,
        orchestrator_mib: 100.0,
    }
}

/// A full run that stands exactly on each of its bounds.
fn borderline() -> Report {
    Report {
        format: FORMAT,
        healhost: "0.1.0".into(),
        optimised: true,
        measured_at: "2026-01-02T03:04:05Z".into(),
        quick: false,
        vmm: "firecracker".into(),
        emulated: false,
        host: Host {
            cpu: "Example CPU".into(),
            cpus: 8,
            memory_mib: 32_000,
            kernel: "6.1.0".into(),
            vmm_version: "1.16.1".into(),
            hypervisor: None,
        },
        guest: Guest {
            image: "base".into(),
            kernel: "6.12.0".into(),
            vcpus: 1,
            memory_mib: 512,
        },
        workload: Workload {
            guest: None,
            repo: None,
            check: "sleep 3".into(),
            sweep_check: "true".into(),
        },
        cold_boot_ms: phased(&[("vmm", 60.0), ("kernel", 240.0)]),
        restore_ms: phased(&[("host", 25.0), ("vmm", 75.0)]),
        pooled_ms: about(23.8),
        floor_restore_ms: about(95.2),
        large_layer_restore_ms: Some(about(120.0)),
        large_memory_restore_ms: Some(about(120.0)),
        verify_ms: phased(&[("start", 240.0), ("check", 3000.0)]),
        check_ms: about(3000.0),
        unpooled_verify_ms: Some(about(3600.0)),
        sweep: vec![load(1, 500.0), load(8, 1000.0), load(32, 850.0)],
        crowd_ms: Some(about(1500.0)),
        pooled_crowd_ms: Some(about(200.0)),
        heal_ms: Some(phased(&[("commands", 57_000.0), ("healhost", 3000.0)])),
        idle_vm_mib: about(16.0),
    }
}

fn quick() -> Report {
    Report {
        quick: true,
        large_layer_restore_ms: None,
        large_memory_restore_ms: None,
        unpooled_verify_ms: None,
        crowd_ms: None,
        pooled_crowd_ms: None,
        heal_ms: None,
        sweep: vec![load(1, 500.0), load(2, 900.0)],
        ..borderline()
    }
}

fn changed(change: impl FnOnce(&mut Report)) -> Report {
    let mut report = borderline();
    change(&mut report);
    report
}
