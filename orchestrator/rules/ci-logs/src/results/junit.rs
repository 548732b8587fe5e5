//! JUnit XML reports. Only XML's five own entities are expanded, and nothing is fetched.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use super::Results;
use super::runner::Runner;
use super::tally::{FAILED, Failure, Summary, TestOutcome};
use super::words::{clean, is_script};
use healhost_base::text::one_line;

const MAX_CASES: usize = 200_000;
const MAX_DEPTH: usize = 64;
/// The names under which runners report a class or package that failed as a whole.
const WHOLE_CLASS: [&str; 7] = [
    "",
    "initializationError",
    "executionError",
    "classMethod",
    "setUpClass",
    "tearDownClass",
    "TestMain",
];

pub(super) fn add(xml: &[u8], results: &mut Results) -> Result<(), String> {
    let xml = String::from_utf8_lossy(xml);
    // A retry repeats its test's name, and the last attempt is the one that counts.
    let mut last = HashMap::new();
    let hasher = RandomState::new();
    let mut index = 0;
    let is_report = each_case(&xml, |suite, name, _| {
        index += 1;
        last.insert(hasher.hash_one((suite, name)), index);
    })?;
    if !is_report {
        return Ok(());
    }
    let mut summary = Summary::default();
    index = 0;
    each_case(&xml, |suite, name, outcome| {
        index += 1;
        if last.get(&hasher.hash_one((suite, name))) == Some(&index) {
            summary.count(outcome);
        }
        results.note_in(Runner::Junit, suite, name, outcome);
    })?;
    results.sum_up_report(Runner::Junit, summary);
    Ok(())
}

struct Case {
    class: String,
    name: String,
    outcome: TestOutcome,
    depth: usize,
}

impl Case {
    fn new(element: &BytesStart, depth: usize) -> Self {
        let unrun = matches!(
            &*attribute(element, "status"),
            "notrun" | "disabled" | "skipped"
        );
        Self {
            class: attribute(element, "classname"),
            name: attribute(element, "name"),
            outcome: if unrun {
                TestOutcome::Skipped
            } else {
                TestOutcome::Passed
            },
            depth,
        }
    }

    /// `flakyFailure` and `rerunFailure` tell of earlier attempts, and so change nothing.
    fn child(&mut self, element: &BytesStart) {
        match element.local_name().as_ref() {
            "error" if attribute(element, "message") == "collection failure" => {
                self.outcome = TestOutcome::Failed(Failure::Group)
            }
            "failure" | "error" => self.outcome = FAILED,
            "skipped" if self.outcome == TestOutcome::Passed => self.outcome = TestOutcome::Skipped,
            _ => {}
        }
    }

    fn named(self) -> (String, TestOutcome) {
        let Self {
            class,
            name,
            outcome,
            ..
        } = self;
        match outcome {
            FAILED if is_script(&name) || class.contains("Test suite failed to run") => {
                (name, TestOutcome::Failed(Failure::Unmatched))
            }
            FAILED if class.is_empty() && WHOLE_CLASS.contains(&&*name) => {
                (name, TestOutcome::Failed(Failure::Unmatched))
            }
            FAILED if WHOLE_CLASS.contains(&&*name) => (class, TestOutcome::Failed(Failure::Group)),
            FAILED if name == class && !name.contains(' ') => {
                (class, TestOutcome::Failed(Failure::Group))
            }
            _ if class.is_empty() || name == class => (name, outcome),
            _ => (format!("{class}.{name}"), outcome),
        }
    }
}

/// A suite's name, without the time of the run that some runners append to it.
fn suite_name(element: &BytesStart) -> String {
    let name = attribute(element, "name");
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_stamped = name.len() - stem.len() >= 10;
    clean(if is_stamped { stem } else { &name })
}

/// Visits each case's suite, name and outcome. Returns whether the XML is a test report.
fn each_case(xml: &str, mut visit: impl FnMut(&str, &str, TestOutcome)) -> Result<bool, String> {
    // The depth of each open suite, and its name after those of the suites around it.
    let mut suites: Vec<(usize, String)> = Vec::new();
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut depth = 0;
    let mut cases = 0;
    let mut rooted = false;
    let mut open = None::<Case>;
    loop {
        let event = reader.read_event();
        match event.map_err(|error| {
            format!(
                "it is not well-formed XML: {}",
                one_line(&error.to_string(), 120)
            )
        })? {
            Event::Start(element) => {
                depth += 1;
                match (element.local_name().as_ref(), &mut open) {
                    ("testsuites", _) if depth == 1 => {}
                    (root, _) if depth == 1 && root != "testsuite" && rooted => {
                        return Err("it has a second root".into());
                    }
                    (root, _) if depth == 1 && root != "testsuite" => return Ok(false),
                    _ if depth > MAX_DEPTH => {
                        return Err(format!("it nests more than {MAX_DEPTH} deep"));
                    }
                    (_, Some(case)) if depth == case.depth + 1 => case.child(&element),
                    ("testsuite", None) => {
                        let outer = suites.last().map_or("", |(_, outer)| outer);
                        let name = format!("{outer} › {}", suite_name(&element));
                        let name = name.trim_matches([' ', '›']);
                        suites.push((depth, clean(name)));
                    }
                    ("testcase", None) if cases == MAX_CASES => {
                        return Err(format!("it has more than {MAX_CASES} tests"));
                    }
                    ("testcase", None) => {
                        (cases, open) = (cases + 1, Some(Case::new(&element, depth)))
                    }
                    _ => {}
                }
                rooted = true;
            }
            Event::End(_) => {
                if let Some(case) = open.take_if(|case| case.depth == depth) {
                    let (name, outcome) = case.named();
                    visit(suites.last().map_or("", |(_, suite)| suite), &name, outcome);
                }
                suites.pop_if(|(opened_at, _)| *opened_at == depth);
                depth = depth.saturating_sub(1);
            }
            Event::Eof if depth > 0 => return Err("it ends inside an element".into()),
            Event::Eof => return Ok(rooted),
            _ => {}
        }
    }
}

fn attribute(element: &BytesStart, key: &str) -> String {
    let mut attributes = element.attributes();
    // The check for repeated attributes takes quadratic time on a hostile element.
    let mut attributes = attributes.with_checks(false).map_while(Result::ok);
    let Some(found) = attributes.find(|attribute| attribute.key.as_ref() == key) else {
        return String::new();
    };
    let value = found.normalized_value(XmlVersion::Implicit1_0);
    value.unwrap_or_else(|_| found.value.clone()).into_owned()
}
