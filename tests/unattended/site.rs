//! A host that watches one repository on a test forge.

use crate::harness::{CHECK, Ended, FIX, Host, Repo};
use healhost_test_forges::{Forge, Job, Pull, WORKFLOW_PATH, workflow};
use serde_json::Value;

pub const JOB: &str = "test";
pub const LOG: &str = "FAIL: add\n##[error]Process completed with exit code 1.";

pub struct Site {
    pub forge: Forge,
    pub host: Host,
    pub work: Repo,
    pub repo: String,
}

impl Site {
    /// The sample is on the forge, with no run yet. Its fixer mends it.
    pub fn new(forge: Forge) -> Self {
        let host = Host::new();
        let work = Repo::sample(&host.path("work"));
        let workflow = workflow(&[JOB]);
        work.run(&format!(
            "mkdir -p $(dirname {WORKFLOW_PATH}); cat >{WORKFLOW_PATH} <<'END'\n{workflow}\nEND
git add -A; git commit -qm 'Add CI'"
        ));
        let repo = forge.create_repo(&work.path);
        let site = Self {
            forge,
            host,
            work,
            repo,
        };
        site.configure(FIX, "", "");
        site
    }

    /// With a red default branch.
    pub fn red(forge: Forge) -> Self {
        let site = Self::new(forge);
        site.fail("main", LOG);
        site
    }

    pub fn github() -> Self {
        Self::red(Forge::github_with_token())
    }

    /// `keys` go into the repository's table, and `tables` after its check.
    pub fn configure(&self, fixer: &str, keys: &str, tables: &str) {
        self.host.configure(&format!(
            "{}\n[[fixer]]\nname = 'mend'\nrun = '''{fixer}'''\n{}\n{tables}",
            self.forge.config(&self.host.path("")),
            table(&self.repo, keys)
        ));
    }

    pub fn head(&self, branch: &str) -> String {
        self.forge.head(&self.repo, branch).unwrap()
    }

    /// CI fails on a branch's head.
    pub fn fail(&self, branch: &str, log: &str) {
        self.ci(branch, "push", &[Job::failed(JOB, log)]);
    }

    pub fn ci(&self, branch: &str, event: &str, jobs: &[Job]) {
        (self.forge).run(&self.repo, &self.head(branch), branch, event, jobs);
    }

    /// A person commits what `edit` does, on top of the forge's `from`, to `branch`.
    pub fn commit(&self, from: &str, branch: &str, edit: &str) {
        self.forge.fetch(&self.repo, &self.work.path, from);
        (self.work).run(&format!(
            "git checkout -q FETCH_HEAD; {edit}\ngit add -A; git commit -qm {branch}"
        ));
        (self.forge).push(
            &self.repo,
            &self.work.path,
            &format!("HEAD:refs/heads/{branch}"),
        );
    }

    #[track_caller]
    pub fn tick(&self) -> Ended {
        let ended = self.host.run(&["tick"]).expect_status(0);
        self.host.assert_clean();
        ended
    }

    /// Newest first.
    pub fn heals(&self) -> Vec<Value> {
        self.host.run(&["list"]).json.as_array().unwrap().clone()
    }

    pub fn outcomes(&self) -> Vec<String> {
        self.host.query("SELECT outcome FROM heals ORDER BY rowid")
    }

    pub fn offers(&self) -> Vec<Value> {
        self.host.run(&["offers"]).json.as_array().unwrap().clone()
    }

    pub fn state_of(&self, id: &str) -> String {
        let offers = self.offers();
        text(&offers.iter().find(|offer| offer["id"] == id).unwrap()["state"])
    }

    /// Ticks, and returns the id of the one patch that then awaits approval.
    #[track_caller]
    pub fn offer(&self) -> String {
        let (ticked, mut offers) = (self.tick(), self.offers());
        offers.retain(|offer| offer["state"] == "awaiting");
        assert_eq!(offers.len(), 1, "{}", ticked.stderr);
        text(&offers[0]["id"])
    }

    #[track_caller]
    pub fn approve(&self, id: &str, state: &str) -> Ended {
        let ended = self.host.run(&["approve", id]);
        assert_eq!(
            ended.json["state"], state,
            "{}{}",
            ended.stderr, ended.stdout
        );
        ended
    }

    /// Healhost's pull requests, in every state.
    pub fn pulls(&self) -> Vec<Pull> {
        let mut pulls = self.forge.pulls(&self.repo);
        pulls.retain(|pull| pull.head_branch.starts_with("healhost/"));
        pulls
    }

    #[track_caller]
    pub fn only_pull(&self) -> Pull {
        let [pull] = self.pulls().try_into().unwrap();
        assert!(pull.is_draft);
        pull
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        self.forge.git(&self.repo, arguments)
    }

    #[track_caller]
    pub fn assert_recorded(&self, words: &str) {
        let events = self
            .host
            .query("SELECT detail FROM events WHERE kind != 'state'");
        assert!(
            events.iter().any(|event| event.contains(words)),
            "{events:#?}"
        );
    }
}

pub const DIRECT: &str = "publish = 'direct'\nbranches_reach_no_secrets = true";

pub fn table(repo: &str, keys: &str) -> String {
    let fixers = if keys.contains("fixers") {
        ""
    } else {
        "fixers = ['mend']"
    };
    format!(
        "[[repo]]\nname = '{repo}'\n{fixers}\n{keys}\n\
         [[repo.check]]\nname = 'tests'\njobs = ['test*']\nrun = '{CHECK}'\n"
    )
}

pub fn unused_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}
