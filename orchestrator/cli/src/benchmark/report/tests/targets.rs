use super::*;

const THROUGHPUT: &str = "throughput_at_32_over_best";
const ORCHESTRATOR: &str = "orchestrator_mib_at_32";

fn with(verdict: Verdict, report: &Report) -> Vec<&'static str> {
    let targets = report.targets().into_iter();
    (targets.filter(|it| it.verdict == verdict).map(|it| it.name)).collect()
}

#[test]
fn a_figure_on_its_bound_meets_it() {
    let targets = borderline().targets().into_iter();
    let targets: Vec<_> = targets.map(|it| (it.name, it.value, it.verdict)).collect();
    let expected = [
        ("restore_over_floor", 1.05),
        ("pooled_over_floor", 0.25),
        ("cold_boot_over_restore", 3.0),
        ("verify_over_check", 1.08),
        ("large_layer_over_restore", 1.2),
        ("large_memory_over_restore", 1.2),
        (THROUGHPUT, 0.85),
        ("idle_vm_mib", 16.0),
        (ORCHESTRATOR, 100.0),
        ("own_share_of_heal", 0.05),
    ];
    let mut expected = expected.map(|(name, value)| (name, Some(value), Verdict::Met));
    expected[6].2 = Verdict::NoTarget;
    assert_eq!(targets, expected);
}

#[test]
fn a_figure_just_past_its_bound_misses_that_target_alone() {
    let misses = |name, change: fn(&mut Report)| {
        assert_eq!(with(Verdict::Missed, &changed(change)), [name]);
    };
    misses("restore_over_floor", |it| {
        (it.floor_restore_ms, it.pooled_ms) = (about(95.1), about(10.0));
    });
    misses("pooled_over_floor", |it| it.pooled_ms = about(23.9));
    misses("cold_boot_over_restore", |it| {
        it.cold_boot_ms = about(299.9)
    });
    misses("verify_over_check", |it| it.verify_ms = about(3243.0));
    misses("own_share_of_heal", |it| {
        it.heal_ms = Some(phased(&[("commands", 57_000.0), ("healhost", 3100.0)]));
    });
    misses("large_layer_over_restore", |it| {
        it.large_layer_restore_ms = Some(about(120.1));
    });
    misses("large_memory_over_restore", |it| {
        it.large_memory_restore_ms = Some(about(120.1));
    });
    misses(THROUGHPUT, |it| {
        (it.vmm, it.cold_boot_ms) = ("qemu".into(), about(1000.0));
        it.sweep[2].per_hour = 849.0;
    });
    misses("idle_vm_mib", |it| it.idle_vm_mib = about(16.1));
    misses(ORCHESTRATOR, |it| it.sweep[2].orchestrator_mib = 100.1);
}

#[test]
fn qemu_must_restore_ten_times_faster_than_it_boots_and_has_no_memory_target() {
    let qemu = |boot| changed(|it| (it.vmm, it.cold_boot_ms) = ("qemu".into(), about(boot)));
    let missed = [999.0, 1000.0].map(|boot| with(Verdict::Missed, &qemu(boot)));
    assert_eq!(missed, [vec!["cold_boot_over_restore"], vec![]]);
    assert_eq!(with(Verdict::NoTarget, &qemu(1000.0)), ["idle_vm_mib"]);
}

#[test]
fn only_the_bundled_three_second_check_is_held_to_its_overhead() {
    let report = changed(|it| it.workload.repo = Some("/srv/app".into()));
    assert_eq!(
        with(Verdict::NoTarget, &report),
        ["verify_over_check", THROUGHPUT]
    );
}

#[test]
fn one_failed_verify_misses_the_target_at_any_rate() {
    for level in 0..3 {
        let report = changed(|it| it.sweep[level].failed = 1);
        assert_eq!(with(Verdict::Missed, &report), [THROUGHPUT]);
    }
}

#[test]
fn what_was_not_measured_is_never_met() {
    let absent = |report| with(Verdict::NotMeasured, &report);
    let large = ["large_layer_over_restore", "large_memory_over_restore"];
    assert_eq!(
        absent(quick()),
        [&large[..], &[THROUGHPUT, ORCHESTRATOR, "own_share_of_heal"]].concat()
    );
    assert_eq!(
        absent(changed(|it| it.sweep[2].at_once = 31)),
        [ORCHESTRATOR]
    );
    assert_eq!(
        absent(changed(|it| it.sweep = vec![load(32, 9.0)])),
        [THROUGHPUT]
    );
    assert_eq!(
        absent(changed(|it| it.idle_vm_mib = about(0.0))),
        ["idle_vm_mib"]
    );
    assert_eq!(
        absent(changed(|it| it.pooled_ms = about(0.0))),
        ["pooled_over_floor"]
    );
    assert_eq!(absent(changed(|it| it.restore_ms = about(0.0))).len(), 4);
}
