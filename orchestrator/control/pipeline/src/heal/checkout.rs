//! The commands that make a guest's checkout, and that find changes inside its submodules.

use super::collect::MAX_LISTING;
use super::workspace::{CHECKOUT, Command, EXCHANGE, PLUMBING_SECS, Workspace};
use super::{Heal, Prepared, Step, Stop};
use healhost_base::Result;
use healhost_domain::Outcome;
use healhost_domain::fixer_input::AttemptFeedback;
use healhost_domain::verdict::{Purpose, Run};
use healhost_git::candidate::Candidate;
use healhost_git::command::{IDENTITY, object_format};
use healhost_git::mirror;
use healhost_protocol::layout::WORK;

/// A submodule's index as it was prepared, so it does not matter what is staged or committed there.
const SAVED_INDEX: &str = ".git/healhost-index";

/// A path inside a submodule that differs from the pinned commit.
pub struct Stray {
    pub path: Vec<u8>,
    pub is_tracked: bool,
}

impl Heal<'_> {
    /// Checks out the repository, then each submodule after its parent.
    pub(super) fn checkouts(&self) -> Vec<Command> {
        let start = format!("mkdir {EXCHANGE} {EXCHANGE}/lfs {CHECKOUT}\ncd {CHECKOUT}");
        let own = self.fill(&self.input.incident.base, &mirror::url(0));
        let mut commands = vec![Command {
            cwd: WORK,
            ..plumbing(&format!("{start}\n{own}"))
        }];
        for (submodule, url) in self.input.attachments.mirrored() {
            let (parent, path) = submodule.path.split_at(submodule.parent_length);
            let name = submodule.mirrored().map_or(&[][..], |inner| &inner.name);
            let [parent, path, name] = [parent, path, name].map(quoted);
            // With its URL set, `git submodule update` finds nothing left to do.
            commands.push(plumbing(&format!(
                "cd ./{parent}\ngit config submodule.{name}.url {url}\ncd ./{path}\n{}
cp -p .git/index {SAVED_INDEX}",
                self.fill(&submodule.commit, &url)
            )));
        }
        commands
    }

    /// Undoes what setup did to tracked files, since what is measured must be the commit.
    pub(super) fn resets(&self, commit: &str) -> Vec<Command> {
        let inner = self.input.attachments.mirrored().map(|(submodule, _)| {
            let (path, switch) = (quoted(&submodule.path), switch(&submodule.commit));
            format!("cd ./{path}\n{switch}\ncp -p .git/index {SAVED_INDEX}")
        });
        let scripts = [switch(commit)].into_iter().chain(inner);
        scripts.map(|script| plumbing(&script)).collect()
    }

    /// Makes the current directory a checkout of `commit`, with its history and the tags.
    fn fill(&self, commit: &str, url: &str) -> String {
        let (format, (name, email)) = (object_format(commit), IDENTITY);
        let fixer = self.sandbox.fixer_command().join(" ");
        // A file's inode and device change when its disk becomes a layer. Without `checkStat`,
        // git would then read every file again in every clone.
        format!(
            "git init --quiet --object-format={format} --initial-branch=main
printf '[core]\\ncheckStat = minimal\\n[gc]\\nauto = 0\\n[maintenance]\\nauto = false\\n' >>.git/config
printf '[user]\\nname = {name}\\nemail = {email}\\n' >>.git/config
printf '[filter \"lfs\"]\\nrequired = true\\nprocess = {fixer} lfs {EXCHANGE}/lfs {url}\\n' >>.git/config
git -c fetch.unpackLimit=1 fetch --quiet --update-shallow --tags {url} {commit}
{}",
            switch(commit)
        )
    }

    /// Hands the candidate over, and confirms that its tree is the one in place. Then repeats the
    /// setup that read what it changes.
    pub(super) async fn check_out(
        &self,
        prepared: &Prepared,
        workspace: &mut Workspace<'_>,
        candidate: &Candidate,
    ) -> Step<()> {
        let refuse = |why: String| {
            let reason = format!("the candidate was not checked out: {why}");
            Stop::new(Outcome::Unverified, reason)
        };
        let (vm, attachments) = (&mut workspace.vm, &self.input.attachments);
        for (name, content) in &candidate.pack {
            let path = format!("{CHECKOUT}/.git/objects/pack/{name}");
            vm.put(&path, content).await?;
        }
        attachments.hand_over(&candidate.lfs, vm).await?;
        let switch = Command::plain(&switch(&candidate.commit));
        let (switched, _) = workspace.capture_of(switch, 64 << 10).await?;
        if !switched.passed() {
            return Err(refuse(switched.explain()));
        }
        let look = Command::plain("git rev-parse HEAD^{tree}");
        let (run, seen) = workspace.capture_of(look, 64 << 10).await?;
        if !run.passed() || healhost_git::command::text(&seen) != candidate.tree {
            return Err(refuse(run.explain()));
        }
        let mut patch = self.differences_of(candidate);
        // Setup's trace knows no file that was added since a borrowed layer was built.
        patch.extend(prepared.loan.iter().flat_map(|it| it.differences.clone()));
        let repeated = self.repeat_setup(prepared, workspace, &patch, &candidate.commit);
        let Some(run) = repeated.await? else {
            return Ok(());
        };
        let reason = format!("with the patch, in a fresh VM, {}", run.explain());
        let patch = candidate.patch.clone();
        Err(Stop::new(Outcome::Unverified, reason)
            .teaching(AttemptFeedback::Unverified { patch, run }))
    }

    /// What differs inside the submodules, or the run that failed to say. With `fold`, a wholly
    /// new directory stands for its content.
    pub(super) async fn strays(
        &self,
        workspace: &mut Workspace<'_>,
        fold: bool,
    ) -> Result<std::result::Result<Vec<Stray>, Run>> {
        let submodules = self.input.attachments.submodules.iter();
        let prefixes: Vec<_> = submodules.map(|submodule| submodule.prefix()).collect();
        if prefixes.is_empty() {
            return Ok(Ok(Vec::new()));
        }
        let (list, fold) = (
            format!("{EXCHANGE}/submodules"),
            fold.then_some("--directory"),
        );
        let mut paths = prefixes.join(&0);
        paths.push(0);
        workspace.vm.put(&list, &paths).await?;
        let script = format!(
            r#"while IFS= read -r -d '' path; do
printf '=\0'
[ -d "./$path" ] || continue
(cd "./$path"
[ ! -f {SAVED_INDEX} ] || export GIT_INDEX_FILE={SAVED_INDEX}
if [ -e .git ]; then git ls-files -z -t --modified --others --exclude-standard {}
else find . ! -type d -printf '? %P\0'; fi) </dev/null
done <{list}"#,
            fold.unwrap_or_default()
        );
        let (run, listing) = workspace.capture(&script, MAX_LISTING).await?;
        Ok(match run.passed() {
            true => Ok(parse_strays(&listing, &prefixes)),
            false => Err(run),
        })
    }
}

/// Reads, for each prefix in turn, `=` and then tagged paths. A guest could repeat a long prefix
/// without end, so what is kept is bounded as the listing is.
fn parse_strays(listing: &[u8], prefixes: &[Vec<u8>]) -> Vec<Stray> {
    let (mut prefixes, mut prefix) = (prefixes.iter(), None);
    let (mut strays, mut bytes) = (Vec::new(), 0);
    for field in healhost_git::command::fields(listing) {
        match (field, prefix) {
            _ if bytes > MAX_LISTING => break,
            (b"=", _) => prefix = prefixes.next(),
            ([tag, b' ', name @ ..], Some(prefix)) => {
                let (path, is_tracked) = ([prefix, name].concat(), *tag != b'?');
                bytes += (path.len() + size_of::<Stray>()) as u64;
                strays.push(Stray { path, is_tracked });
            }
            _ => {}
        }
    }
    strays
}

pub(super) fn switch(commit: &str) -> String {
    format!("git checkout --quiet --force --detach {commit}")
}

fn plumbing(script: &str) -> Command {
    Command::shell(Purpose::Checkout, script, PLUMBING_SECS)
}

/// Any bytes as one word of bash.
fn quoted(bytes: &[u8]) -> String {
    let escape = |byte: &u8| match byte.is_ascii_alphanumeric() || b"/._- ".contains(byte) {
        true => char::from(*byte).to_string(),
        false => format!("\\x{byte:02x}"),
    };
    format!("$'{}'", bytes.iter().map(escape).collect::<String>())
}
