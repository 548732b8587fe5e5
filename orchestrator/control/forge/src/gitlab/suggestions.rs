//! Suggests changes to a merge request, with a thread on its diff for each.

use super::notes::{self, Created, Note};
use super::text::without_quick_actions;
use super::{GitLab, project_call};
use crate::error::Result;
use crate::rest::Api;
use crate::suggestions::{MAX_FILES, block, shown_lines};
use healhost_domain::pull_request::Suggestion;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The most lines that a suggestion replaces above its thread's line, and below it.
const MAX_REACH: u32 = 100;

#[derive(Deserialize)]
struct MergeRequest {
    state: String,
    sha: Option<String>,
    /// Absent, or out of date, until GitLab has made the head's diff.
    diff_refs: Option<DiffRefs>,
}

#[derive(Deserialize)]
struct DiffRefs {
    base_sha: Option<String>,
    start_sha: Option<String>,
    head_sha: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct File {
    old_path: String,
    new_path: String,
    diff: Option<String>,
}

#[derive(Deserialize)]
struct Discussion {
    notes: Vec<Created>,
}

struct Thread {
    body: String,
    position: Value,
}

impl Thread {
    /// `None` if the diff shows none of its lines, or its text would be a quick action.
    fn new(suggestion: &Suggestion, words: &str, files: &[File], refs: &DiffRefs) -> Option<Self> {
        let file = files.iter().find(|file| file.new_path == suggestion.path)?;
        let (first, last) = (suggestion.first_line, suggestion.last_line);
        let reaches = |line: u32| {
            (first..=last).contains(&line) && (line - first).max(last - line) <= MAX_REACH
        };
        let mut shown = shown_lines(file.diff.as_deref()?).into_iter();
        let (line, old_line) = shown.rfind(|(line, _)| reaches(*line))?;
        let info = format!("suggestion:-{}+{}", line - first, last - line);
        let block = block(suggestion, &info);
        let body = without_quick_actions(format!("{words}\n\n{block}").trim_start());
        let mut position = json!({
            "position_type": "text",
            "base_sha": refs.base_sha,
            "start_sha": refs.start_sha,
            "head_sha": refs.head_sha,
            "old_path": file.old_path,
            "new_path": file.new_path,
            "new_line": line,
        });
        // GitLab finds an unchanged line only by both of its numbers.
        if let Some(old_line) = old_line {
            position["old_line"] = old_line.into();
        }
        body.ends_with(&block).then_some(Self { body, position })
    }

    fn is(&self, note: &Note) -> bool {
        let is_here = note.position.as_ref().is_some_and(|it| {
            it.head_sha.as_deref() == self.position["head_sha"].as_str()
                && it.new_path.as_deref() == self.position["new_path"].as_str()
                && it.new_line == self.position["new_line"].as_u64()
        });
        is_here && note.body.as_ref() == Some(&self.body)
    }
}

/// Each thread is a request of its own. After an outage, the next call posts those that are
/// missing. If GitLab refuses one, the others are deleted.
pub async fn suggest(
    api: &GitLab,
    repo: &str,
    number: u64,
    head: &str,
    suggestions: &[Suggestion],
    note: &str,
) -> Result<bool> {
    let call = |rest: &str| {
        let action = format!("suggest changes to merge request !{number}");
        project_call(repo, &format!("/merge_requests/{number}{rest}"), action)
    };
    let request: MergeRequest = api.call(&call("")?).await?;
    let is_current = request.state == "opened" && request.sha.as_deref() == Some(head);
    let refs = (request.diff_refs).filter(|refs| refs.head_sha.as_deref() == Some(head));
    let Some(refs) = refs.filter(|_| is_current && !suggestions.is_empty()) else {
        return Ok(false);
    };
    let files = api.list::<File>(&call("/diffs")?, MAX_FILES).await?;
    let note = note.replace('\r', "");
    let (note, count) = (note.trim(), suggestions.len());
    let thread = |(suggestion, part)| {
        let words = match count {
            1 => note.to_owned(),
            _ => format!("{note}\n\nPart {part} of {count}. Apply them all as one batch."),
        };
        Thread::new(suggestion, &words, &files, &refs)
    };
    let threads: Option<Vec<_>> = suggestions.iter().zip(1..).map(thread).collect();
    let Some(threads) = threads else {
        return Ok(false);
    };
    let own = api.own_id(repo).await?;
    let existing = notes::list(api, repo, number).await?;
    let mut posted = Vec::new();
    let mut missing = Vec::new();
    for thread in threads {
        match existing.iter().find(|it| it.is_by(own) && thread.is(it)) {
            Some(note) => posted.push(note.id),
            None => missing.push(thread),
        }
    }
    for Thread { body, position } in missing {
        let call = call("/discussions")?.post(json!({ "body": body, "position": position }));
        match api.call::<Discussion>(&call).await {
            Err(failed) if matches!(failed.status, Some(400 | 422)) => {
                for id in posted {
                    notes::delete(api, repo, number, id).await?;
                }
                return Ok(false);
            }
            discussion => posted.extend(discussion?.notes.first().map(|note| note.id)),
        }
    }
    Ok(true)
}
