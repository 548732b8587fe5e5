use super::*;

const HOSTILE: &str = "\"></svg><script>alert(1)</script><img src=x>\x1b]0;x\x07\r\n\u{202e}";

/// With this in each place that takes free text.
fn saying(text: &str) -> Report {
    let mut report = changed(|it| it.restore_ms = phased(&[(text, 10.0); 9]));
    let (host, guest, workload) = (&mut report.host, &mut report.guest, &mut report.workload);
    for place in [
        &mut report.healhost,
        &mut report.measured_at,
        &mut report.vmm,
        &mut host.cpu,
        &mut host.kernel,
        &mut host.vmm_version,
        host.hypervisor.insert(String::new()),
        &mut guest.image,
        &mut guest.kernel,
        workload.repo.insert(String::new()),
        &mut workload.check,
        &mut workload.sweep_check,
    ] {
        *place = text.to_owned();
    }
    report
}

#[track_caller]
fn assert_row(table: &str, row: &str) {
    let squeezed = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        table.lines().any(|it| squeezed(it) == row),
        "no {row:?} in\n{table}"
    );
}

#[test]
fn the_json_has_the_figures_the_targets_and_the_comparison() {
    let old = changed(|it| (it.cold_boot_ms, it.emulated) = (about(600.0), true));
    let json = borderline().to_json(Some(&old));
    assert_eq!(
        (&json["vmm"], &json["emulated"]),
        (&json!("firecracker"), &json!(false))
    );
    let floor = &json["floor_restore_ms"];
    assert_eq!(
        (&floor["p50"], &floor["samples"]),
        (&json!(95.2), &json!(5))
    );
    let target = json!({
        "name": "restore_over_floor", "title": "restore over the floor", "value": 1.05,
        "unit": null, "bound": {"at_most": 1.05}, "verdict": "met", "note": null,
    });
    assert_eq!(json["targets"][0], target);
    let change = json!({
        "name": "cold_boot_ms", "title": "cold boot", "unit": "ms", "old": 600.0, "new": 300.0,
        "percent": -50.0, "direction": "better", "certainty": "clear",
    });
    assert_eq!(json["comparison"]["changes"][0], change);
    let differences = json!([{"name": "emulated", "old": "true", "new": "false"}]);
    assert_eq!(json["comparison"]["differences"], differences);
    let alone = quick().to_json(None);
    assert_eq!(alone.get("comparison"), Some(&Value::Null));
    assert_eq!(alone["targets"][4]["verdict"], "not-measured");
}

#[test]
fn the_table_has_the_figures_the_phases_the_sweep_and_the_verdicts() {
    let new = changed(|it| (it.pooled_ms, it.sweep[2].at_once) = (about(40.0), 20));
    let table = new.to_table(Some(&quick()));
    for row in [
        "CPU 8 x Example CPU",
        "VMM firecracker (1.16.1), not emulated",
        "restore ms 100.0 - - 96.0 104.0 5",
        "restore host 25.0, vmm 75.0",
        "32 20 64 0 850.0 900.0 - 40.0 100.0",
        "pooled start over the floor 0.420 at most 0.25 MISSED",
        "orchestrator with 32 VMs - at most 100 MiB not measured only 20 ran at once",
        "*** NOT LIKE FOR LIKE: quick was \"true\", and is \"false\"",
        "pooled start ms 23.8 40.0 +68.1% WORSE",
    ] {
        assert_row(&table, row);
    }
}

#[test]
fn emulation_and_a_debug_build_are_marked_before_any_figure() {
    for show in [Report::to_table, Report::to_html] {
        let marks = |report: Report| {
            let text = show(&report, None);
            let top = text.split("Example CPU").next().unwrap();
            ["EMULATED", "UNOPTIMISED"].map(|mark| top.contains(mark))
        };
        assert_eq!(marks(borderline()), [false, false]);
        assert_eq!(marks(changed(|it| it.emulated = true)), [true, false]);
        assert_eq!(marks(changed(|it| it.optimised = false)), [false, true]);
    }
}

#[test]
fn the_table_fits_100_columns_whatever_it_has_to_say() {
    for text in ["é".repeat(999), "word ".repeat(99), "a, b".repeat(99)] {
        let table = saying(&text).to_table(Some(&saying(&text.to_uppercase())));
        assert!(table.lines().all(|it| it.chars().count() <= 100), "{table}");
    }
}

#[test]
fn a_long_check_is_wrapped_and_not_cut() {
    let check = format!("pytest {} -k {}", "tests/a.py, ".repeat(9), "x".repeat(120));
    let table = changed(|it| it.workload.check.clone_from(&check)).to_table(None);
    let unspaced = |text: &str| text.split_whitespace().collect::<String>();
    assert!(unspaced(&table).contains(&unspaced(&check)), "{table}");
}

#[test]
fn words_from_a_file_or_a_command_line_stay_text() {
    let (hostile, plain) = (saying(HOSTILE), borderline());
    for (new, old) in [(&hostile, &plain), (&plain, &hostile)] {
        let (table, page) = (new.to_table(Some(old)), new.to_html(Some(old)));
        for live in ["\x1b", "\x07", "\r", "\u{202e}"] {
            assert!(!table.contains(live) && !page.contains(live), "{live:?}");
        }
        assert!(
            !page.contains("<script") && !page.contains("<img"),
            "{page}"
        );
        assert!(page.contains("&lt;script&gt;") && table.contains("<script>"));
    }
}

#[test]
fn the_page_loads_nothing_and_names_each_chart() {
    let page = borderline().to_html(Some(&quick()));
    assert!(page.contains("Content-Security-Policy\" content=\"default-src 'none';"));
    for outside in ["src=", "href=", "url(", "@import", "://"] {
        assert!(!page.contains(outside), "{outside}");
    }
    let named = page.matches("<svg role=\"img\" aria-label=").count();
    assert_eq!((page.matches("<svg").count(), named), (7, 7));
}

#[test]
fn phases_are_stacked_to_the_scale_of_the_longest_bar() {
    let page = changed(|it| it.large_layer_restore_ms = Some(about(200.0))).to_html(None);
    for bar in [
        r#"x="0.00%" y="20" width="12.50%" height="18"><title>host: 25.0 ms"#,
        r#"x="12.50%" y="20" width="37.50%" height="18"><title>vmm: 75.0 ms"#,
    ] {
        assert!(page.contains(bar), "no {bar} in {page}");
    }
}

#[test]
fn an_older_report_with_many_samples_leaves_the_page_small() {
    let old = changed(|it| it.restore_ms = Spread::of(&vec![100.0; 10_000]).unwrap());
    assert!(borderline().to_html(Some(&old)).len() < 100_000);
}

#[test]
fn a_run_without_a_sweep_shows_none() {
    let report = changed(|it| it.sweep.clear());
    assert!(!report.to_table(Some(&quick())).contains("REQUESTED"));
    assert!(!report.to_html(Some(&quick())).contains("Verifies"));
}
