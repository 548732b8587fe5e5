//! Reads the commands that people leave on pull requests, and carries out those that count.

use super::Watcher;
use super::own_comment::own_comment;
use healhost_base::text::one_line;
use healhost_base::{Error, Result};
use healhost_config::Repo;
use healhost_config::console::stable_id;
use healhost_domain::watch::{Command, MAX_HINT_CHARS, Offer, Person, Quorum, RepoState, Thread};
use healhost_forge::{Access, Account, Comment, CommentKind};
use healhost_pipeline::heal::read_patch;

/// Each can cost a request, so a flood of commands is read over several polls.
const MAX_COMMANDS_PER_POLL: usize = 20;
const MAX_NOTE_CHARS: usize = 500;

/// Why a command does not count, or that its turn must come again.
enum Obstacle {
    Refused(String),
    Fault(Error),
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        match error {
            // Its words are for the operator, and anyone can read a reply.
            Error::InvalidInput(why) => {
                tracing::warn!("a command was refused: {}", one_line(&why, 1000));
                Self::Refused("healhost could not check it; its operator can see why".to_owned())
            }
            fault => Self::Fault(fault),
        }
    }
}

impl Watcher<'_> {
    /// Carries out new commands, and returns whether some are left for later.
    pub(super) async fn read_commands(
        &self,
        repo: &Repo,
        number: u64,
        thread: &Thread,
    ) -> Result<bool> {
        let began_at = jiff::Timestamp::now().as_second();
        let comments = self.forge(repo).comments(&repo.name, number).await?;
        let mut due = (comments.iter()).filter_map(|it| Some((it, command_in(it, thread)?)));
        for (comment, command) in due.by_ref().take(MAX_COMMANDS_PER_POLL) {
            self.carry_out(repo, number, comment, command).await?;
        }
        if due.next().is_some() {
            return Ok(true);
        }
        let (ordinary, reviews): (Vec<_>, Vec<_>) = comments
            .iter()
            .partition(|it| it.kind == CommentKind::Comment);
        let last = ordinary.iter().map(|it| it.id).max().unwrap_or_default();
        self.amend_thread(repo, number, |thread| {
            thread.comment = thread.comment.or(own_comment(&comments));
            thread.note_comment(last);
            thread.reviews.extend(reviews.iter().map(|it| it.id));
            thread.read_at = began_at;
        })?;
        Ok(false)
    }

    /// Whose approval `offer` needs.
    pub async fn quorum(&self, repo: &Repo, offer: &Offer) -> Result<Quorum> {
        if repo.approvers < 2 {
            return Ok(Quorum::One);
        }
        let (repo_state, _) = self.repo_state(repo)?;
        let first = offer.follows.as_ref().unwrap_or(&offer.id);
        let gone = || Error::InvalidInput("its incident is gone".to_owned());
        let incident = repo_state.incident_of(first).ok_or_else(gone)?;
        let forge = self.forge(repo);
        let mut authors = forge
            .commit_authors(&repo.name, incident.failed_on())
            .await?;
        if let Some((number, _)) = incident.head.pull {
            // A commit's address may be tied to no account, but a pull request always has one.
            authors.extend(forge.pull(&repo.name, number).await?.author);
        }
        let web = self.config.forges[&repo.forge].web();
        Ok(Quorum::Two {
            forge: stable_id(web, ""),
            authors: authors.iter().map(|it| stable_id(web, it.id)).collect(),
        })
    }

    /// The command and the note that it has been read are one transaction, so none counts twice.
    async fn carry_out(
        &self,
        repo: &Repo,
        number: u64,
        comment: &Comment,
        command: Command,
    ) -> Result<()> {
        let cleared = match self.clear(repo, number, comment, &command).await {
            Ok(cleared) => Ok(cleared),
            Err(Obstacle::Refused(why)) => Err(why),
            Err(Obstacle::Fault(fault)) => return Err(fault),
        };
        self.amend(repo, |repo_state, _| {
            let Some(thread) = repo_state.poll.threads.get_mut(&number) else {
                return Ok(());
            };
            match comment.kind {
                CommentKind::Comment => thread.note_comment(comment.id),
                CommentKind::ChangesRequested => drop(thread.reviews.insert(comment.id)),
            }
            let answer = cleared.and_then(|(who, quorum)| {
                self.apply(repo_state, number, (&who, &quorum), &command)
            });
            let answer = answer.map_or_else(|why| format!("not done: {why}"), str::to_owned);
            let thread = repo_state.poll.threads.entry(number).or_default();
            thread.reply(&comment.author.login, answer);
            Ok(())
        })
    }

    /// Asks the forge all that the command depends on.
    async fn clear(
        &self,
        repo: &Repo,
        number: u64,
        comment: &Comment,
        command: &Command,
    ) -> std::result::Result<(Person, Quorum), Obstacle> {
        let refuse = |why: &str| Err(Obstacle::Refused(why.to_owned()));
        let (author, who) = (&comment.author, self.person(repo, &comment.author));
        if author.is_bot || comment.is_own {
            return refuse("bots and healhost's own account cannot give commands");
        } else if comment.is_edited {
            // Anyone who may write can edit another's comment.
            return refuse("an edited comment does not count; write a new one");
        }
        let access = self.forge(repo).permission(&repo.name, author).await;
        let is_auditor = (who.id.iter()).any(|id| self.config.console.auditors.contains(id));
        if access.map_err(Error::from)? != Some(Access::Write) || is_auditor {
            return refuse("only someone who may write to this repository can give commands");
        }
        let Command::Approve { sha256, .. } = command else {
            return Ok((who, Quorum::One));
        };
        let Some(sha256) = sha256 else {
            return refuse("an approval must quote the patch's digest");
        };
        let (repo_state, _) = self.repo_state(repo)?;
        let offer = (repo_state.offer_meant(number, Some(sha256))).map_err(Obstacle::Refused)?;
        read_patch(self.state.ledger.root(), &offer.patch, &offer.patch_sha256)?;
        Ok((who, self.quorum(repo, offer).await?))
    }

    /// Returns the answer. A refusal changes nothing.
    fn apply(
        &self,
        repo_state: &mut RepoState,
        number: u64,
        (who, quorum): (&Person, &Quorum),
        command: &Command,
    ) -> std::result::Result<&'static str, String> {
        let meant = |sha256: &Option<String>| {
            (repo_state.offer_meant(number, sha256.as_deref())).map(|offer| offer.id.clone())
        };
        let short = |note: &Option<String>| note.as_ref().map(|it| one_line(it, MAX_NOTE_CHARS));
        match command {
            Command::Approve { sha256, note } => {
                let id = meant(sha256)?;
                repo_state.approve(&id, who, short(note).as_deref(), quorum)?;
                Ok("your approval is recorded")
            }
            Command::Decline { sha256, note } => {
                let id = meant(sha256)?;
                repo_state.decline(&id, who, short(note).as_deref())?;
                Ok("the patch is declined")
            }
            Command::Retry { sha256, hint } => {
                let incident = repo_state.incident_meant(number, sha256.as_deref())?;
                let (rules, per_day) = (&self.config.admission, self.config.signals.heals_per_day);
                repo_state.retry(&incident, who, hint.as_deref(), rules, per_day)?;
                Ok("healhost will try again")
            }
        }
    }

    fn person(&self, repo: &Repo, account: &Account) -> Person {
        let web = self.config.forges[&repo.forge].web();
        Person {
            name: account.login.clone(),
            id: Some(stable_id(web, account.id)),
        }
    }

    pub(super) fn amend_thread(
        &self,
        repo: &Repo,
        number: u64,
        change: impl FnOnce(&mut Thread),
    ) -> Result<()> {
        self.amend(repo, |repo_state, _| {
            repo_state.poll.threads.get_mut(&number).map(change);
            Ok(())
        })
    }
}

/// The command in a comment that has not been dealt with. What was said before a thread's first
/// reading was no answer to healhost, or has been carried out before.
fn command_in(comment: &Comment, thread: &Thread) -> Option<Command> {
    let last = thread.last_comment?;
    match comment.kind {
        CommentKind::Comment => Command::parse(&comment.body).filter(|_| comment.id > last),
        CommentKind::ChangesRequested => {
            let is_new = thread.head.follows.is_some() && !thread.reviews.contains(&comment.id);
            is_new.then(|| Command::Retry {
                sha256: None,
                hint: Some(comment.body.chars().take(MAX_HINT_CHARS).collect()),
            })
        }
    }
}
