//! `healhost audit`.

use crate::program::Program;
use healhost_base::Result;
use healhost_base::logging::ALWAYS;
use healhost_base::text::one_line;
use healhost_ledger::Ledger;
use healhost_ledger::audit::{self, Audit, GivenHead, Head, Report};
use healhost_ledger::db::{Pruned, Repaired, Trail};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::json;
use std::io::BufWriter;
use std::path::PathBuf;

pub const NOT_PRUNED: &str = "healhost: nothing was pruned, since that could hide what is wrong";

#[derive(clap::Subcommand)]
pub enum AuditCommand {
    /// Check the ledger or an export. Exits 1 and names the first altered or missing event
    Verify {
        /// An export [default: the ledger, with its patches and proofs]
        file: Option<PathBuf>,
        /// The public keys to trust, in PEM form [default: this host's]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
        /// A head from the log, which the trail must still hold
        #[arg(long)]
        head: Option<Head>,
    },
    /// Write the trail to standard output, as JSON Lines
    Export,
    /// Print the head, to keep where this host cannot change it
    Head,
    /// Remove old events and heals, with their files, and leave a signed checkpoint
    Prune {
        /// A date in UTC (2025-01-31), or a time (2025-01-31T12:00:00Z)
        #[arg(long, value_name = "DATE", value_parser = moment)]
        before: Timestamp,
        /// Say what would go, and remove nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Go on from a ledger that was rolled back: sign what is left, pause, and doubt every approval
    Repair {
        /// What was spent that the ledger has forgotten [default: all that the host's ceilings
        /// allow, if the record of spend was rolled back]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..1 << 44))]
        spent_tokens: Option<u64>,
    },
}

fn moment(text: &str) -> std::result::Result<Timestamp, &'static str> {
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?);
    (text.parse().or_else(in_utc)).map_err(|_| "it is not a date such as 2025-01-31")
}

impl Program<'_> {
    /// Returns the exit status.
    pub fn audit(&self, command: AuditCommand) -> Result<u8> {
        let root = &self.root;
        match command {
            AuditCommand::Verify { file, key, head } => {
                let key = key.as_deref();
                let head = head.as_ref();
                let audit = Audit { root, key, head };
                self.conclude(&match file {
                    Some(file) => audit.export(&file)?,
                    None => audit.ledger(true)?,
                })
            }
            AuditCommand::Export => {
                audit::export(root, BufWriter::new(std::io::stdout().lock())).and(Ok(0))
            }
            AuditCommand::Head => {
                let head = Trail::read(root, |trail| trail.head(root))?;
                let fields = json!({"head": head.to_string(), "seq": head.seq, "hash": head.hash});
                self.print(&fields, format!("{head}\n")).and(Ok(0))
            }
            AuditCommand::Prune { before, dry_run } => self.prune(before, dry_run),
            AuditCommand::Repair { spent_tokens } => {
                Trail::find(root)?.ok_or_else(|| Trail::absent(root))?;
                let ledger = Ledger::open(root)?;
                let repaired = ledger.repair(&self.caller, spent_tokens)?;
                self.print(&repaired, describe_repair(&repaired))?;
                self.say_head(&ledger).and(Ok(0))
            }
        }
    }

    /// Standard error is the log, where a head cannot be taken back.
    pub fn say_head(&self, ledger: &Ledger) -> Result<()> {
        tracing::info!(target: ALWAYS, "audit head {}", ledger.head()?);
        Ok(())
    }

    fn conclude(&self, report: &Report) -> Result<u8> {
        self.print(report, describe(report))?;
        Ok((!report.verified).into())
    }

    fn prune(&self, before: Timestamp, is_dry_run: bool) -> Result<u8> {
        let root = &self.root;
        match healhost_ledger::maintenance::prune(root, before, &self.pruning(is_dry_run))? {
            Ok(pruned) => {
                self.print(&pruned, describe_pruning(&pruned))?;
                self.say_head(&Ledger::open(root)?).and(Ok(0))
            }
            Err(report) => {
                tracing::info!("{NOT_PRUNED}");
                self.conclude(&report)
            }
        }
    }

    pub fn pruning(&self, is_dry_run: bool) -> healhost_ledger::maintenance::Run {
        healhost_ledger::maintenance::Run {
            now: Timestamp::now(),
            budget_hours: self.config.budget.window_hours,
            is_dry_run,
        }
    }
}

fn describe(report: &Report) -> String {
    if let Some(problem) = &report.problem {
        return format!("NOT verified: {}\n", one_line(problem, 1000));
    }
    let all = &report.summary;
    let events = all.events;
    let heals = all.sealed_heals;
    let files = all.files;
    let lines = [
        Some(format!(
            "verified: {events} events, {heals} finished heals, {files} files"
        )),
        all.head.as_ref().map(|head| format!("head: {head}")),
        (all.pruned_through).map(|seq| format!("pruned through event {seq}")),
        (all.signed_later > 0).then(|| {
            let late = all.signed_later;
            format!("{late} events were signed only after they were written")
        }),
        Some(String::from(match all.given_head {
            Some(GivenHead::Found) => "the given head is in the trail",
            Some(GivenHead::Pruned) => "the given head was pruned, so it was NOT compared",
            None => "a return to an earlier copy shows only with --head",
        })),
    ];
    (lines.into_iter().flatten().map(|line| line + "\n")).collect()
}

fn describe_repair(result: &Repaired) -> String {
    if result.repaired.is_empty() {
        return "nothing was rolled back, so nothing was changed\n".to_owned();
    }
    let names = one_line(&result.repaired.join(", "), 1000);
    let mut text = format!("signed what was left of: {names}\n");
    if result.spend_unknown {
        text += "the spend is not known, so no model is called for budget.window_hours\n";
    }
    text + "it is paused until `healhost resume`\n"
}

fn describe_pruning(pruned: &Pruned) -> String {
    let verb = if pruned.dry_run {
        "would remove"
    } else {
        "removed"
    };
    let events = pruned.events;
    let heals = pruned.heals.len();
    let mut text = format!("{verb} {events} events and {heals} heals\n");
    if let kept @ 1.. = pruned.kept_events {
        text += &format!(
            "{kept} older events stay: their heals are running, have later events, count \
             against the budget, or are needed by an offer or an incident\n"
        );
    }
    text
}
