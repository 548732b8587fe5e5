//! A repository on a test forge, and clients for it.

use healhost_forge::{Account, Branch, Ci, Drafted, Forge, ForgeConfig, ForgeError, NewPull, Pull};
use healhost_test_forges as servers;
use healhost_test_forges::{Origin, Request, User, WORKFLOW_PATH, workflow};
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

pub struct Rig {
    pub server: servers::Forge,
    pub repo: String,
    pub config: ForgeConfig,
    pub forge: Box<dyn Forge>,
    pub tree: TempDir,
    home: TempDir,
}

impl Rig {
    pub fn github() -> Self {
        Self::on(servers::Forge::github_with_token())
    }

    pub fn app() -> Self {
        Self::on(servers::Forge::github_with_app())
    }

    pub fn gitea() -> Self {
        Self::on(servers::Forge::gitea())
    }

    pub fn gitlab() -> Self {
        Self::on(servers::Forge::gitlab())
    }

    pub fn each() -> impl Iterator<Item = Self> {
        [Self::app, Self::gitea, Self::gitlab]
            .into_iter()
            .map(|start| start())
    }

    /// Also GitHub with a token, where it matters whom the key acts as.
    pub fn each_key() -> impl Iterator<Item = Self> {
        Self::each().chain(std::iter::once_with(Self::github))
    }

    pub fn on(server: servers::Forge) -> Self {
        let (tree, home) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let mut tables: BTreeMap<String, ForgeConfig> =
            toml::from_str(&server.config(home.path())).unwrap();
        let config = tables.remove("forge").unwrap();
        let forge = healhost_forge::open(&config, Some(&home.path().join("cache")), true).unwrap();
        let mut rig = Self {
            server,
            repo: String::new(),
            config,
            forge,
            tree,
            home,
        };
        let path = rig.tree.path().join(WORKFLOW_PATH);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, workflow(&["lint", "test"])).unwrap();
        rig.git("init --initial-branch=main");
        rig.commit("first");
        rig.repo = rig.server.create_repo(rig.tree.path());
        rig
    }

    pub fn cache(&self) -> PathBuf {
        self.home.path().join("cache")
    }

    pub fn cached(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.cache()).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// A client as the next process would have it.
    pub fn next(&self) -> Box<dyn Forge> {
        healhost_forge::open(&self.config, Some(&self.cache()), true).unwrap()
    }

    fn git(&self, arguments: &str) -> String {
        let mut git = Command::new("git");
        git.current_dir(&self.tree)
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ]);
        let output = git.args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn commit(&self, text: &str) -> String {
        std::fs::write(self.tree.path().join("file"), text).unwrap();
        self.git("add .");
        self.git("commit --message=change");
        self.git("rev-parse HEAD")
    }

    /// Pushes a new commit to a branch, and returns its id.
    pub fn advance(&self, repo: &str, branch: &str) -> String {
        let commit = self.commit(&format!("{repo} {branch} {}", self.git("rev-parse HEAD")));
        self.server
            .push(repo, self.tree.path(), &format!("HEAD:refs/heads/{branch}"));
        commit
    }

    /// Pushes a commit of `file` with this text, and returns its id.
    pub fn push_text(&self, branch: &str, text: &str) -> String {
        let commit = self.commit(text);
        let refspec = format!("HEAD:refs/heads/{branch}");
        self.server.push(&self.repo, self.tree.path(), &refspec);
        commit
    }

    /// Pushes a commit by these addresses to `main`, and returns its id.
    pub fn push_as(&self, author: &str, committer: &str) -> String {
        let people = format!("-c author.email={author} -c committer.email={committer}");
        self.git(&format!("{people} commit --allow-empty --message=change"));
        self.server.push(&self.repo, self.tree.path(), "HEAD:main");
        self.git("rev-parse HEAD")
    }

    /// The number of a new pull request by the maintainer.
    pub fn topic(&self) -> u64 {
        self.advance(&self.repo, "topic");
        self.server.open_pull(&self.repo, "topic", "main", false)
    }

    pub fn member(&self, stem: &str, access: &str) -> User {
        let user = self.server.add_user(stem);
        self.server.grant(&self.repo, &user, Some(access));
        user
    }

    pub fn main(&self) -> String {
        self.server.head(&self.repo, "main").unwrap()
    }

    /// A pull request that can be opened, from a new branch of `head_repo`.
    pub fn proposal(&self, head_repo: &str, branch: &str) -> NewPull {
        self.advance(head_repo, branch);
        NewPull {
            head_repo: head_repo.into(),
            head_branch: branch.into(),
            base_branch: "main".into(),
            title: "Mend it".into(),
            body: "Evidence".into(),
        }
    }

    pub async fn open(&self, new: &NewPull) -> Pull {
        match self.forge.create_draft(&self.repo, new).await.unwrap() {
            Drafted::Opened(pull) => pull,
            other => panic!("{other:?}"),
        }
    }

    pub async fn ci(&self, commit: &str, branch: &str) -> Ci {
        self.forge
            .ci(&self.repo, commit, Branch::new(&self.repo, branch))
            .await
            .unwrap()
    }

    /// The requests to the API since this was last asked.
    pub fn requests(&self) -> Vec<Request> {
        let all = self.server.server().take_journal().into_iter();
        all.filter(|request| request.origin == Origin::Api)
            .collect()
    }

    pub fn count(&self, method: &str, ending: &str) -> usize {
        let is_meant =
            |request: &&Request| request.method == method && request.path.ends_with(ending);
        self.server
            .server()
            .journal()
            .iter()
            .filter(is_meant)
            .count()
    }
}

pub fn account(user: &User) -> Account {
    Account {
        id: user.id,
        login: user.login.clone(),
        is_bot: false,
    }
}

/// Whether the log is there, and what came of it.
pub async fn log(forge: &dyn Forge, repo: &str, job: u64) -> (Result<bool, ForgeError>, String) {
    let mut text = Vec::new();
    let outcome = forge
        .log(repo, job, &mut |chunk| text.extend_from_slice(chunk))
        .await;
    (outcome, String::from_utf8(text).unwrap())
}

pub fn refusal<T: Debug>(outcome: Result<T, ForgeError>) -> String {
    match outcome {
        Err(ForgeError::Refused(why)) => why,
        other => panic!("not refused: {other:?}"),
    }
}

pub fn outage<T: Debug>(outcome: Result<T, ForgeError>) -> String {
    match outcome {
        Err(ForgeError::Unavailable(why)) => why,
        other => panic!("not unavailable: {other:?}"),
    }
}

/// The seconds that a rate limit still holds.
pub fn wait<T: Debug>(outcome: Result<T, ForgeError>) -> i64 {
    match outcome {
        Err(ForgeError::RateLimited { until }) => until - jiff::Timestamp::now().as_second(),
        other => panic!("not limited: {other:?}"),
    }
}
