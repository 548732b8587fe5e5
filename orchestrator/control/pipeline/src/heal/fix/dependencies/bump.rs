//! Names the commit that broke the check by moving a dependency. It is never undone here: the code
//! has to follow, which is a person's work or a model's.

use crate::heal::Step;
use crate::heal::ci_job::unmended_step;
use crate::heal::fix::Attempt;
use crate::heal::history::Bump;
use crate::heal::measure::Subject;
use healhost_base::Error;
use healhost_domain::Outcome;
use healhost_git::mirror::Mirror;
use healhost_secrets::scrubbed_line;

const MAX_NAMED: usize = 3;

impl Attempt<'_> {
    /// The latest bump of something that the failure names, or else the latest that is recent.
    pub(super) async fn suspect_bump(&self) -> Step<Option<Bump>> {
        let mut bumps = self.heal.input.bumps().await?;
        let place = bumps.iter().position(|bump| !self.moves(bump).0.is_empty());
        let place = place.or(bumps.iter().position(|bump| bump.is_recent));
        Ok(place.map(|place| bumps.swap_remove(place)))
    }

    /// A clause on the bump, and whether it was seen to be the cause. Nothing, if it was seen not to be.
    pub(super) async fn weigh(&self, bump: &Bump) -> Step<Option<(String, bool)>> {
        let (named, others) = self.moves(bump);
        let is_likely = !named.is_empty() || bump.changes_nothing_else;
        let shown = if named.is_empty() { &others } else { &named };
        let mut what = shown[..shown.len().min(MAX_NAMED)].join(", ");
        match named.len() + others.len() - shown.len().min(MAX_NAMED) {
            0 => {}
            more => what += &format!(", and {more} more"),
        }
        let what = scrubbed_line(&format!("{} moved {what}", bump.title), 500, &[]);

        let before = match is_likely {
            true => self.passes_on(&bump.parent).await?,
            false => None,
        };
        Ok(match before {
            Some(false) => None,
            Some(true) => match self.passes_on(&bump.commit).await? {
                Some(true) => None,
                Some(false) => Some((
                    format!("the cause is a bump: {what}, and the check passes just before that"),
                    true,
                )),
                None => Some((what, false)),
            },
            None => bump.is_recent.then_some((what, false)),
        })
    }

    /// What a bump moved, as phrases: first what the failure names, and then the rest.
    fn moves(&self, bump: &Bump) -> (Vec<String>, Vec<String>) {
        let packages = bump.packages.iter().map(|it| (&it.name, it.to_string()));
        let submodules = (bump.submodules.iter())
            .map(|[path, old, new]| (path, format!("the submodule {path} from {old} to {new}")));
        let (mut named, mut others) = (Vec::new(), Vec::new());
        for (name, phrase) in packages.chain(submodules) {
            match self.last_mention(name) {
                Some(_) => named.push(phrase),
                None => others.push(phrase),
            }
        }
        (named, others)
    }

    /// Whether what is red now passes on an ancestor, with that ancestor's own dependencies.
    /// Nothing, if that cannot be seen here.
    async fn passes_on(&self, commit: &str) -> Step<Option<bool>> {
        let heal = self.heal;
        // A written check may stand for several jobs, of which CI need not have run the red one.
        let green = (heal.input.last_green.as_deref()).filter(|_| heal.input.ci_job.is_some());
        if commit == heal.input.incident.base || Some(commit) == green {
            return Ok(Some(Some(commit) == green));
        } else if !heal.request.may_download() {
            return Ok(None);
        }
        let mirror = Mirror {
            commit: commit.to_owned(),
            ..heal.input.mirror.clone()
        };
        let scratch = heal.new_scratch()?;
        let ancestor = match heal.nested(heal.request, mirror, scratch.path()).await {
            Err(Error::InvalidInput(_)) => return Ok(None),
            ancestor => ancestor?,
        };
        let prepared = match ancestor.prepare(Default::default()).await {
            Err(stop) if stop.outcome == Outcome::Environment => return Ok(None),
            prepared => prepared?,
        };
        let measured = prepared.run_base(Subject::Ancestor).await?;
        let steps = &self.red.steps;
        let step_passes =
            self.red.step().is_some() && unmended_step(steps, &measured.steps).is_none();
        Ok(Some(measured.run.passed() || step_passes))
    }
}
