//! Brings a layer's checkout from the commit at which it was prepared to the heal's own, with no
//! network. Git rewrites only the files that differ, so only those get a new modification time.

use super::checkout::switch;
use super::workspace::{EXCHANGE, Workspace};
use healhost_base::{Context, Error, Result};
use healhost_git::Git;
use healhost_git::mirror::Mirror;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Every VM is sent the pack, so beyond this a new layer is the cheaper.
const MAX_PACK: u64 = 32 << 20;

/// What a checkout has been given.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub commit: String,
    /// Each tag's ref and object.
    tags: BTreeMap<String, String>,
}

pub struct CatchUp {
    commit: String,
    pack: Vec<u8>,
    /// Input for `git update-ref --stdin`.
    tags: String,
}

impl Position {
    pub async fn of(mirror: &Mirror) -> Result<Self> {
        let list = [
            "for-each-ref",
            "--format=%(refname) %(objectname)",
            "refs/tags",
        ];
        let listing = Git::at(&mirror.path).args(list).line().await?;
        let tags = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(Self {
            commit: mirror.commit.clone(),
            tags: tags.map(|(name, id)| (name.into(), id.into())).collect(),
        })
    }

    fn objects(&self) -> impl Iterator<Item = &String> {
        self.tags.values().chain([&self.commit])
    }
}

impl CatchUp {
    /// Absent if the way is too long, or the mirror no longer has where it starts.
    pub async fn between(mirror: &Mirror, from: &Position, to: &Position) -> Result<Option<Self>> {
        let wanted = to.objects().map(|id| format!("{id}\n"));
        let range: String = wanted
            .chain(from.objects().map(|id| format!("^{id}\n")))
            .collect();
        let mut pack =
            Git::at(&mirror.path).args(["pack-objects", "-q", "--revs", "--thin", "--stdout"]);
        pack.command.stderr(std::process::Stdio::null());
        let mut running = pack.spawn()?;
        let (child, mut pack) = (&mut running.0, Vec::new());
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

        let gone = from.tags.keys().filter(|name| !to.tags.contains_key(*name));
        let new = to
            .tags
            .iter()
            .filter(|(name, id)| from.tags.get(*name) != Some(id));
        // Two transactions, since a new tag may need the name of an old one as its directory.
        let tags = format!(
            "start\n{}commit\nstart\n{}commit\n",
            gone.map(|name| format!("delete {name}\n"))
                .collect::<String>(),
            new.map(|(name, id)| format!("update {name} {id}\n"))
                .collect::<String>(),
        );
        let commit = to.commit.clone();
        Ok(Some(Self { commit, pack, tags }))
    }

    pub async fn apply(&self, workspace: &mut Workspace<'_>) -> Result<()> {
        let vm = &mut workspace.vm;
        vm.put(&format!("{EXCHANGE}/pack"), &self.pack).await?;
        vm.put(&format!("{EXCHANGE}/tags"), self.tags.as_bytes())
            .await?;
        let script = format!(
            "git index-pack --stdin --fix-thin <{EXCHANGE}/pack >/dev/null
git update-ref --stdin <{EXCHANGE}/tags >/dev/null
{}
git rev-parse HEAD",
            switch(&self.commit)
        );
        let (run, head) = workspace.capture(&script, 64 << 10).await?;
        if run.passed() && healhost_git::command::text(&head) == self.commit {
            return Ok(());
        }
        let (commit, why) = (healhost_git::command::short(&self.commit), run.explain());
        Err(Error::Declined(format!(
            "cannot bring the cached layer to {commit}: {why}"
        )))
    }
}
