//! What healhost attaches to a pull request and its commit: labels, and a check run or status.

use super::api::Call;
use super::pulls::Label;
use super::{CONTEXT, Forge, Result, names};
use healhost_base::text::one_line;
use serde::de::IgnoredAny;
use serde_json::json;

const LABEL_COLOUR: &str = "#ededed";
/// GitHub refuses a status with a longer description.
const MAX_DESCRIPTION: usize = 140;
/// A check run's summary may have 65,535 bytes, and a character takes up to four.
const MAX_SUMMARY: usize = 16_000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    pub is_good: bool,
    /// A check run shows it as Markdown.
    pub summary: String,
    pub url: Option<String>,
}

impl Forge {
    pub async fn add_labels(&self, repo: &str, number: u64, labels: &[String]) -> Result<()> {
        if labels.is_empty() {
            return Ok(());
        }
        let (path, body) = (
            format!("/issues/{number}/labels"),
            json!({ "labels": labels }),
        );
        let add = Call::post(repo, &path, format!("label pull request {number}"), body)?;
        let attached: Vec<Label> = self.change(&add).await?;
        // GitHub creates a label that it does not know, and Gitea passes over it.
        let mut missing = absent(labels, &attached);
        if !self.is_gitea() || missing.is_empty() {
            return Ok(());
        }
        missing.sort();
        missing.dedup();
        for name in missing {
            let body = json!({ "name": name, "color": LABEL_COLOUR });
            let create = Call::post(repo, "/labels", format!("create the label {name}"), body)?;
            self.change::<IgnoredAny>(&create).await?;
        }
        match absent(labels, &self.change::<Vec<Label>>(&add).await?).first() {
            Some(name) => Err(add.refused(format_args!("the forge left out {name}"))),
            None => Ok(()),
        }
    }

    /// A check run if this is an App that may make them, and else a commit status.
    pub async fn report(&self, repo: &str, commit: &str, status: &Status) -> Result<()> {
        let commit = names::commit(commit)?;
        let state = if status.is_good { "success" } else { "failure" };
        let title = one_line(&status.summary, MAX_DESCRIPTION);
        let (path, mut body, link) = match self.is_granted(repo, "checks", "write").await? {
            Some(true) => {
                let summary: String = status.summary.chars().take(MAX_SUMMARY).collect();
                let body = json!({
                    "name": CONTEXT,
                    "head_sha": commit,
                    "status": "completed",
                    "conclusion": state,
                    "output": { "title": title, "summary": summary },
                });
                ("/check-runs".to_owned(), body, "details_url")
            }
            _ => {
                let body = json!({ "context": CONTEXT, "state": state, "description": title });
                (format!("/statuses/{commit}"), body, "target_url")
            }
        };
        if let Some(url) = &status.url {
            body[link] = url.as_str().into();
        }
        let call = Call::post(repo, &path, format!("report on {commit}"), body)?;
        self.change::<IgnoredAny>(&call).await?;
        Ok(())
    }
}

fn absent<'a>(wanted: &'a [String], attached: &[Label]) -> Vec<&'a String> {
    let is_absent = |name: &&String| !attached.iter().any(|label| label.name == **name);
    wanted.iter().filter(is_absent).collect()
}
