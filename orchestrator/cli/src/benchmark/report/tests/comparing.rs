use super::*;
use Certainty::{Clear, TooFewSamples, WithinNoise};
use Direction::{Better, Same, Worse};
use proptest::collection::vec;
use proptest::prelude::*;

fn change(name: &str, old: &Report, new: &Report) -> (Option<f64>, Direction, Certainty) {
    let changes = new.compare(old).changes;
    let it = changes.iter().find(|change| change.name == name).unwrap();
    (it.percent, it.direction, it.certainty)
}

fn restores(old: &[f64], new: &[f64]) -> (Option<f64>, Direction, Certainty) {
    let report = |values| changed(|it| it.restore_ms = Spread::of(values).unwrap());
    change("restore_ms", &report(old), &report(new))
}

#[test]
fn samples_that_stand_apart_are_a_clear_change() {
    let (fast, slow) = ([79.0, 80.0, 81.0, 82.0], [99.0, 100.0, 101.0, 102.0]);
    assert_eq!(restores(&slow, &fast), (Some(-20.0), Better, Clear));
    assert_eq!(restores(&fast, &slow), (Some(25.0), Worse, Clear));
}

#[test]
fn samples_that_overlap_are_noise_however_far_the_median_moved() {
    let (old, new) = ([50.0, 100.0, 160.0, 200.0], [60.0, 150.0, 170.0, 190.0]);
    assert_eq!(restores(&old, &new), (Some(50.0), Worse, WithinNoise));
}

#[test]
fn a_steady_change_of_under_two_percent_is_noise() {
    assert_eq!(restores(&[100.0; 30], &[101.9; 30]).2, WithinNoise);
    assert_eq!(restores(&[100.0; 30], &[102.0; 30]).2, Clear);
}

#[test]
fn a_median_that_moved_against_the_other_samples_is_noise() {
    let old = [[10.0; 49].as_slice(), &[100.0; 51]].concat();
    let new = [[90.0; 51].as_slice(), &[500.0; 49]].concat();
    assert_eq!(restores(&old, &new), (Some(-10.0), Better, WithinNoise));
}

#[test]
fn three_samples_on_either_side_are_too_few_to_tell() {
    assert_eq!(restores(&[100.0; 3], &[10.0; 50]).2, TooFewSamples);
    assert_eq!(restores(&[100.0; 50], &[10.0; 3]).2, TooFewSamples);
}

#[test]
fn more_verifies_are_better_and_more_failures_worse() {
    let new = changed(|it| (it.sweep[1].per_hour, it.sweep[1].failed) = (1100.0, 2));
    let of = |name| change(name, &borderline(), &new);
    assert_eq!(of("sweep.8.per_hour"), (Some(10.0), Better, TooFewSamples));
    assert_eq!(of("sweep.8.failed"), (None, Worse, TooFewSamples));
    assert_eq!(of("sweep.32.orchestrator_mib").1, Same);
}

#[test]
fn only_what_both_runs_measured_is_compared() {
    let names = |old: Report, new: Report| {
        let changes = new.compare(&old).changes.into_iter();
        changes.map(|it| it.name).collect::<Vec<_>>().join(" ")
    };
    let both = "cold_boot_ms restore_ms floor_restore_ms pooled_ms verify_ms check_ms idle_vm_mib \
                sweep.1.per_hour sweep.1.vm_mib sweep.1.orchestrator_mib";
    assert_eq!(names(quick(), borderline()), both);
    assert_eq!(names(borderline(), quick()), both);
}

#[test]
fn each_condition_that_differs_is_named_by_its_field() {
    let json = json!(borderline());
    let mut fields = Vec::from(["vmm", "emulated", "optimised", "quick"].map(String::from));
    for part in ["host", "guest", "workload"] {
        let keys = json[part].as_object().unwrap().keys();
        fields.extend(keys.map(|key| format!("{part}.{key}")));
    }
    for field in fields {
        let mut old = json.clone();
        let value = field.split('.').fold(&mut old, |json, key| &mut json[key]);
        *value = match &*value {
            Value::Bool(was) => json!(!was),
            Value::Number(_) => json!(77),
            _ => json!("other"),
        };
        let comparison = borderline().compare(&serde_json::from_value(old).unwrap());
        let names: Vec<_> = comparison.differences.iter().map(|it| it.name).collect();
        assert_eq!(names, [field]);
    }
}

#[test]
fn a_new_version_on_a_rebooted_host_is_like_for_like() {
    let new = changed(|it| (it.healhost, it.host.memory_mib) = ("9.0.0".into(), 31_996));
    assert_eq!(new.compare(&borderline()).differences, []);
}

#[test]
fn samples_that_are_all_alike_score_zero() {
    assert_eq!(noise::score(&[7.0; 4], &[7.0; 5]), 0.0);
}

#[test]
fn the_score_is_the_one_that_scipy_gives() {
    let old = [1.0, 2.0, 2.0, 3.0, 5.0, 5.0, 5.0];
    let score = noise::score(&old, &[2.0, 5.0, 6.0, 7.0, 7.0, 9.0]);
    assert!((score - 2.042528).abs() < 1e-6, "{score}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn the_score_leans_as_the_pairs_do_and_turns_with_them(
        old in vec((0..9).prop_map(f64::from), 1..20),
        new in vec((0..9).prop_map(f64::from), 1..20),
    ) {
        let pairs = new.iter().flat_map(|new| old.iter().map(|old| new.total_cmp(old) as i32));
        let (lean, score) = (pairs.sum::<i32>(), noise::score(&old, &new));
        prop_assert_eq!((score > 0.0, score < 0.0), (lean > 1, lean < -1));
        prop_assert_eq!(noise::score(&new, &old), -score);
    }
}
