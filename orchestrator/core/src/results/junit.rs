//! JUnit XML reports. Only XML's five own entities are expanded, and nothing is fetched.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use super::Results;
use super::tally::{FAILED, Failure, Fate, Runner, Summary};
use crate::text::one_line;

const MAX_BYTES: usize = 64 << 20;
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
    if xml.len() > MAX_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
    }
    let xml = String::from_utf8_lossy(xml);
    // A retry repeats its test's name, and the last attempt is the one that counts.
    let (mut last, hasher) = (HashMap::new(), RandomState::new());
    let mut index = 0;
    each_case(&xml, |name, _| {
        index += 1;
        last.insert(hasher.hash_one(name), index);
    })?;
    let mut summary = Summary {
        names_all: true,
        ..Summary::default()
    };
    index = 0;
    each_case(&xml, |name, fate| {
        index += 1;
        if last.get(&hasher.hash_one(name)) == Some(&index) {
            match fate {
                Fate::Passed => summary.counts.passed += 1,
                Fate::Skipped => summary.counts.skipped += 1,
                Fate::Failed(_) => summary.counts.failed += 1,
            }
            summary.due += u64::from(fate == Fate::Passed || fate == FAILED);
        }
        results.note(Runner::Reports, name, fate);
    })?;
    summary.due = summary.due.max(summary.counts.failed.min(1));
    results.sum_up(Runner::Reports, summary);
    Ok(())
}

struct Case {
    class: String,
    name: String,
    fate: Fate,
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
            fate: if unrun { Fate::Skipped } else { Fate::Passed },
            depth,
        }
    }

    /// `flakyFailure` and `rerunFailure` tell of earlier attempts, and so change nothing.
    fn child(&mut self, element: &BytesStart) {
        match element.local_name().as_ref() {
            "error" if attribute(element, "message") == "collection failure" => {
                self.fate = Fate::Failed(Failure::Group)
            }
            "failure" | "error" => self.fate = FAILED,
            "skipped" if self.fate == Fate::Passed => self.fate = Fate::Skipped,
            _ => {}
        }
    }

    fn named(self) -> (String, Fate) {
        let Self {
            class, name, fate, ..
        } = self;
        let is_file = [".js", ".ts", ".jsx", ".tsx", ".mjs", ".cjs"]
            .iter()
            .any(|end| name.ends_with(end));
        match fate {
            FAILED if is_file || class.contains("Test suite failed to run") => {
                (name, Fate::Failed(Failure::Unmatched))
            }
            FAILED if class.is_empty() && WHOLE_CLASS.contains(&&*name) => {
                (name, Fate::Failed(Failure::Unmatched))
            }
            FAILED if WHOLE_CLASS.contains(&&*name) => (class, Fate::Failed(Failure::Group)),
            FAILED if name == class && !name.contains(' ') => (class, Fate::Failed(Failure::Group)),
            _ if class.is_empty() || name == class => (name, fate),
            _ => (format!("{class}.{name}"), fate),
        }
    }
}

fn each_case(xml: &str, mut visit: impl FnMut(&str, Fate)) -> Result<(), String> {
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut depth, mut cases, mut rooted, mut open) = (0, 0, false, None::<Case>);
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
                    ("testsuites" | "testsuite", _) if depth == 1 => rooted = true,
                    _ if depth == 1 => return Err("its root is not a test suite".into()),
                    _ if depth > MAX_DEPTH => {
                        return Err(format!("it nests more than {MAX_DEPTH} deep"));
                    }
                    (_, Some(case)) if depth == case.depth + 1 => case.child(&element),
                    ("testcase", None) if cases == MAX_CASES => {
                        return Err(format!("it has more than {MAX_CASES} tests"));
                    }
                    ("testcase", None) => {
                        (cases, open) = (cases + 1, Some(Case::new(&element, depth)))
                    }
                    _ => {}
                }
            }
            Event::End(_) => {
                if let Some(case) = open.take_if(|case| case.depth == depth) {
                    let (name, fate) = case.named();
                    visit(&name, fate);
                }
                depth = depth.saturating_sub(1);
            }
            Event::Eof if depth > 0 => return Err("it ends inside an element".into()),
            Event::Eof if rooted => return Ok(()),
            Event::Eof => return Err("it holds no test suite".into()),
            _ => {}
        }
    }
}

fn attribute(element: &BytesStart, key: &str) -> String {
    let mut attributes = element.attributes();
    // The check for repeated keys costs more than a hostile element is worth.
    let mut attributes = attributes.with_checks(false).map_while(Result::ok);
    let Some(found) = attributes.find(|attribute| attribute.key.as_ref() == key) else {
        return String::new();
    };
    let value = found.normalized_value(XmlVersion::Implicit1_0);
    value.unwrap_or_else(|_| found.value.clone()).into_owned()
}
