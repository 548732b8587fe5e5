//! The commands that read and steer a host. Each is a call of the controller's API, so a running
//! service can answer it.

mod lists;
mod stats;
mod status;

use crate::output::{Output, write_result};
use crate::report;
use clap::Subcommand;
use healhost_base::Result;
use healhost_base::text::{harmless, one_line};
use healhost_controller::api::{Api, OfferSummary, Pauses};
use healhost_controller::triage::TriagePull;
use healhost_domain::Outcome;
use healhost_domain::watch::{OfferState, TriageReport};
use lists::Paging;
use serde_json::json;

#[derive(Subcommand)]
pub enum OperatorCommand {
    /// List the patches that await approval, and what became of the others
    Offers(Paging),
    /// Print today's report of what was not healed
    Triage,
    /// Publish a heal's patch, or a triage report, as a draft pull request
    Approve {
        /// A heal's id, or the start of it
        id: String,
        /// Refuse unless this is the SHA-256 of the patch
        #[arg(long, value_name = "HEX")]
        sha256: Option<String>,
        /// Words for the record
        #[arg(long)]
        reason: Option<String>,
    },
    /// Refuse a heal's patch. The same change is never offered again
    Decline {
        /// A heal's id, or the start of it
        id: String,
        /// Words for the record
        #[arg(long)]
        reason: Option<String>,
    },
    /// Have a heal's failure healed again. A patch that waits for approval is withdrawn
    Retry {
        /// A heal's id, or the start of it
        id: String,
        /// Words for the fixers
        #[arg(long)]
        hint: Option<String>,
    },
    /// Stop a running heal
    Cancel {
        /// A heal's id, or the start of it
        id: String,
    },
    /// Reopen an incident that ended in an error
    Reset {
        /// The id of the incident or of its heal, or the start of it
        id: String,
    },
    /// Stop starting heals and publishing. A running heal goes on
    Pause {
        /// [default: every repository]
        repo: Option<String>,
        /// Words for the record
        #[arg(long)]
        reason: Option<String>,
    },
    /// Lift a pause, and close the breaker
    Resume {
        /// [default: the pause of every repository]
        repo: Option<String>,
    },
    /// Show the host at a glance
    Status,
    /// Print the metrics, in Prometheus's text format
    Metrics,
    /// List the heals in the ledger, newest first
    List(Paging),
    /// List the fixers that have broken down or met a rate limit
    Fixers,
    /// Show how heals have fared, and their spend, by repository, fixer and fingerprint
    Stats(stats::Options),
    /// Show one heal
    Show {
        /// A heal's id, or the start of it
        id: String,
        /// Print one self-contained web page
        #[arg(long, conflicts_with = "json")]
        html: bool,
        /// Print its verified patch, made safe for a terminal
        #[arg(long, conflicts_with = "html")]
        diff: bool,
    },
}

/// Returns the exit status.
pub async fn run(command: OperatorCommand, api: &impl Api, output: Output<'_>) -> Result<u8> {
    use OperatorCommand::*;
    let is_triage = |id: &str| id.starts_with(TriageReport::PREFIX);
    match command {
        Offers(paging) => lists::offers(paging, api, output).await?,
        List(paging) => lists::heals(paging, api, output).await?,
        Triage => {
            let triage = api.triage().await?;
            let pulls = triage
                .pulls
                .iter()
                .map(|posted| format!("\n{}", posted_line(posted)));
            output.print(&triage, triage.markdown() + &pulls.collect::<String>())?;
        }
        Approve {
            id,
            sha256: None,
            reason,
        } if is_triage(&id) => {
            return print_posted(&api.decide_triage(id, true, reason).await?, output);
        }
        Decline { id, reason } if is_triage(&id) => {
            return print_posted(&api.decide_triage(id, false, reason).await?, output);
        }
        Approve { id, sha256, reason } => {
            let decided = api.approve(id, sha256, reason).await?;
            print_offer(&decided.offer, output)?;
            return Ok((!decided.is_under_way).into());
        }
        Decline { id, reason } => print_offer(&api.decline(id, reason).await?, output)?,
        Retry { id, hint } => {
            let retried = api.retry(id, hint).await?;
            output.print(&retried, "its failure waits for the next tick\n".to_owned())?;
        }
        Cancel { id } => {
            let cancelled = api.cancel(id).await?;
            output.print(&cancelled, format!("heal {} is stopping\n", cancelled.heal))?;
        }
        Reset { id } => {
            let reopened = api.reset(id).await?;
            let line = format!("{} waits for the next tick", reopened.description);
            let value = json!({"incident": reopened.incident, "repo": reopened.repo});
            output.print(&value, one_line(&line, 400) + "\n")?;
        }
        Pause { repo, reason } => print_pauses(&api.pause(repo, reason).await?, output)?,
        Resume { repo } => print_pauses(&api.resume(repo).await?, output)?,
        Status => {
            let status = api.status().await?;
            output.print(&status, status::glance(&status))?;
            // A host in trouble is no failure of this command, but a ledger that it cannot read is.
            return Ok((status.ledger_error).map_or(0, |_| Outcome::Error.exit_code()));
        }
        Metrics => {
            let metrics = api.metrics().await?;
            output.print(&metrics, metrics.to_string())?;
        }
        Fixers => {
            let fixers = api.fixers().await?;
            output.print(&fixers, report::fixers(&fixers))?;
        }
        Stats(options) => {
            let stats = api.stats(options.since, options.repo.clone()).await?;
            output.print(&stats, stats::tables(&stats, &options))?;
        }
        Show { id, diff: true, .. } => {
            let diff = harmless(&api.patch(id).await?);
            output.print(&json!({"diff": diff}), diff)?;
        }
        Show { id, html: true, .. } => {
            write_result(&healhost_console::heal_page(&api.heal_details(id).await?))?;
        }
        Show { id, .. } => {
            let record = api.heal(id).await?;
            output.print(&record, report::details(&record))?;
        }
    }
    Ok(0)
}

fn print_offer(offer: &OfferSummary, output: Output) -> Result<()> {
    let text = format!("{}: {}\n", offer.state, one_line(&offer.reason, 1000));
    output.print(offer, text)
}

/// Returns the exit status.
fn print_posted(posted: &TriagePull, output: Output) -> Result<u8> {
    output.print(posted, posted_line(posted))?;
    Ok((posted.state == OfferState::Failed.name()).into())
}

fn posted_line(posted: &TriagePull) -> String {
    let line = format!("{}: {}: {}", posted.repo, posted.state, posted.reason);
    one_line(&line, 1000) + "\n"
}

fn print_pauses(pauses: &Pauses, output: Output) -> Result<()> {
    let lines = pauses.pauses.iter().map(|(repo, clause)| match &**repo {
        "" => format!("every repository is {clause}\n"),
        repo => format!("{repo} is {clause}\n"),
    });
    let text = Some(lines.collect::<String>()).filter(|text| !text.is_empty());
    output.print(pauses, text.unwrap_or("no pause is recorded\n".to_owned()))
}
