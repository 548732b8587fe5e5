//! A pull request's description. It uses lists, because a table's cell can end inside a code span.

use super::PullRequestDetails;
use super::inert::{self, span};

/// GitHub takes 65,536 characters. The first lines and the note of what is left out need the rest.
const ROOM: usize = 62_000;
/// With these limits no section passes 25,000 bytes, so the first and the last always fit.
const MAX_ITEMS: usize = 12;
const LINE: usize = 400;
const NAME: usize = 100;
const SENTENCE: usize = 240;
const FAILURE: usize = 6000;
const SUMMARY: usize = 3000;

/// Addresses that healhost has built itself, from its configuration.
#[derive(Default)]
pub struct Links {
    /// The pull request whose CI was red.
    pub mended: Option<String>,
    /// The heal's page in the console.
    pub console: Option<String>,
}

/// Under 65,536 bytes. There is one entry for each commit, oldest first: the later ones followed a
/// red run of the pull request itself.
pub fn body(commits: &[PullRequestDetails], links: &Links) -> String {
    let Some((first, later)) = commits.split_first() else {
        return String::new();
    };
    let unverified = commits
        .iter()
        .find_map(|details| details.unverified.as_ref());
    let lead = match unverified {
        Some(why) => format!("**This patch is not verified:** {}", span(why, LINE)),
        None if first.is_self_measured => format!(
            "**Experimental: the fixer wrote its own measure.** Its regression test fails on {} \
             and passes with this patch. Read the test first.",
            span(&first.base_branch, NAME)
        ),
        None => format!(
            "**Verified:** {} fails on {} and passes with this patch.",
            span(&first.check, NAME),
            span(&first.base_branch, NAME)
        ),
    };
    let mended = links.mended.iter();
    let mended = mended.map(|url| format!(" It is for [this pull request]({url})."));
    let console = links.console.iter();
    let console = console.map(|url| format!(" [See the heal]({url})."));
    let lead = lead + &mended.chain(console).collect::<String>();
    let opening = section(first);
    let mut room = ROOM.saturating_sub(opening.len());
    let mut follow_ups = Vec::new();
    for (index, details) in later.iter().enumerate().rev() {
        let number = index + 1;
        let section = section(details);
        let text =
            format!("## Follow-up {number}\n\nThis pull request's own CI was red.\n\n{section}");
        let Some(left) = room.checked_sub(text.len() + 2) else {
            follow_ups.push(format!("Follow-ups up to number {number} do not fit here."));
            break;
        };
        room = left;
        follow_ups.push(text);
    }
    let parts = [lead, opening].into_iter();
    let parts: Vec<_> = parts.chain(follow_ups.into_iter().rev()).collect();
    parts.join("\n\n") + "\n"
}

fn section(details: &PullRequestDetails) -> String {
    let parts = [
        Some(two_sentences(details)),
        list("Doubts", &details.doubts),
        Some(format!("### Evidence\n\n{}", evidence(details))),
        folded(
            "The log, and the fixer's account",
            [
                block("The failure", &details.failure, 200, FAILURE),
                block("The fixer's account", &details.summary, 100, SUMMARY),
            ],
        ),
        folded("Digests and spend", [Some(provenance(details))]),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// The cause and the fix.
pub(super) fn two_sentences(details: &PullRequestDetails) -> String {
    let first_line = |text: &str| {
        let line = text.lines().find(|line| !line.trim().is_empty());
        line.map(|line| span(line.trim_end().trim_end_matches('.'), SENTENCE))
    };
    let mut cause = format!("{} fails", span(&details.check, NAME));
    cause.extend(first_line(&details.failure).map(|line| format!(" with {line}")));
    if let Some(culprit) = &details.culprit {
        let subject = span(&culprit.subject, NAME);
        cause += &format!(", since {} {subject}", inert::id(&culprit.commit));
    }
    let fix = match first_line(&details.summary) {
        Some(line) => line,
        None if details.culprit.is_some() => "all or part of that commit is undone".to_owned(),
        None => "see the diff".to_owned(),
    };
    format!("**Cause:** {cause}.\n\n**Fix:** {fix}.")
}

/// Shows `parts` only on a click. Nothing, if there are none.
pub(super) fn folded(
    summary: &'static str,
    parts: impl IntoIterator<Item = Option<String>>,
) -> Option<String> {
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    let inside = parts.join("\n\n");
    (!parts.is_empty())
        .then(|| format!("<details><summary>{summary}</summary>\n\n{inside}\n\n</details>"))
}

fn evidence(details: &PullRequestDetails) -> String {
    let command = span(&details.command, LINE);
    let verdict = match &details.unverified {
        None => ("Green", Some(format!("{command} with this patch"))),
        Some(why) => {
            let text = format!("{command}, because {}", span(why, LINE));
            ("Not verified", Some(text))
        }
    };
    let approver = details.approved_by.as_ref().map(|who| span(who, LINE));
    let facts = labelled([("Red", Some(red(details))), verdict, ("Approver", approver)]);
    let clauses = spans(&details.evidence, LINE).into_iter();
    facts + &clauses.map(|it| format!("\n- {it}")).collect::<String>()
}

fn provenance(details: &PullRequestDetails) -> String {
    let name = |text: &String| span(text, NAME);
    let carried = details.carried_from.as_deref().map(inert::id);
    labelled([
        ("Heal", Some(name(&details.heal))),
        ("Fixer", fixer(details)),
        ("Spend", Some(spend(details))),
        ("Tree", Some(name(&details.tree))),
        ("Patch SHA256", Some(name(&details.patch_sha256))),
        ("Proof SHA256", details.proof_sha256.as_ref().map(name)),
        ("First made on", carried),
    ])
}

fn labelled(facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    let item = |(label, text): (&str, Option<String>)| Some(format!("- **{label}:** {}", text?));
    let items: Vec<_> = facts.into_iter().filter_map(item).collect();
    items.join("\n")
}

fn red(details: &PullRequestDetails) -> String {
    let check = span(&details.check, NAME);
    let branch = span(&details.base_branch, NAME);
    let mut red = format!("{check} on {branch} at {}", inert::id(&details.base));
    if details.is_self_measured {
        let source = spans(&details.jobs, NAME).join(", ");
        red += &format!(" with the added test, after a report from {source}");
    } else if !details.jobs.is_empty() {
        red += &format!(", in {}", spans(&details.jobs, NAME).join(", "));
    }
    let url = details.run_url.as_ref();
    if let Some(url) = url.and_then(|url| inert::link(url, &details.forge_url)) {
        red += &format!(" ([the run]({url}))");
    }
    red
}

fn spend(details: &PullRequestDetails) -> String {
    let tokens = details.tokens;
    let money = details.money;
    match (tokens, money) {
        (0, 0) => "no tokens".to_owned(),
        (_, 0) => format!("{tokens} tokens"),
        _ => {
            let whole = money / 1_000_000;
            let millionths = money % 1_000_000;
            let fraction = format!("{millionths:06}");
            let fraction = fraction.trim_end_matches('0');
            format!("{tokens} tokens, costing {whole}.{fraction:0<2}")
        }
    }
}

fn fixer(details: &PullRequestDetails) -> Option<String> {
    let name = span(details.fixer.as_ref()?, NAME);
    let confidence = details.confidence.filter(|own| (0.0..=1.0).contains(own));
    Some(match confidence {
        Some(own) => format!("{name}, which puts its confidence at {own:.2}"),
        None => name,
    })
}

pub(super) fn spans(texts: &[String], max_bytes: usize) -> Vec<String> {
    let shown = texts.iter().take(MAX_ITEMS);
    let more = texts.len().saturating_sub(MAX_ITEMS);
    let more = (more > 0).then(|| format!("and {more} more"));
    let shown = shown.map(|text| span(text, max_bytes));
    shown.chain(more).collect()
}

pub(super) fn list(heading: &str, items: &[String]) -> Option<String> {
    let items = spans(items, LINE);
    (!items.is_empty()).then(|| format!("### {heading}\n\n- {}", items.join("\n- ")))
}

pub(super) fn block(heading: &str, text: &str, width: usize, max_bytes: usize) -> Option<String> {
    let lines = inert::lines(text, width, max_bytes);
    (!lines.is_empty()).then(|| format!("### {heading}\n\n```text\n{}\n```", lines.join("\n")))
}
