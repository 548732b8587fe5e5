//! The whole search, from bisecting to the report.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use healhost_gate::{PathClass, Policy, without_comments};
use healhost_jobs::revert::{Bisection, Job, Outcome, Report};

use super::checkout::Checkout;
use super::choices::Choices;
use super::dependencies::Set;
use super::inspection::Inspection;
use super::message::Message;
use super::probe::{Prober, Stop};
use super::reversal::Reversal;
use super::surroundings::Surroundings;
use crate::error::Error;
use crate::git::{self, Commit, Git};

/// Heals the checkout at `directory`, and calls `progress` with one line for each probe.
///
/// `HEAD` ends where it started. A fix is left as uncommitted changes; without one the working
/// tree is clean.
pub fn run(job: &Job, directory: &Path, progress: &mut dyn FnMut(&str)) -> Result<Report, Error> {
    let started = Instant::now();
    let policy = Policy::parse(&job.policy)?;
    let root = std::path::absolute(directory).map_err(Error::file("find", directory))?;
    let git = Git::at(root);
    let history = git.first_parents(job.max_commits)?;
    let inspection = inspection(job, &git)?;
    let checkout = Checkout::open(git, history[0].clone())?;
    let mut search = Search {
        job,
        policy,
        inspection,
        history: &history,
        prober: Prober::new(checkout, job, started, progress),
    };
    let finding = search.find();
    let fix = finding.as_ref().ok().and_then(|found| found.fix.as_ref());
    let finished = search.prober.checkout.finish(fix.map(|fix| &fix.commit));
    let finding = finding?;
    finished?;
    Ok(Report {
        fixed: finding.fix.is_some(),
        doubt: finding.fix.and_then(|fix| fix.doubt),
        summary: finding.summary,
        culprit: finding.culprit.map(|depth| history[depth].id.clone()),
        probes: search.prober.count,
        probes_ms: search.prober.spent_ms,
        unrecorded: search.prober.unrecorded,
    })
}

/// The kind of tool that failed. If neither the log nor the command tells, the check's scripts may.
fn inspection(job: &Job, git: &Git) -> Result<Option<Inspection>, Error> {
    let found = Inspection::of_failure(&job.class, &job.check);
    if found.is_some() || job.class != "unknown" {
        return Ok(found);
    }
    let mut scripts = git.list(&[])?;
    scripts.retain(|path| job.scripts.contains(path));
    Ok(scripts.iter().find_map(|path| {
        let script = fs::read_to_string(git.root.join(git::path(path))).ok()?;
        Inspection::of_failure(&job.class, &without_comments(path, &script))
    }))
}

struct Fix {
    /// The head with the hunks undone.
    commit: Commit,
    doubt: Option<String>,
}

struct Finding {
    fix: Option<Fix>,
    culprit: Option<usize>,
    summary: String,
}

/// What came of reversing one commit.
enum Attempt {
    /// The fix, and what was done.
    Fixed(Fix, String),
    /// Why not, to follow the commit's name.
    Failed(String),
    OutOfTime,
}

struct Search<'a> {
    job: &'a Job,
    policy: Policy,
    inspection: Option<Inspection>,
    /// The head and its first parents, by depth.
    history: &'a [Commit],
    prober: Prober<'a>,
}

impl Search<'_> {
    fn find(&mut self) -> Result<Finding, Error> {
        let ancestors = self.history[1..].iter().map(|commit| &*commit.id);
        let own = Bisection::new(ancestors, self.job.last_green.as_deref());
        let given = self.job.bisection.clone();
        let mut bisection = given.filter(|it| it.deepest == own.deepest).unwrap_or(own);
        let in_time = in_time(self.bisect(&mut bisection))?;
        let red = bisection.red;
        let summary = match (bisection.green, in_time) {
            (Some(green), true) => return self.reverse_any(red, green),
            (Some(green), false) => self.out_of_time(red, green),
            (None, true) => self.no_green_ancestor()?,
            (None, false) => format!(
                "reached the time limit of {} s with no green ancestor in {}",
                self.job.time_limit_secs,
                self.range(0, red),
            ),
        };
        Ok(Finding {
            fix: None,
            culprit: None,
            summary,
        })
    }

    fn bisect(&mut self, bisection: &mut Bisection) -> Result<(), Stop> {
        while let Some(depth) = bisection.next_probes(1).pop() {
            let commit = &self.history[depth];
            let label = format!("{} (HEAD~{depth})", commit.short());
            bisection.report(depth, self.prober.probe(commit, &label)?);
        }
        Ok(())
    }

    /// Tries each commit that may be the culprit. There are several if some were skipped.
    fn reverse_any(&mut self, red: usize, green: usize) -> Result<Finding, Error> {
        let culprit = (green == red + 1).then_some(red);
        let range = self.range(red, green);
        let mut summary = String::new();
        for depth in (red..green).rev() {
            match self.reverse(depth)? {
                Attempt::Fixed(fix, summary) => {
                    return Ok(Finding {
                        fix: Some(fix),
                        culprit: Some(depth),
                        summary,
                    });
                }
                Attempt::Failed(why) if culprit.is_some() => {
                    let title = self.history[depth].title();
                    summary = format!("the check turned red in {range}, but {title} {why}");
                }
                Attempt::Failed(_) => {
                    summary = format!(
                        "the check turned red in {range}, where some commits fail differently, \
                         and no reversal of one of them makes it pass"
                    );
                }
                Attempt::OutOfTime => {
                    summary = self.out_of_time(red, green);
                    break;
                }
            }
        }
        Ok(Finding {
            fix: None,
            culprit,
            summary,
        })
    }

    fn reverse(&mut self, depth: usize) -> Result<Attempt, Error> {
        let line: Vec<&Commit> = self.history[..=depth + 1].iter().rev().collect();
        let is_source = |path: &Path| {
            let path = path.as_os_str().as_bytes();
            self.policy.classify(path, &self.job.scripts) == PathClass::Source
        };
        let may_become_executable = |path: &Path| {
            (self.policy).lets_become_executable(path.as_os_str().as_bytes(), &self.job.scripts)
        };
        let job = self.job;
        let checkout = &mut self.prober.checkout;
        let suspect = &self.history[depth];
        let reversal = Reversal::plan(checkout, &line, &is_source, &may_become_executable)?;
        let around = Surroundings::read(checkout, line[0], &reversal.hunks)?;
        let message = Message::of_commit(&checkout.objects.read(&suspect.id)?);
        let choices = Choices::new(&reversal, &around, message, self.inspection);

        let mut probe = |set: &Set| self.probe(&reversal, set, suspect);
        let (best, ending) = choices.smallest(reversal.ranked(&job.head), &mut probe);
        let mut is_in_time = in_time(ending)?;
        let Some(mut set) = best else {
            return Ok(if is_in_time {
                Attempt::Failed(choices.why_none_passed())
            } else {
                Attempt::OutOfTime
            });
        };
        for widen in [Choices::with_entangled, Choices::with_unused_imports] {
            if let Some(wider) = widen(&choices, &set).filter(|wider| *wider != set) {
                match probe(&wider) {
                    Ok(Outcome::Green) => set = wider,
                    ending => is_in_time &= in_time(ending.map(drop))?,
                }
            }
        }

        let title = suspect.title();
        let share = share(set.len(), reversal.hunks.len());
        let mut summary = format!("reversed {share} of {title}");
        if !is_in_time {
            summary.push_str("; the time limit ended the search for fewer");
        }
        let fix = Fix {
            commit: self.candidate(&reversal, &set)?,
            doubt: (choices.doubt(&set))
                .map(|why| format!("either the commit {title} or the test is wrong: {why}")),
        };
        Ok(Attempt::Fixed(fix, summary))
    }

    fn probe(&mut self, reversal: &Reversal, set: &Set, suspect: &Commit) -> Result<Outcome, Stop> {
        self.prober.time_left()?;
        let candidate = self.candidate(reversal, set)?;
        let share = share(set.len(), reversal.hunks.len());
        let label = format!("undo {share} of {}", suspect.short());
        self.prober.probe(&candidate, &label)
    }

    /// The head with `set` undone. It is a commit so that the check sees what it will see in
    /// verification: a clean checkout, through the repository's own filters.
    fn candidate(&mut self, reversal: &Reversal, set: &Set) -> Result<Commit, Error> {
        let checkout = &mut self.prober.checkout;
        let id = checkout
            .git
            .commit(&checkout.head.id, &reversal.edits(set))?;
        let tree = checkout.objects.header(&id, "tree")?;
        Ok(Commit {
            tree: tree.ok_or_else(|| Error::git("fast-import", "its commit has no tree"))?,
            id,
            subject: String::new(),
        })
    }

    fn no_green_ancestor(&mut self) -> Result<String, Error> {
        let deepest = self.history.len() - 1;
        let objects = &mut self.prober.checkout.objects;
        let end = if objects
            .header(&self.history[deepest].id, "parent")?
            .is_none()
        {
            "the root commit".to_owned()
        } else if u32::try_from(deepest) == Ok(self.job.max_commits) {
            format!("the limit of {deepest} commits")
        } else {
            "the end of a shallow history".to_owned()
        };
        let range = self.range(0, deepest);
        Ok(format!("found no green ancestor in {range}, back to {end}"))
    }

    fn out_of_time(&self, red: usize, green: usize) -> String {
        let limit = self.job.time_limit_secs;
        let range = self.range(red, green);
        format!("reached the time limit of {limit} s; the check turned red in {range}")
    }

    fn range(&self, newest: usize, oldest: usize) -> String {
        let [oldest, newest] = [oldest, newest].map(|depth| self.history[depth].short());
        format!("{oldest}..{newest}")
    }
}

fn in_time(ending: Result<(), Stop>) -> Result<bool, Error> {
    match ending {
        Ok(()) => Ok(true),
        Err(Stop::OutOfTime) => Ok(false),
        Err(Stop::Fault(error)) => Err(error),
    }
}

fn share(count: usize, total: usize) -> String {
    match total {
        1 => "the one source hunk".to_owned(),
        _ => format!("{count} of the {total} source hunks"),
    }
}
