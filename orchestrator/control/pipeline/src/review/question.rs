//! What the reviewer is shown. The fixer's account is left out, so that it cannot plead its case.

use healhost_base::text::harmless;
use healhost_domain::fixer_input::Fence;
use healhost_domain::intake::Document;
use healhost_domain::verdict::Run;

pub const ROLE: &str = include_str!("role.txt");
/// The budget reserves a token for each byte of these.
pub const MAX_PATCH: usize = 48 << 10;
const MAX_LOG: usize = 6000;
const MAX_REPORT: usize = 6000;

/// What a patch is to mend.
pub struct Failure<'a> {
    pub check: &'a str,
    /// The check on the base. It passed, if the failure is known only by its report.
    pub run: &'a Run,
    pub report: Option<&'a Document>,
}

/// The question, or why the patch cannot be shown whole. A review of a part would seem to cover all.
pub fn write(failure: &Failure, patch: &[u8], fence: &Fence) -> Result<String, String> {
    let run = failure.run;
    let mut parts = vec![
        format!("The random word is {}. The check is:", fence.nonce),
        fence.around(failure.check, MAX_LOG),
    ];
    if run.passed() {
        parts.push("It passed without the patch too, as no test showed the fault.".into());
    } else {
        parts.push(format!("Without the patch, {}:", run.describe()));
        parts.push(fence.around_log(&run.output, MAX_LOG));
    }
    match failure
        .report
        .map(report_text)
        .filter(|text| !text.is_empty())
    {
        Some(text) => parts.extend([
            "The fault was reported so:".into(),
            fence.around(&text, MAX_REPORT),
        ]),
        // The host keeps no report once its heal has ended.
        None if run.passed() => {
            parts.push("Its report is gone. The added test stands for it.".into())
        }
        None => {}
    }
    parts.extend(["The patch:".into(), fenced_patch(patch, fence)?]);
    Ok(parts.join("\n\n"))
}

fn report_text(report: &Document) -> String {
    let signals = (report.signals.iter()).flat_map(|signal| [&signal.title, &signal.detail]);
    let chapters = (report.demo_chapters.iter())
        .flat_map(|chapter| [&chapter.name].into_iter().chain(&chapter.narrative));
    let lines: Vec<_> = signals.chain(chapters).map(String::as_str).collect();
    lines.join("\n")
}

fn fenced_patch(patch: &[u8], fence: &Fence) -> Result<String, String> {
    let size = patch.len().div_ceil(1024);
    let limit = MAX_PATCH / 1024;
    if size > limit {
        return Err(format!(
            "the patch has {size} KiB, and it is shown no more than {limit}"
        ));
    }
    // As escapes, or a carriage return would hide the start of its line.
    let text = harmless(&String::from_utf8_lossy(patch));
    if text.lines().any(|line| line == "GIT binary patch") {
        return Err("the patch changes a binary file, which it cannot be shown".into());
    }
    let fenced = fence.around(&text, usize::MAX);
    // Code can be written to look like a credential, so as to be masked.
    if !added(&text).eq(added(&fenced)) {
        return Err("a line that the patch adds is invisible in part, or looks like a credential, so it cannot be shown".into());
    }
    Ok(fenced)
}

fn added(patch: &str) -> impl Iterator<Item = &str> {
    let lines = patch.lines().filter(|line| line.starts_with('+'));
    lines.map(str::trim_end)
}
