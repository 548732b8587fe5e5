//! Brings a layer's checkout from the commit at which it was prepared to the heal's own, with no
//! network. Git rewrites only the files that differ, so only those get a new modification time.

use super::checkout::quoted;
use crate::heal::Input;
use crate::heal::job::{CHECKOUT, Checkout, Command, EXCHANGE, detach};
use healhost_base::{Context, Result};
use healhost_git::Git;
use healhost_git::mirror::Mirror;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Every VM is sent the pack, so beyond this size a new layer is cheaper.
const MAX_PACK: u64 = 32 << 20;

/// What a checkout has been given.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub commit: String,
    /// The branch that is checked out.
    branch: String,
    /// The object of each tag and branch, by its ref.
    refs: BTreeMap<String, String>,
}

impl Position {
    pub async fn of(input: &Input) -> Result<Self> {
        let Input {
            mirror, branches, ..
        } = input;
        let list = [
            "for-each-ref",
            "--format=%(refname) %(objectname)",
            "refs/tags",
        ];
        let listing = Git::at(&mirror.path).args(list).line().await?;
        let tags = listing.lines().filter_map(|line| line.split_once(' '));
        let tags = tags.map(|(name, id)| (name.to_owned(), id));
        let (own, base) = (&branches.own, &branches.base);
        let (commit, base_tip) = (&*mirror.commit, &*branches.base_tip);
        // If the two branches are one, the later entry for a ref holds.
        let heads = [
            (format!("refs/remotes/origin/{own}"), commit),
            (format!("refs/remotes/origin/{base}"), base_tip),
            (format!("refs/heads/{base}"), base_tip),
            (format!("refs/heads/{own}"), commit),
        ];
        Ok(Self {
            commit: mirror.commit.clone(),
            branch: own.clone(),
            refs: (tags.chain(heads).map(|(name, id)| (name, id.to_owned()))).collect(),
        })
    }

    /// Gives a new checkout its branches, and an `origin` that it can fetch from with no network.
    pub fn name_branches(&self, mirror_url: &str) -> Command {
        let heads = self
            .refs
            .iter()
            .filter(|(name, _)| !name.starts_with("refs/tags/"));
        let refspecs = heads.map(|(name, id)| quoted(format!("+{id}:{name}").as_bytes()));
        Command::plumbing(&format!(
            "git -c fetch.unpackLimit=1 fetch --quiet --update-shallow --no-tags {mirror_url} {}
git remote add origin {CHECKOUT}/.git
{}",
            Vec::from_iter(refspecs).join(" "),
            self.attach(),
        ))
    }

    fn attach(&self) -> String {
        format!(
            "git symbolic-ref HEAD refs/heads/{}",
            quoted(self.branch.as_bytes())
        )
    }

    fn objects(&self) -> impl Iterator<Item = &String> {
        self.refs.values().chain([&self.commit])
    }

    /// Absent if the pack would be too large, or the mirror no longer has this position.
    pub async fn catch_up(&self, mirror: &Mirror, to: &Self) -> Result<Option<Checkout>> {
        let wanted = to.objects().map(|id| format!("{id}\n"));
        let present = self.objects().map(|id| format!("^{id}\n"));
        let range: String = wanted.chain(present).collect();
        let mut pack =
            Git::at(&mirror.path).args(["pack-objects", "-q", "--revs", "--thin", "--stdout"]);
        pack.command.stderr(std::process::Stdio::null());
        let mut running = pack.spawn()?;
        let child = &mut running.0;
        let mut pack = Vec::new();
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (mut stdin, stdout) = pipes
            .ok_or("it has no pipes")
            .context("run git pack-objects")?;
        // Git reads all of the range before it writes. If it stops early, its status says so.
        let _ = stdin.write_all(range.as_bytes()).await;
        drop(stdin);
        let read = stdout.take(MAX_PACK).read_to_end(&mut pack).await;
        if read.context("read from git")? as u64 == MAX_PACK
            || !child.wait().await.context("wait for git")?.success()
        {
            return Ok(None);
        }

        let gone = self.refs.keys().filter(|name| !to.refs.contains_key(*name));
        let deletions: String = gone.map(|name| format!("delete {name}\n")).collect();
        let new = (to.refs.iter()).filter(|(name, id)| self.refs.get(*name) != Some(id));
        let updates: String = new
            .map(|(name, id)| format!("update {name} {id}\n"))
            .collect();
        // Two transactions, since a new ref may need the name of an old one as its directory.
        let refs = format!("start\n{deletions}commit\nstart\n{updates}commit\n");
        let script = format!(
            "git index-pack --stdin --fix-thin <{EXCHANGE}/pack >/dev/null
{}
git update-ref --stdin <{EXCHANGE}/refs >/dev/null
{}
git rev-parse HEAD",
            detach(&to.commit),
            to.attach(),
        );
        Ok(Some(Checkout {
            commit: to.commit.clone(),
            files: vec![
                (format!("{EXCHANGE}/pack"), pack),
                (format!("{EXCHANGE}/refs"), refs.into_bytes()),
            ],
            command: Command::plumbing(&script),
            setup: Vec::new(),
        }))
    }
}
