//! Names and ids, checked before they go into a URL or come out of an answer.

use crate::error::{ForgeError, Result};
use healhost_base::text::one_line;
use healhost_git::command::is_object_id;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// GitLab nests groups 20 deep.
const MAX_NAME_PARTS: usize = 22;

/// Whether it is `owner/name`, where the owner may be a group within groups.
pub fn is_repo_name(text: &str) -> bool {
    (2..=MAX_NAME_PARTS).contains(&text.split('/').count())
        && text.split('/').all(is_segment)
        && !text.ends_with(".git")
}

pub fn is_login(text: &str) -> bool {
    is_segment(text.strip_suffix("[bot]").unwrap_or(text))
}

fn is_segment(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    (1..=255).contains(&text.len()) && text.bytes().all(is_plain) && !matches!(text, "." | "..")
}

/// The login, if it is a bot's. Only GitHub's Apps are marked as such, so this goes by the name.
pub fn bot(login: &str) -> Option<String> {
    let lower = login.to_ascii_lowercase();
    let mut words = lower.split(|character: char| !character.is_ascii_alphanumeric());
    let is_bot =
        words.any(|word| matches!(word, "bot" | "dependabot" | "renovate" | "renovatebot"));
    is_bot.then(|| one_line(login, 100))
}

/// Whether git takes it as a branch's name, and never as an option, a range or a refspec.
pub fn is_branch_name(text: &str) -> bool {
    let is_special = |character: char| character.is_control() || " ~^:?*[\\".contains(character);
    let is_part =
        |part: &str| !(part.is_empty() || part.starts_with('.') || part.ends_with(".lock"));
    text.len() <= 1024
        && text.split('/').all(is_part)
        && !text.contains(is_special)
        && !(text.contains("..") || text.contains("@{"))
        && !(text.starts_with('-') || text.ends_with('.') || matches!(text, "@" | "HEAD"))
}

pub fn repo(text: &str) -> Result<&str> {
    require(text, is_repo_name, "a repository's owner/name")
}

pub fn login(text: &str) -> Result<&str> {
    require(text, is_login, "a login")
}

pub fn branch(text: &str) -> Result<&str> {
    require(text, is_branch_name, "a branch's name")
}

pub fn commit(text: &str) -> Result<&str> {
    require(text, is_object_id, "a whole commit id")
}

fn require<'a>(text: &'a str, is_good: fn(&str) -> bool, what: &str) -> Result<&'a str> {
    let refusal = || ForgeError::Refused(format!("{:?} is not {what}", one_line(text, 100)));
    is_good(text).then_some(text).ok_or_else(refusal)
}

pub fn object_id(text: &str) -> Option<String> {
    is_object_id(text).then(|| text.to_ascii_lowercase())
}

/// Encodes it as one segment of a path, or one value of a query.
pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A web address that cannot break out of a Markdown link or an HTML attribute.
pub fn link(url: Option<String>) -> Option<String> {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"<>()[]\"'`\\|".contains(&byte);
    url.filter(|url| url.starts_with("https://") || url.starts_with("http://"))
        .filter(|url| url.len() <= 2048 && url.bytes().all(is_plain))
}

/// A URL's scheme and authority, and the rest of it from the first slash.
pub fn split_origin(url: &str) -> Option<(&str, &str)> {
    let start = url.find("://")? + "://".len();
    Some(url.split_at(start + url[start..].find('/')?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_branch_name_is_one_that_git_takes(name in r"(a|b|é|/|\.|-|\.lock|@|\{|#|[ ~^:?*\[\\]){0,5}") {
            let mut git = healhost_git::Git::nowhere().args(["check-ref-format", "--branch", &name]);
            let is_taken = git.command.output().unwrap().status.success();
            prop_assert_eq!(is_branch_name(&name), is_taken && name != "@");
        }

        #[test]
        fn an_encoded_name_is_one_segment_and_loses_nothing(name in ".*") {
            let encoded = encode(&name);
            prop_assert!(encoded.is_ascii() && !encoded.contains(['/', '?', '#', '&', '+', ' ']));
            prop_assert_eq!(percent_encoding::percent_decode_str(&encoded).decode_utf8().unwrap(), name);
        }
    }

    #[test]
    fn a_bot_is_known_by_a_whole_word_of_its_login() {
        for login in ["dependabot[bot]", "Renovate", "project_7_bot_1f", "ci-bot"] {
            assert_eq!(bot(login).as_deref(), Some(login));
        }
        assert_eq!([bot("abbot"), bot("botanist")], [None, None]);
    }

    #[test]
    fn a_repositorys_name_is_two_or_more_plain_segments() {
        assert!(is_repo_name("acme/.github") && is_repo_name("A-1/team/b_c.d"));
        for bad in [
            "a", "a/", "/b", "a//c", "a/..", "./b", "a/b?c", "a/b.git", "a/%2e", "a/é",
        ] {
            assert!(!is_repo_name(bad), "{bad}");
        }
    }
}
