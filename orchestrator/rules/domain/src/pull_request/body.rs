//! A pull request's description. It uses lists, because a table's cell can end inside a code span.

use super::PullRequestDetails;
use super::inert::{self, span};

/// GitHub takes 65,536 characters. The first line and the note of what is left out need the rest.
const ROOM: usize = 63_000;
/// With these limits no section passes 25,000 bytes, so the first and the last always fit.
const MAX_ITEMS: usize = 12;
const LINE: usize = 400;
const NAME: usize = 100;
const FAILURE: usize = 6000;
const SUMMARY: usize = 3000;

/// Under 65,536 bytes. There is one entry for each commit, oldest first: the later ones followed a
/// red run of the pull request itself.
pub fn body(commits: &[PullRequestDetails]) -> String {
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
        Some(facts(details).join("\n")),
        list("Doubts", &details.doubts),
        list("Evidence", &details.evidence),
        block("The failure", &details.failure, 200, FAILURE),
        block("The fixer's account", &details.summary, 100, SUMMARY),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn facts(details: &PullRequestDetails) -> Vec<String> {
    let name = |text: &String| span(text, NAME);
    let culprit = details.culprit.as_ref().map(|culprit| {
        let commit = inert::id(&culprit.commit);
        let subject = span(&culprit.subject, LINE);
        format!("{commit} {subject}, which this patch undoes in whole or in part")
    });
    let command = span(&details.command, LINE);
    let tree = name(&details.tree);
    let verdict = match &details.unverified {
        None => ("Green", Some(format!("{command} on tree {tree}"))),
        Some(why) => {
            let why = span(why, LINE);
            let text = format!("{command} on tree {tree}, because {why}");
            ("Not verified", Some(text))
        }
    };
    let carried = details.carried_from.as_deref().map(inert::id);
    let facts = [
        ("Red", Some(red(details))),
        ("Culprit", culprit),
        verdict,
        ("Spend", Some(spend(details))),
        ("Proof SHA256", details.proof_sha256.as_ref().map(name)),
        ("Patch SHA256", Some(name(&details.patch_sha256))),
        ("Fixer", fixer(details)),
        ("First made on", carried),
        ("Approver", details.approved_by.as_ref().map(name)),
        ("Heal", Some(name(&details.heal))),
    ];
    let item = |(label, text): (&str, Option<String>)| Some(format!("- **{label}:** {}", text?));
    facts.into_iter().filter_map(item).collect()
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

fn spans(texts: &[String], max_bytes: usize) -> Vec<String> {
    let shown = texts.iter().take(MAX_ITEMS);
    let more = texts.len().saturating_sub(MAX_ITEMS);
    let more = (more > 0).then(|| format!("and {more} more"));
    let shown = shown.map(|text| span(text, max_bytes));
    shown.chain(more).collect()
}

fn list(heading: &str, items: &[String]) -> Option<String> {
    let items = spans(items, LINE);
    (!items.is_empty()).then(|| format!("### {heading}\n\n- {}", items.join("\n- ")))
}

fn block(heading: &str, text: &str, width: usize, max_bytes: usize) -> Option<String> {
    let lines = inert::lines(text, width, max_bytes);
    (!lines.is_empty()).then(|| format!("### {heading}\n\n```text\n{}\n```", lines.join("\n")))
}
