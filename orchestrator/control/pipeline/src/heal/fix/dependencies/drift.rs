//! A commit that was green and is now red: runs it as of earlier times, and pins what has changed.

use super::search::Search;
use crate::heal::Step;
use crate::heal::fix::{Attempt, Origin, Proposed};
use crate::heal::gate::BaseFiles;
use crate::heal::job::{Answers, Record};
use crate::recordings;
use healhost_base::Result;
use healhost_gate::{Base, Entry, Mode};
use healhost_gateway::Release;
use healhost_git::changes::Edit;
use healhost_jobs::ci::{Part, StepResult};
use healhost_secrets::scrubbed_line;
use jiff::Timestamp;

const MAX_NAMED: usize = 5;

impl Attempt<'_> {
    /// Nothing, unless the job installed something that was released after its commit.
    pub(super) async fn start_a_search(&self) -> Step<Option<Search>> {
        let recorded = self.red.prepared.extensible();
        let recorded =
            recorded.filter(|_| self.red.step().is_some() && self.chain.dependencies.probes > 0);
        let (Some(recorded), Some(since)) = (recorded, self.heal.input.committed_at().await?)
        else {
            return Ok(None);
        };
        let search = Search::new(since, self.releases(&recorded.digest)?);
        Ok((!search.suspects().is_empty()).then_some(search))
    }

    pub(super) async fn narrow(&self, search: &mut Search) -> Step<()> {
        let (start, part) = (search.clone(), &self.red.red_part().await?.steps);
        self.narrow_with(part, search).await?;
        // The red step was never seen to pass, so it may need the tests for that.
        if search.green_at().is_none() && !part.left_out.is_empty() {
            *search = start;
            (self.narrow_with(&self.red.up_to_the_red_step(), search)).await?;
        }
        Ok(())
    }

    async fn narrow_with(&self, part: &Part, search: &mut Search) -> Step<()> {
        let (heal, red) = (self.heal, self.red);
        for _ in 0..self.chain.dependencies.probes {
            let Some(second) = search.next(self.most_blamed(&search.suspects())) else {
                break;
            };
            let task = Record {
                answers: Answers::AsOf(second),
                checkout: None,
                part: part.clone(),
            };
            let probe = red.prepared.runner.record(&task, heal.request, &heal.input);
            let (report, recording) = probe.await?;
            let step = report.steps.iter().find(|it| Some(&*it.name) == red.step());
            let is_green = step.is_some_and(|step| step.result == StepResult::Passed);
            let colour = if is_green { "green" } else { "red" };
            (heal.progress).note(&format!("as of {}: {colour}", time(second)));
            search.report(second, is_green, self.releases(&recording)?);
        }
        Ok(())
    }

    /// Nothing, if the step was red at every time.
    pub(super) fn describe(&self, search: &Search) -> Option<String> {
        let green = time(search.green_at()?);
        let step = self.red.step()?;
        let suspects = search.suspects();
        let finding = match self.culprit_of(search) {
            Some(Release {
                name,
                version,
                time,
                ..
            }) => {
                let before = self
                    .culprit_of(search)
                    .and_then(|it| search.version_before(it));
                let before = before.map_or("without it".to_owned(), |it| format!("with {it}"));
                let day = time.strftime("%F");
                format!(
                    "the cause is {name} {version}, released on {day}: the step {step:?} passes {before}"
                )
            }
            None => {
                let names = suspects.iter().take(MAX_NAMED);
                let names: Vec<_> = names
                    .map(|it| format!("{} {}", it.name, it.version))
                    .collect();
                let count = suspects.len();
                format!(
                    "the step {step:?} passes as of {green}, and {count} later releases are in question ({})",
                    names.join(", ")
                )
            }
        };
        Some(scrubbed_line(&finding, 600, &[]))
    }

    /// Nothing, if no file of the repository's can hold the culprit back.
    pub(super) fn pin(&self, search: &Search, finding: &str) -> Result<Option<Proposed>> {
        let Some(culprit) = self.culprit_of(search) else {
            return Ok(None);
        };
        let Release { name, version, .. } = culprit;
        let works = search.version_before(culprit);
        let summary = format!("pinned {name} below {version}; {finding}");
        let mut origin = Origin {
            fixer: Some(self.fixer.name().to_owned()),
            summary: scrubbed_line(&summary, 800, &[]),
            is_all_rule_based: true,
            moves_dependencies: true,
            ..Origin::default()
        };
        let edits = self.heal.input.tree.consult(|base| {
            let files = match culprit.ecosystem {
                Some(ecosystem) => healhost_manifests::pin(
                    &BaseFiles(base),
                    ecosystem,
                    name,
                    works,
                    version,
                    &self.hints(base),
                )?,
                None if name == "rust" => {
                    vec![healhost_manifests::pin_rust(&BaseFiles(base), works?)?]
                }
                None => return None,
            };
            let edit = |(path, content): (String, Vec<u8>)| {
                origin.claim(&path, &content);
                let mode = base
                    .read(path.as_bytes())
                    .map_or(Mode::File, |old| old.mode);
                Edit {
                    path: path.into(),
                    new: Some(Entry { mode, content }),
                }
            };
            Some(files.into_iter().map(edit).collect())
        })?;
        Ok(edits.map(|edits| Proposed {
            proposal: Ok(edits),
            origin,
            model_failure: None,
            stands_alone: self.has_only_chased_the_release(),
        }))
    }

    /// Whether all earlier work is a linter's, in the very step that the pin mends. What a new
    /// version changed, the pinned one may object to.
    fn has_only_chased_the_release(&self) -> bool {
        let (heal, red) = (self.heal, self.red);
        let is_own = !heal.is_for_another_check && heal.request.start_from.is_none();
        let is_one_step = red.steps.failures().all(|it| Some(&*it.name) == red.step());
        is_own && is_one_step && red.foundation.iter().all(|it| it.origin.is_formatter)
    }

    /// Of releases that came in the same second, it is the one that the failure names.
    fn culprit_of<'a>(&self, search: &'a Search) -> Option<&'a Release> {
        let last = Some(search.suspects()).filter(|_| search.has_ended())?;
        self.most_blamed(&last).or(last.first().copied())
    }

    /// The texts that show which files the job installs from.
    fn hints(&self, base: &dyn Base) -> String {
        let input = &self.heal.input;
        let scripts = base
            .paths()
            .iter()
            .filter(|path| input.scripts.contains(path));
        let scripts = scripts.filter_map(|path| String::from_utf8(base.read(path)?.content).ok());
        let commands = input.ci_job.iter().flat_map(|job| job.commands.clone());
        let texts: Vec<_> = commands
            .chain(scripts)
            .chain([self.red.run.output.clone()])
            .collect();
        texts.join("\n")
    }

    fn releases(&self, recording: &str) -> Result<Vec<Release>> {
        recordings::open(&self.heal.state.store)?.releases(recording)
    }
}

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}
