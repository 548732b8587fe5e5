//! Secrets in what the operator configures. A command is stored and published as it is, so one with
//! a secret is refused.
//!
//! A log can lose a harmless value at no cost, but a refusal stops a check. So references and
//! throwaway values pass here, although `scrub` hides them.

use super::{Clue, compile, find, values};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use std::net::IpAddr;
use std::sync::LazyLock;

/// What kind of secret `text` holds, if any. `known` are the host's own.
pub fn secret_in(text: &str, known: &[String]) -> Option<&'static str> {
    // A user's name or `ollama` can be among them, and is no reason to refuse.
    let is_there = |secret: &&String| secret.len() >= 8 && text.contains(secret.as_str());
    if (known.iter().filter(is_there)).any(|secret| values::is_strong(secret)) {
        return Some("one of this host's own secrets");
    }
    // The shell joins these lines.
    let text = text.replace("\\\n", " ");
    let goes_elsewhere = names_remote_database(&text);
    find(&text).into_iter().find_map(|(clue, range)| {
        let after = &text[range.end..];
        let value = &text[range];
        let (is_secret, kind) = match clue {
            Clue::Token => (is_real_token(value), "a token"),
            Clue::PrivateKey => (has_key_data(value), "a private key"),
            Clue::Url => (is_real_login(value, after), "a password or token in a URL"),
            Clue::Header => (is_real_header(value), "credentials in a header"),
            Clue::Name => (is_real_setting(value, goes_elsewhere), "a password or key"),
        };
        is_secret.then_some(kind)
    })
}

/// A variable as text for [`secret_in`].
pub fn assignment(name: &str, value: &str) -> String {
    // A quote or a line's end would hide the rest of the value from its name.
    format!("{name}='{}'\n{value}", value.replace(['\'', '\n'], " "))
}

/// The password that a command gives to a new database in the guest, where alone it is good.
pub fn initdb_password(command: &str) -> Option<&str> {
    static PWFILE: LazyLock<Regex> =
        LazyLock::new(|| compile(r"\binitdb\ .*--pwfile=<\((?:printf\ \S+|echo)\ '?([^\s')]+)"));
    Some(PWFILE.captures(command)?.get(1)?.as_str())
}

/// `text` with a placeholder wherever it uses the password of a database in the guest.
pub fn without_password(text: &str, password: Option<&str>) -> String {
    match password.filter(|password| is_real(password) && secret_in(password, &[]).is_none()) {
        Some(password) => ["=", ":", "='", "=\""]
            .iter()
            .fold(text.to_owned(), |text, before| {
                text.replace(&format!("{before}{password}"), &format!("{before}test"))
            }),
        None => text.to_owned(),
    }
}

fn is_real(value: &str) -> bool {
    !values::is_reference(value) && !is_throwaway(value)
}

fn is_throwaway(value: &str) -> bool {
    !values::is_strong(value) || values::is_placeholder(value) || values::is_description(value)
}

/// `value` is no reference. Even a weak password is a secret if it opens another machine.
fn is_real_setting(value: &str, goes_elsewhere: bool) -> bool {
    match value.split_once([':', '/']) {
        // A stock user and a password, as in `admin:admin`.
        Some((user, password)) if values::is_stock(user) => is_real(password),
        _ => !is_throwaway(value) || goes_elsewhere && !values::is_placeholder(value),
    }
}

/// Whether a database's client is pointed at another machine.
fn names_remote_database(command: &str) -> bool {
    static HOST: LazyLock<Regex> = LazyLock::new(|| {
        compile(
            r#"\b(?: (?: psql | pg_[a-z]+ | mysql[a-z]* | mariadb | mongo[a-z]* | redis-cli | sqlcmd )
                     \b [^\n|;&]*? (?: \s-[hS]\ * | \bhost[=\ ] )
                   | (?:PG|MYSQL_)HOST= ) ["']? ([\w.-]+)"#,
        )
    });
    (HOST.captures_iter(command)).any(|groups| is_remote(&groups[1]))
}

fn is_loopback(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => {
            matches!(host, "localhost" | "localhost.localdomain") || host.ends_with(".localhost")
        }
    }
}

/// A name with no dot, such as `db`, is taken for one of the check's own services.
fn is_remote(host: &str) -> bool {
    host.contains('.') && !is_loopback(host)
}

fn is_real_token(token: &str) -> bool {
    // What follows the last prefix, as in `sk_test_…`, whose `test` is no placeholder's.
    let body = token.split(['-', '_']).max_by_key(|part| part.len());
    let is_made_up = body.is_some_and(|body| body.len() >= 8 && values::is_placeholder(body));
    let is_words = token.split(['-', '_']).all(|part| part.len() < 16) && !values::is_random(token);
    !is_made_up && !is_words
}

fn has_key_data(block: &str) -> bool {
    block.split_whitespace().any(values::is_random)
}

/// `after` starts at the `@`. Even a weak password is a secret if it opens another machine.
fn is_real_login(login: &str, after: &str) -> bool {
    static HOST: LazyLock<Regex> =
        LazyLock::new(|| compile(r"^@(?:tcp\()? ( \[[0-9a-f:]+\] | [\w.-]+ )"));
    let host = HOST.captures(after).and_then(|groups| groups.get(1));
    let host = host.map_or("", |host| host.as_str());
    let (user, password) = login.split_once(':').unwrap_or(("", login));
    let is_word = !password.is_empty() && password != user && !values::is_reference(password);
    is_real(password) && (!is_loopback(host) || values::is_random(password))
        || values::is_random(user) && user.len() >= 20 && is_real(user)
        || is_word && is_remote(host) && !values::is_placeholder(password)
}

fn is_real_header(value: &str) -> bool {
    match value.split_whitespace().collect::<Vec<_>>()[..] {
        [] => false,
        [scheme, login, ..] if scheme.eq_ignore_ascii_case("basic") => {
            let decoded = STANDARD.decode(login).ok();
            match decoded.and_then(|bytes| String::from_utf8(bytes).ok()) {
                Some(login) => is_real_login(&login, ""),
                None => is_real(login),
            }
        }
        [scheme, credential, ..] if values::is_name(scheme) => is_real(credential),
        [credential, ..] => is_real(credential),
    }
}
