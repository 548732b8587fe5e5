//! Accounts, and what they say on a pull request.

use crate::names;
use healhost_base::text::one_line;
use jiff::Timestamp;

/// The comments that are read of one pull request. They are its newest.
pub const MAX_COMMENTS: usize = 1000;
const MAX_REVIEW_CHARS: usize = 8000;
const MAX_PATH_CHARS: usize = 255;
/// Submitting a review touches each of its comments, which can take a moment.
const SUBMIT_SECS: i64 = 2;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Account {
    /// It stays when the login changes. Zero is Gitea's Actions user, which has no real one.
    pub id: u64,
    /// Letters, digits and `-._`, with `[bot]` after a GitHub App's.
    pub login: String,
    /// The forge marks it as one, or its login has a word like `bot`.
    pub is_bot: bool,
}

impl Account {
    /// `None` for a malformed login, and for the account that stands in for deleted ones.
    pub(crate) fn checked(id: u64, login: String, is_marked_bot: bool) -> Option<Self> {
        let is_real = names::is_login(&login) && !login.eq_ignore_ascii_case("ghost");
        let is_bot = is_marked_bot || names::bot(&login).is_some();
        is_real.then_some(Self { id, login, is_bot })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommentKind {
    Comment,
    /// A submitted review. Its body is its text, and then a `path:line: text` for each remark.
    ChangesRequested,
}

/// Its body is whatever somebody wrote.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Comment {
    pub kind: CommentKind,
    /// Unique within its kind. Those of [`CommentKind::Comment`] rise with time.
    pub id: u64,
    pub author: Account,
    pub body: String,
    /// GitHub and Gitea keep whole seconds, so they hide an edit in the second of the writing.
    /// GitHub also hides one to a review's own text.
    pub is_edited: bool,
    /// Written with healhost's key, or by the person whose token that is.
    pub is_own: bool,
}

impl Comment {
    /// Adds a remark to a review that was submitted at `submitted`.
    pub(crate) fn add_remark(&mut self, remark: &Remark<'_>, submitted: Timestamp) {
        self.is_edited |= remark.updated_at.as_second() > submitted.as_second() + SUBMIT_SECS;
        let path = remark.path.map(|path| one_line(path, MAX_PATH_CHARS));
        let place = match (path, remark.line) {
            (Some(path), Some(line)) => format!("{path}:{line}: "),
            (Some(path), None) => format!("{path}: "),
            (None, _) => String::new(),
        };
        let joint = if self.body.is_empty() { "" } else { "\n" };
        let parts = [&self.body, joint, &place, remark.text];
        let characters = parts.into_iter().flat_map(str::chars);
        self.body = characters.take(MAX_REVIEW_CHARS).collect();
    }
}

/// A part of a review: its own text, or a comment on the code.
pub struct Remark<'a> {
    pub path: Option<&'a str>,
    pub line: Option<u64>,
    pub text: &'a str,
    pub updated_at: Timestamp,
}

/// Where a person signs in with the forge, by OAuth's authorization code flow.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OAuthEndpoints {
    pub authorize: String,
    pub token: String,
    /// The least that lets [`crate::Forge::signed_in_account`] work.
    pub scopes: &'static [&'static str],
}
