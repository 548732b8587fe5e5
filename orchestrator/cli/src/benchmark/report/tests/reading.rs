use super::*;
use healhost_base::Error;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use std::path::Path;

/// What `bench --quick --json` wrote on a busy host. Every later release must read it as it is.
const FORMAT_1: &str = include_str!("format-1.json");

fn read(content: impl AsRef<[u8]>) -> healhost_base::Result<Report> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    Report::read(file.path())
}

#[track_caller]
fn assert_refused(result: healhost_base::Result<Report>, cause: &str) {
    let Err(Error::InvalidInput(why)) = result else {
        panic!("{result:?} is no refusal for {cause:?}");
    };
    assert!(why.starts_with("cannot read the benchmark \""), "{why}");
    assert!(
        why.contains(cause) && !why.contains(char::is_control),
        "{why:?}"
    );
}

fn edited(pointer: &str, value: Value) -> String {
    let mut json = json!(borderline());
    *json.pointer_mut(pointer).unwrap() = value;
    json.to_string()
}

/// The JSON pointer of each value that holds no other.
fn leaves(json: &Value, at: &str) -> Vec<String> {
    let below = |key: String, json| leaves(json, &format!("{at}/{key}"));
    match json {
        Value::Object(all) => all
            .iter()
            .flat_map(|(key, it)| below(key.clone(), it))
            .collect(),
        Value::Array(all) => (0..)
            .zip(all)
            .flat_map(|(key, it)| below(key.to_string(), it))
            .collect(),
        _ => vec![at.to_owned()],
    }
}

#[test]
fn a_report_of_format_1_is_read_whole() {
    let mut stored: Value = serde_json::from_str(FORMAT_1).unwrap();
    let (fields, report) = (stored.as_object_mut().unwrap(), read(FORMAT_1).unwrap());
    fields.retain(|name, _| name != "targets" && name != "comparison");
    let again = report.to_json(None);
    for leaf in leaves(&stored, "") {
        assert_eq!(again.pointer(&leaf), stored.pointer(&leaf), "{leaf}");
    }
}

#[test]
fn an_output_with_a_comparison_and_unknown_fields_can_be_compared_with() {
    let mut json = borderline().to_json(Some(&quick()));
    json["host"]["sockets"] = json!(2);
    assert_eq!(json!(read(json.to_string()).unwrap()), json!(borderline()));
}

#[test]
fn a_file_from_a_windows_editor_is_read() {
    let text = format!("\u{feff}{:#}\n", json!(quick())).replace('\n', "\r\n");
    assert_eq!(json!(read(text).unwrap()), json!(quick()));
}

#[test]
fn a_report_that_was_stripped_of_its_values_is_compared_by_its_medians() {
    let spread = json!({"p50": 200, "min": 190, "max": 210, "samples": 30});
    let old = read(edited("/restore_ms", spread)).unwrap();
    let change = &borderline().compare(&old).changes[1];
    let expected = (Some(-50.0), Certainty::TooFewSamples);
    assert_eq!((change.percent, change.certainty), expected);
}

#[test]
fn a_file_that_is_no_report_is_refused_with_the_cause() {
    assert_refused(Report::read(Path::new("/no/such\nfile")), "No such file");
    assert_refused(Report::read(Path::new("/")), "Is a directory");
    assert_refused(read(vec![b' '; (4 << 20) + 1]), "over 4 MiB");
    assert_refused(read("\n"), "it is empty");
    assert_refused(read(b"\xff\xfe{\0"), "not UTF-8");
    assert_refused(read(borderline().to_table(None)), "not JSON");
    assert_refused(read(&FORMAT_1[..900]), "not JSON (EOF");
    assert_refused(read("[".repeat(100_000)), "not JSON");
    for other in ["[]", "7", r#"{"format": 1}"#] {
        assert_refused(read(other), "not a benchmark");
    }
}

#[test]
fn a_later_format_asks_for_an_upgrade_whatever_its_fields() {
    let later = json!({"format": FORMAT + 1, "healhost": "7.0\u{7}"});
    assert_refused(read(later.to_string()), "upgrade healhost");
}

#[test]
fn a_damaged_report_is_refused_with_the_place() {
    for (pointer, value, cause) in [
        ("/pooled_ms/samples", json!(0), "pooled_ms has no samples"),
        ("/check_ms/samples", json!(9), "9 samples but 5 values"),
        (
            "/restore_ms/p50",
            json!(-1),
            "restore_ms has the impossible figure -1",
        ),
        ("/restore_ms/values/2", json!(1e300), "figure 1e300"),
        ("/verify_ms/phases/0/p50", json!(-2), "verify_ms has the"),
        ("/sweep/1/per_hour", json!(-5), "the sweep at 8 has the"),
        (
            "/sweep/0/verify_ms/max",
            json!(-5),
            "the sweep at 1 has the",
        ),
        (
            "/restore_ms/p50",
            json!("12,5"),
            "\"12,5\", expected f64 at line 1",
        ),
        ("/format", json!(0), "format is not a whole number"),
        ("/format", json!("1"), "format is not a whole number"),
        ("/sweep", json!(vec![load(1, 1.0); 1025]), "1024 levels"),
        ("/check_ms", json!(phased(&[("a", 1.0); 65])), "64 phases"),
        ("/guest", json!({}), "missing field `image`"),
    ] {
        assert_refused(read(edited(pointer, value)), cause);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded() })]

    #[test]
    fn any_figures_are_refused_or_shown_as_numbers(
        edits in proptest::collection::vec((any::<Index>(), select(&[0.0, 0.0, 5e-324, 0.01, 1e9][..])), 0..60),
        spoiler in proptest::option::weighted(0.2, (any::<Index>(), select(&[-1.0, 1e308][..]))),
    ) {
        let mut json = json!(borderline());
        let mut figures = leaves(&json, "");
        figures.retain(|leaf| json.pointer(leaf).is_some_and(Value::is_f64));
        for (at, figure) in edits.into_iter().chain(spoiler) {
            *json.pointer_mut(at.get::<String>(&figures)).unwrap() = json!(figure);
        }
        let odd = read::parse(json.to_string().as_bytes());
        prop_assert_eq!(odd.is_err(), spoiler.is_some());
        for odd in odd.iter() {
            for (new, old) in [(odd, &borderline()), (&borderline(), odd)] {
                let (table, page) = (new.to_table(Some(old)), new.to_html(Some(old)));
                prop_assert!(table.lines().all(|line| line.chars().count() <= 100), "{table}");
                for flaw in ["NaN", "inf", "width=\"-", "height=\"-"] {
                    prop_assert!(!table.contains(flaw) && !page.contains(flaw), "{flaw} in {page}");
                }
            }
        }
    }

    #[test]
    fn a_report_with_a_byte_changed_is_read_or_refused_in_one_line(at: Index, byte: u8) {
        let mut bytes = json!(quick()).to_string().into_bytes();
        *at.get_mut(&mut bytes) = byte;
        match read::parse(&bytes) {
            Ok(old) => prop_assert!(quick().compare(&old).changes.len() >= 7),
            Err(why) => prop_assert!(why.starts_with("it ") && !why.contains(char::is_control)),
        }
    }
}
