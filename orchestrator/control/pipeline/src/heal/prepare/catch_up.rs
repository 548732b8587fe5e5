//! Brings a layer's checkout from the commit at which it was prepared to the heal's own, with no
//! network. Git rewrites only the files that differ, so only those get a new modification time.

use crate::heal::job::{Checkout, Command, EXCHANGE, switch};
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
    /// Each tag's ref and object.
    tags: BTreeMap<String, String>,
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

        let gone = self.tags.keys().filter(|name| !to.tags.contains_key(*name));
        let deletions: String = gone.map(|name| format!("delete {name}\n")).collect();
        let new = (to.tags.iter()).filter(|(name, id)| self.tags.get(*name) != Some(id));
        let updates: String = new
            .map(|(tag, id)| format!("update {tag} {id}\n"))
            .collect();
        // Two transactions, since a new tag may need the name of an old one as its directory.
        let tags = format!("start\n{deletions}commit\nstart\n{updates}commit\n");
        let script = format!(
            "git index-pack --stdin --fix-thin <{EXCHANGE}/pack >/dev/null
git update-ref --stdin <{EXCHANGE}/tags >/dev/null
{}
git rev-parse HEAD",
            switch(&to.commit)
        );
        Ok(Some(Checkout {
            commit: to.commit.clone(),
            files: vec![
                (format!("{EXCHANGE}/pack"), pack),
                (format!("{EXCHANGE}/tags"), tags.into_bytes()),
            ],
            commands: vec![(Command::plumbing(&script), Some(to.commit.clone()))],
            setup: Vec::new(),
        }))
    }
}
