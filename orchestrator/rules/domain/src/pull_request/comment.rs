//! healhost's one comment on a red pull request.

use super::PullRequestDetails;
use super::body::{block, folded, list, spans, two_sentences};
use super::inert::{self, span};
use crate::Outcome;

/// The comment starts with this, which no forge shows.
pub const COMMENT_MARKER: &str = "<!-- healhost -->";

/// GitHub takes 65,536 characters. What follows the checks needs the rest.
const ROOM: usize = 58_000;
const MAX_DIFF_BYTES: usize = 30_000;
const LINE: usize = 400;
const NAME: usize = 100;

pub struct Comment<'a> {
    pub head: &'a str,
    pub checks: Vec<FailedCheck<'a>>,
    /// The heal whose patch the head has as suggested changes, and whether that is still on offer.
    pub suggested: Option<(&'a str, bool)>,
    /// The red jobs that cannot run here.
    pub unmapped: &'a [String],
    /// The author of each recent command, and its answer.
    pub replies: &'a [(String, String)],
}

pub struct FailedCheck<'a> {
    pub name: &'a str,
    /// A reviewer wants another patch for it.
    pub is_revision: bool,
    pub tests: &'a [String],
    pub run_url: Option<&'a str>,
    pub heal: Option<&'a str>,
    pub activity: Activity<'a>,
}

/// What healhost is doing about a failure, or why it does nothing.
pub enum Activity<'a> {
    Queued,
    Waiting(&'a str),
    Healing,
    Ended(Outcome, &'a str),
    Fault,
    /// It may tell of an alert.
    Undisclosed,
    Offered {
        details: &'a PullRequestDetails,
        sha256: &'a str,
        /// Those who have approved it so far.
        approvers: Vec<&'a str>,
    },
    /// By the patch for the check of this name.
    MendedWith(&'a str),
    Publishing,
    /// With the address of the pull request, which healhost has built itself.
    Published(&'a str),
    /// With the offer's state.
    Settled(&'static str),
}

/// What a comment needs from outside the ledger.
pub struct CommentContext<'a> {
    /// The repository's web address.
    pub forge_url: &'a str,
    pub console_url: Option<&'a str>,
    pub needs_two_approvers: bool,
    /// Reads the patch that a heal has on offer.
    pub patch: &'a dyn Fn(&str) -> Option<Vec<u8>>,
}

impl Comment<'_> {
    pub fn is_empty(&self) -> bool {
        self.checks.is_empty() && self.unmapped.is_empty() && self.replies.is_empty()
    }

    /// The text, under 65,536 bytes, and the heal that verified each patch that it shows whole.
    pub fn render(&self, context: &CommentContext) -> (String, Vec<String>) {
        let mut parts = vec![COMMENT_MARKER.to_owned()];
        let mut shown = Vec::new();
        let mut room = ROOM;
        for check in &self.checks {
            let (text, has_patch) = check.render(context, self.suggested.map(|it| it.0));
            let Some(left) = room.checked_sub(text.len() + 2) else {
                parts.push("More checks are red than fit here.".to_owned());
                break;
            };
            room = left;
            parts.push(text);
            if let (Activity::Offered { details, .. }, true) = (&check.activity, has_patch) {
                shown.push(details.heal.clone());
            }
        }
        if let Some((heal, false)) = self.suggested {
            let heal = inert::id(heal);
            parts.push(format!(
                "**The suggested changes of heal {heal} are withdrawn.**"
            ));
        }
        if !self.unmapped.is_empty() {
            parts.push(format!(
                "healhost cannot reproduce {}, so it leaves that alone.",
                spans(self.unmapped, NAME).join(", ")
            ));
        } else if self.checks.is_empty() {
            let head = inert::id(self.head);
            parts.push(format!("healhost knows of no failure on {head}."));
        }
        if !self.replies.is_empty() {
            let reply = |(login, answer): &(String, String)| {
                format!("- To {}: {}", span(login, NAME), span(answer, LINE))
            };
            let replies: Vec<_> = self.replies.iter().map(reply).collect();
            parts.push(format!("### Latest commands\n\n{}", replies.join("\n")));
        }
        (parts.join("\n\n") + "\n", shown)
    }
}

impl FailedCheck<'_> {
    /// Also returns whether the text has a whole patch.
    fn render(&self, context: &CommentContext, suggested: Option<&str>) -> (String, bool) {
        let name = span(self.name, NAME);
        let mut parts = vec![match self.is_revision {
            true => format!("### Another patch for {name}"),
            false => format!("### {name} is red"),
        }];
        if !self.tests.is_empty() && !matches!(self.activity, Activity::Undisclosed) {
            parts.push(format!("Failed: {}", spans(self.tests, NAME).join(", ")));
        }
        let run = self
            .run_url
            .and_then(|it| inert::link(it, context.forge_url));
        let heal = context.console_url.zip(self.heal);
        let links = [
            run.map(|url| format!("[The run]({url})")),
            heal.map(|(console, id)| format!("[The heal]({console}/heals/{})", inert::id(id))),
        ];
        let links: Vec<_> = links.into_iter().flatten().collect();
        parts.push(format!(
            "{} {}",
            self.activity.sentence(),
            links.join(" · ")
        ));

        let mut has_patch = false;
        if let (
            Activity::Offered {
                details,
                sha256,
                approvers,
            },
            Some(heal),
        ) = (&self.activity, self.heal)
        {
            let diff = (context.patch)(heal).and_then(|it| inert::diff(&it, MAX_DIFF_BYTES));
            has_patch = diff.is_some();
            parts.push(two_sentences(details));
            parts.extend(list("Doubts", &details.doubts));
            parts.push(diff.unwrap_or_else(|| {
                "The patch cannot be shown here. Review it in healhost's console.".to_owned()
            }));
            let evidence = [
                list("Evidence", &details.evidence),
                block("The failure", &details.failure, 200, 3000),
            ];
            parts.extend(folded("Evidence and log", evidence));
            if suggested == Some(heal) {
                parts.push("You can apply it yourself, from the suggested changes.".to_owned());
            }
            if has_patch {
                parts.push(instructions(sha256, approvers, context));
            }
        }
        (parts.join("\n\n"), has_patch)
    }
}

impl Activity<'_> {
    fn sentence(&self) -> String {
        match self {
            Self::Queued => "healhost will try to mend it.".to_owned(),
            Self::Waiting(why) => format!("healhost is waiting: {}.", span(why, LINE)),
            Self::Healing => "healhost is working on it.".to_owned(),
            Self::Ended(outcome, why) => format!(
                "healhost offers no patch for it ({}): {}. To have it try again, comment \
                 `healhost retry`, with a hint if you have one.",
                outcome.name(),
                span(why, LINE)
            ),
            Self::Fault => "healhost met a fault, which its operator can look up.".to_owned(),
            Self::Undisclosed => "Maintainers can follow it in healhost's console.".to_owned(),
            Self::Offered { details, .. } => match &details.unverified {
                Some(why) => format!("**This patch is not verified:** {}.", span(why, LINE)),
                None if details.doubts.is_empty() => "**healhost has a verified fix.**".to_owned(),
                None => "**healhost has a verified fix, with doubts.**".to_owned(),
            },
            Self::MendedWith(check) => format!("The patch for {} mends it too.", span(check, NAME)),
            Self::Publishing => "Its fix is approved, and is being published.".to_owned(),
            Self::Published(url) => format!("Its fix is in [this draft]({url})."),
            Self::Settled(state) => format!("healhost's patch for it is now *{state}*."),
        }
    }
}

fn instructions(sha256: &str, approvers: &[&str], context: &CommentContext) -> String {
    let who = match (context.needs_two_approvers, approvers) {
        (false, _) => "Anyone who may write to this repository can".to_owned(),
        (true, []) => "Two people who may write here, and are not the author, must".to_owned(),
        (true, [first, ..]) => format!("{} has approved. One more person must", span(first, NAME)),
    };
    format!(
        "{who} comment this to have it pushed as a draft:\n\n```\nhealhost approve {}\n```\n\n\
         Write `decline` in place of `approve` to refuse it. Write `retry`, and a hint after the \
         digest, to get another.",
        inert::id(sha256)
    )
}
