//! The commands and files that make a guest's checkout, and the environment that they run in.

use crate::heal::job::{CHECKOUT, Checkout, Command, EXCHANGE, Environment, detach, switch};
use crate::heal::{Input, Request};
use healhost_base::Result;
use healhost_config::detector;
use healhost_git::candidate::Candidate;
use healhost_git::command::{IDENTITY, object_format};
use healhost_git::mirror;
use healhost_protocol::User;
use healhost_protocol::layout::{HOME, WORK};
use healhost_sandbox::Manifest;

/// A submodule's index as it was prepared, so it does not matter what is staged or committed there.
pub const SAVED_INDEX: &str = ".git/healhost-index";

impl Input {
    pub fn environment(&self, request: &Request, image: &Manifest) -> Environment {
        let mut variables = image.env.clone();
        let fixed = [
            ("HOME", HOME),
            ("USER", "heal"),
            ("LOGNAME", "heal"),
            ("CI", "true"),
        ];
        variables.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
        variables.extend(request.check.env.clone());
        if self.ci_job.is_some() {
            let path = variables.entry("PATH".to_owned()).or_default();
            *path = format!("{}:{path}", healhost_jobs::ci::TOOLS);
        }
        detector::equip(
            &mut variables,
            &self.scripts,
            &self.real_checkout(),
            EXCHANGE,
        );
        Environment {
            variables,
            output_bytes: u64::from(request.limits.output_mib) << 20,
            processes: request.limits.processes,
            user: match &self.ci_job {
                Some(job) if job.has_containers => User::WorkerWithNamespaces,
                _ => User::Worker,
            },
        }
    }

    /// [`CHECKOUT`], with its link followed.
    pub fn real_checkout(&self) -> String {
        match &self.ci_job {
            Some(job) => healhost_jobs::ci::checkout_of(&job.repository),
            None => CHECKOUT.to_owned(),
        }
    }

    /// Checks out the repository, then each submodule after its parent.
    pub fn checkouts(&self, fixer_command: &[String]) -> Vec<Command> {
        let real = self.real_checkout();
        let start = format!(
            "mkdir -p {EXCHANGE}/lfs {real}\n[[ -e {CHECKOUT} ]] || ln -s {real} {CHECKOUT}\ncd {real}"
        );
        let own = fill(&self.incident.base, &mirror::url(0), fixer_command);
        let mut commands = vec![Command {
            cwd: WORK.to_owned(),
            ..Command::plumbing(&format!("{start}\n{own}"))
        }];
        for (submodule, url) in self.attachments.mirrored() {
            let (parent, path) = submodule.path.split_at(submodule.parent_length);
            let name = submodule.mirrored().map_or(&[][..], |inner| &inner.name);
            let [parent, path, name] = [parent, path, name].map(quoted);
            // With its URL set, `git submodule update` finds nothing left to do.
            commands.push(Command::plumbing(&format!(
                "cd ./{parent}\ngit config submodule.{name}.url {url}\ncd ./{path}\n{}
cp -p .git/index {SAVED_INDEX}",
                fill(&submodule.commit, &url, fixer_command)
            )));
        }
        commands
    }

    /// Undoes what setup did to tracked files, since what is measured must be the commit.
    pub fn resets(&self, commit: &str) -> Vec<Command> {
        let inner = self.attachments.mirrored().map(|(submodule, _)| {
            let path = quoted(&submodule.path);
            let detach = detach(&submodule.commit);
            format!("cd ./{path}\n{detach}\ncp -p .git/index {SAVED_INDEX}")
        });
        let scripts = [switch(commit)].into_iter().chain(inner);
        scripts.map(|script| Command::plumbing(&script)).collect()
    }

    /// Hands the candidate over, and confirms that it is in place.
    pub async fn checkout_of(&self, candidate: &Candidate) -> Result<Checkout> {
        let place = |(name, content)| (format!("{CHECKOUT}/.git/objects/pack/{name}"), content);
        let mut files = Vec::from(candidate.pack.clone().map(place));
        files.extend(self.attachments.lfs_files(&candidate.lfs).await?);
        Ok(Checkout {
            files,
            ..Checkout::of(&candidate.commit)
        })
    }
}

impl Checkout {
    /// For a commit that the guest has.
    pub fn of(commit: &str) -> Self {
        // It names the commit that it has moved to, whose id stands for the whole tree.
        let length = commit.len();
        let reset =
            format!("git --no-replace-objects -c core.abbrev={length} reset --hard {commit}");
        Self {
            commit: commit.to_owned(),
            files: Vec::new(),
            command: Command::plain(&reset),
            setup: Vec::new(),
        }
    }
}

/// Makes the current directory a checkout of `commit`, with its history and the tags.
fn fill(commit: &str, url: &str, fixer_command: &[String]) -> String {
    let format = object_format(commit);
    let (name, email) = IDENTITY;
    let fixer = fixer_command.join(" ");
    // A file's inode and device change when its disk becomes a layer. Without `checkStat`,
    // git would then read every file again in every clone.
    format!(
            "git init --quiet --object-format={format} --initial-branch=main
printf '[core]\\ncheckStat = minimal\\n[gc]\\nauto = 0\\n[maintenance]\\nauto = false\\n' >>.git/config
printf '[user]\\nname = {name}\\nemail = {email}\\n' >>.git/config
printf '[filter \"lfs\"]\\nrequired = true\\nprocess = {fixer} lfs {EXCHANGE}/lfs {url}\\n' >>.git/config
git -c fetch.unpackLimit=1 fetch --quiet --update-shallow --tags {url} {commit}
{}",
            detach(commit)
        )
}

/// Any bytes as one word of bash.
pub(super) fn quoted(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'/' | b'.' | b'_' | b'-' | b' ' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    };
    format!("$'{}'", bytes.iter().map(escape).collect::<String>())
}
