//! Reads the commands that people leave on pull requests, and carries out those that count.

use super::Watcher;
use healhost_base::text::one_line;
use healhost_base::{Error, Result};
use healhost_config::Repo;
use healhost_config::console::stable_id;
use healhost_domain::pull_request::COMMENT_MARKER;
use healhost_domain::watch::{Command, MAX_HINT_CHARS, Offer, Person, Quorum, RepoState, Thread};
use healhost_forge::{Access, Account, Comment, CommentKind, ForgeError};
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
    pub(super) async fn read_commands(
        &self,
        repo: &Repo,
        number: u64,
        thread: &Thread,
    ) -> Result<()> {
        let began_at = jiff::Timestamp::now().as_second();
        let comments = match self.forge(repo).comments(&repo.name, number).await {
            Err(refusal @ ForgeError::Refused(_)) => {
                self.amend_thread(repo, number, |thread| thread.read_at = began_at)?;
                return Err(refusal.into());
            }
            comments => comments?,
        };
        let mut due = (comments.iter()).filter_map(|it| Some((it, command_in(it, thread)?)));
        for (comment, command) in due.by_ref().take(MAX_COMMANDS_PER_POLL) {
            self.carry_out(repo, number, comment, command).await?;
        }
        if due.next().is_some() {
            return Ok(());
        }
        let ordinary = comments.iter().filter(|it| it.kind == CommentKind::Comment);
        let last = ordinary.map(|it| it.id).max().unwrap_or_default();
        self.amend_thread(repo, number, |thread| {
            thread.comment = thread.comment.or(own_comment(&comments));
            thread.note_comment(last);
            thread.read_at = began_at;
        })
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
        let mut quorum = Quorum::One;
        if let Command::Approve { sha256, .. } = command
            && let Ok(offer) = (self.repo_state(repo)?.0).offer_meant(number, sha256.as_deref())
        {
            read_patch(self.state.ledger.root(), &offer.patch, &offer.patch_sha256)?;
            quorum = self.quorum(repo, offer).await?;
        } else if matches!(
            command,
            Command::Approve {
                sha256: Some(_),
                ..
            }
        ) {
            return refuse("no patch for this pull request has that SHA-256, in full");
        }
        Ok((who, quorum))
    }

    /// Returns the answer. A refusal changes nothing.
    fn apply(
        &self,
        repo_state: &mut RepoState,
        number: u64,
        (who, quorum): (&Person, &Quorum),
        command: &Command,
    ) -> std::result::Result<&'static str, String> {
        let undecided = |sha256: Option<&str>| {
            let id = repo_state.offer_meant(number, sha256)?.id.clone();
            repo_state.require_undecided(&id).and(Ok(id))
        };
        let short = |note: &Option<String>| note.as_ref().map(|it| one_line(it, MAX_NOTE_CHARS));
        match command {
            Command::Approve { sha256: None, .. } => {
                Err("an approval must quote the patch's SHA-256".to_owned())
            }
            Command::Approve { sha256, note } => {
                let id = undecided(sha256.as_deref())?;
                repo_state.approve(&id, who, short(note).as_deref(), quorum)?;
                Ok("your approval is recorded")
            }
            Command::Decline { sha256, note } => {
                let id = undecided(sha256.as_deref())?;
                repo_state.decline(&id, who, short(note).as_deref())?;
                Ok("the patch is declined")
            }
            Command::Retry { hint } => {
                repo_state.retry_on(number, who, hint.as_deref(), &self.config.admission)?;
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

/// The id of the comment that healhost keeps up to date.
pub(super) fn own_comment(comments: &[Comment]) -> Option<u64> {
    let is_it = |it: &&Comment| it.is_own && it.body.starts_with(COMMENT_MARKER);
    comments.iter().rfind(is_it).map(|it| it.id)
}

/// The command in a comment that has not been dealt with.
fn command_in(comment: &Comment, thread: &Thread) -> Option<Command> {
    let is_draft = thread.head.follows.is_some();
    if comment.kind == CommentKind::ChangesRequested {
        let hint = Some(comment.body.chars().take(MAX_HINT_CHARS).collect());
        let is_new = is_draft && !thread.reviews.contains(&comment.id);
        return is_new.then_some(Command::Retry { hint });
    }
    let command = Command::parse(&comment.body)?;
    let is_new = match thread.last_comment {
        Some(last) => comment.id > last,
        // What was said before healhost joined cannot be an answer to it. Its own draft is there
        // from the start, and can be retried at once.
        None => is_draft && matches!(command, Command::Retry { .. }),
    };
    is_new.then_some(command)
}
