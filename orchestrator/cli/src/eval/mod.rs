//! `healhost eval`: heals past failures, and counts what was mended. It publishes nothing.

mod cases;
mod from_runs;
mod page;
mod request;
mod saved;
mod score;
mod sheets;

use crate::flags::{Fixers, Vmm, signed};
use crate::output::write_result;
use crate::program::Program;
use cases::Row;
use clap::{Args, value_parser};
use healhost_base::interrupt::Interrupt;
use healhost_base::logging::ALWAYS;
use healhost_base::text::one_line;
use healhost_base::{Context, Error, Result, Store, random_id};
use healhost_config::{MAX_SECS, RUNS};
use healhost_domain::Outcome;
use healhost_ledger::Record;
use healhost_pipeline::fixer::Fixer;
use healhost_pipeline::options;
use saved::Saved;
use score::{Measured, Report, Scored, Verdict};
use std::path::{Path, PathBuf};
use std::time::Instant;

#[derive(Args)]
pub struct EvalOptions {
    /// A CSV or TSV file with the columns repo, commit, and job or check, or - for standard input
    #[arg(required_unless_present = "from_runs")]
    cases: Option<PathBuf>,
    /// The directory or URL below which each case's OWNER/NAME is
    #[arg(long, value_name = "DIR|URL")]
    repos: Option<String>,
    /// Fetch only this many commits for each case, whose id must then be whole
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 30))]
    depth: Option<u32>,
    /// Keep the results of the cases that have been run with the same options
    #[arg(long)]
    resume: bool,
    /// Print one self-contained web page
    #[arg(long)]
    html: bool,
    /// Find each case's commit and job. Starts no VM, stores nothing, needs no root
    #[arg(long, conflicts_with_all = ["resume", "html"])]
    dry_run: bool,
    /// Print a table of cases from a watched repository's red runs, and heal nothing
    #[arg(long, value_name = "REPO")]
    #[arg(conflicts_with_all = ["cases", "repos", "depth", "resume", "html", "dry_run"])]
    from_runs: Option<String>,
    /// The most cases that --from-runs prints [default: 20]
    #[arg(long, value_name = "N", conflicts_with = "cases")]
    #[arg(value_parser = value_parser!(u16).range(1..=1000))]
    limit: Option<u16>,
    /// In how many fresh VMs each result must be seen [default: 2]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(signed(RUNS)))]
    runs: Option<u32>,
    /// The time limit of each command [default: 900, or 7200 for a job]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=MAX_SECS))]
    timeout: Option<u64>,
    /// A host that setup may download from: NAME, NAME:PORT or *.NAME (repeatable)
    #[arg(long = "allow-host", value_name = "HOST")]
    allow_hosts: Vec<String>,
    /// The virtual machine monitor [default: auto]
    #[arg(long)]
    vmm: Option<Vmm>,
    #[command(flatten)]
    fixers: Fixers,
}

impl EvalOptions {
    pub fn starts_vms(&self) -> bool {
        self.cases.is_some() && !self.dry_run
    }
}

/// What every case of one run shares.
struct Evaluation<'a> {
    program: &'a Program<'a>,
    options: &'a EvalOptions,
    /// For a dry run, a temporary one.
    store: Store,
    saved: Saved,
    /// Whether a model has its turn before `revert` does.
    asks_a_model: bool,
}

impl Program<'_> {
    /// Returns the exit status, which says whether every case was run, and nothing of the rates.
    pub async fn eval(&self, options: &EvalOptions) -> Result<u8> {
        let Some(file) = &options.cases else {
            return self.print_red_runs(options).await.and(Ok(0));
        };
        if options.html && self.json {
            let why = "give --html or --json, not both";
            return Err(Error::InvalidInput(why.into()));
        }
        let report = self.evaluate(file, options).await?;
        if options.html {
            self.progress.clear();
            write_result(&page::page(&report))?;
        } else if options.dry_run {
            self.print(&report, sheets::plan(&report))?;
        } else {
            self.print(&report, sheets::text(&report))?;
        }
        Ok(match report.not_run {
            0 => (report.total.errors > 0).into(),
            _ => Outcome::Error.exit_code(),
        })
    }

    async fn evaluate(&self, file: &Path, options: &EvalOptions) -> Result<Report> {
        let rows = cases::read(file)?;
        let chain = options::chain(&options.fixers.options(), options.timeout, &self.config)?;
        let temporary = tempfile::tempdir().context("create a temporary directory")?;
        let store = if options.dry_run {
            Store::open(temporary.path())?
        } else {
            self.require_rights()?;
            Store::open(&self.root)?
        };
        for Row { line, problem, .. } in &rows {
            if let Some(why) = problem.as_ref().map(|why| one_line(why, 300)) {
                tracing::info!(target: ALWAYS, "notice: line {line} cannot be run: {why}");
            }
        }
        let mut report = Report::new(&chain);
        if let Some(each) = report.token_budget {
            let all = each.saturating_mul(rows.len() as u64);
            tracing::info!(target: ALWAYS, "notice: the cases can spend {all} tokens in all");
        }
        let evaluation = Evaluation {
            program: self,
            options,
            saved: Saved::open(&store, (&report, options), &self.config)?,
            store,
            asks_a_model: (chain.fixers.iter().take_while(|it| !it.is_revert()))
                .any(Fixer::needs_model),
        };
        let mut interrupt = Interrupt::listen()?;
        for (number, row) in (1..).zip(&rows) {
            tracing::info!("case {number} of {}, on line {}", rows.len(), row.line);
            let Some(measured) = evaluation.measure(row, &mut interrupt).await? else {
                break;
            };
            report.add(Scored::new(row, measured));
        }
        report.not_run = rows.len() - report.cases.len();
        Ok(report)
    }
}

impl Evaluation<'_> {
    /// Nothing, if a signal came first.
    async fn measure(&self, row: &Row, interrupt: &mut Interrupt) -> Result<Option<Measured>> {
        if let Some(why) = &row.problem {
            return Ok(Some(Measured::error(why)));
        }
        let began = Instant::now();
        let scratch = self.store.claim(&format!("eval-{}", random_id()?))?;
        let source = match self.source(&row.case.repo) {
            Ok(source) => source,
            Err(why) => return Ok(Some(Measured::error(&why.to_string()))),
        };
        let place = self.saved.place(&source.0, &row.case);
        if let Some(earlier) = place.read().filter(|_| self.options.resume) {
            return Ok(Some(earlier));
        }
        // A heal handles signals itself, so only the work before it is guarded here.
        let request = self.request(source, &row.case, scratch.path());
        let Ok(request) = interrupt.guard(request).await else {
            return Ok(None);
        };
        let vmm = self.options.vmm;
        let record: Result<Record> = match request {
            Ok(request) if self.options.dry_run => {
                self.program.plan_heal(&request, vmm, interrupt).await
            }
            Ok(request) => self.program.run_heal(&request, vmm, interrupt).await,
            Err(why) => Err(why),
        };
        let mut measured = match record {
            Ok(record) => Measured::of(record, began.elapsed()),
            Err(why) => Measured::error(&why.to_string()),
        };
        if self.asks_a_model {
            measured.require_an_answer();
        }
        if measured.result != Verdict::Error {
            place.write(&measured)?;
        } else if interrupt.has_cancelled() {
            return Ok(None);
        }
        Ok(Some(measured))
    }
}
