//! What a value looks like: generated, a placeholder, a reference or a piece of code.

use super::compile;
use regex::Regex;
use std::sync::LazyLock;

/// Defines a function that says whether a value matches a pattern.
macro_rules! shape {
    ($(#[$comment:meta])* $name:ident, $pattern:literal) => {
        $(#[$comment])*
        pub(super) fn $name(value: &str) -> bool {
            static PATTERN: LazyLock<Regex> = LazyLock::new(|| compile($pattern));
            PATTERN.is_match(value)
        }
    };
}

shape!(
    /// A variable in capitals or snake case, a command's output, a template's field or a mask.
    has_substitution,
    r"^(?: \\?\$ (?: [A-Z_][A-Z0-9_]* | [a-z][a-z0-9]*_[a-z0-9_]+ ) \b
         | \$[0-9@*]$ | ` | \{\{ | \{[\w:.]*\}?$ | %[s(] | %[\w]+%$ | <[\w(]
         | \*+$ | (?:env|file): )
    | \$[(\{] | \$[A-Z_]{3}[A-Z0-9_]*\b"
);
shape!(starts_with_variable, r"^\\?\$[A-Za-z_]");
shape!(
    /// It is plainly meant for another shell or a template to expand.
    is_expanded_later,
    r#"^[\\"]?\$ (?: [A-Z0-9_]+ | [A-Za-z_]+ | [@*] ) (?:$|[/:"\s]) | \$\{.*\} | \$\(.*\)"#
);
shape!(
    /// A path or a URL, but not base64 that starts with a slash.
    is_path,
    r"^(?: (?:~|\.\.?)/ | /[A-Z]?[a-z0-9._-]+(?:/|$) | [a-z]+:// )
    | ^[\w./-]+ \. (?:py|rs|go|[jt]sx?|rb|sh|txt|json|ya?ml|toml|pem|key|env) (?::|$)"
);
shape!(
    /// A call, an index or a generic type.
    is_call,
    r"^[&*]?[A-Za-z_][\w.:]* (?: !?\( | \[ | <[A-Z&] ) | ^[(\[\{]"
);
shape!(
    /// An identifier or a plain word.
    is_name,
    r"^[&*@]?[A-Za-z_][A-Za-z_.:]*[?!]?$"
);
shape!(
    /// What a program or a message says where a value could be.
    is_keyword,
    r"^(?i-u: true|false|null|none|undefined|required|optional|missing|invalid|incorrect|expected
            | string|\[?redacted\]?|hidden|include|same-origin | [a-z]+(?:error|exception)
            | oauth[12]?|saml2|auth0|ntlmv2|krb5|x509|scram-sha-[0-9]+ )$
    | ^[0-9]{1,5}$ | ^id="
);
shape!(
    /// Words that are run together, and say what the value is for.
    is_description,
    r"^(?i-u: test[a-z]*
            | [a-z]* (?: secret|password|dummy|fake|example|placeholder|insecure|changeme
                       | fortest|unittest|tests|testing|testkey|testonly ) [a-z]* )$"
);
shape!(
    /// A commit's id or a SHA-256.
    is_digest,
    r"^(?: [0-9a-f]{40} | [0-9a-f]{64} )$"
);
shape!(has_hash, r"\b[0-9a-f]{16,}\b");
shape!(
    /// It says that it is not real.
    is_labelled,
    r"(?:^|[^A-Za-z]) (?i-u: test|testing|dummy|fake|mock|example|sample|placeholder|insecure|unsafe
                         | change_?-?me|unused|not|ci|dev|development|local|demo ) (?:[^a-z]|$)
    | EXAMPLE"
);
shape!(
    /// Nothing but numbers and the words that throwaway passwords are made of.
    is_stock,
    r"^(?i-u: p[a@][s$]{2}(?:w[o0]?r?d)? | s[e3]cr[e3]t | key | token | api | access | admin | root | user
            | guest | default | my | your | strong | some | very | super | app | db | pg | postgres(?:ql)?
            | mysql | maria | mongo | redis | minio | rabbit(?:mq)? | elastic | neo4j | oracle | django
            | test(?:ing)? | dummy | fake | dev | local | foo | bar | abc | x-oauth-basic
            | [0-9]{1,6}\b | 123[0-9]* | [-_.!()\ ] )+$"
);

/// Whether the value is elsewhere.
pub(super) fn is_reference(value: &str) -> bool {
    let name = value.split(['/', ':', '.', '-']).next().unwrap_or(value);
    has_substitution(value) || starts_with_variable(value) && !is_random(name)
}

/// The same, for a value that follows `before`. In single quotes, a `$` is an ordinary character.
pub(super) fn is_reference_after(before: &str, value: &str) -> bool {
    let has_quoted_dollar = before.ends_with('\'') && value.contains('$');
    is_reference(value) && (!has_quoted_dollar || is_expanded_later(value))
}

/// Whether it mixes digits and cases as words and identifiers do not.
pub(super) fn is_random(value: &str) -> bool {
    let count = |class: fn(&u8) -> bool| value.bytes().filter(class).count();
    let length = count(u8::is_ascii_alphanumeric);
    let digits = count(u8::is_ascii_digit);
    let capitals = count(u8::is_ascii_uppercase);
    let bytes = value.as_bytes();
    let is_switch = |at: &usize| {
        let before = bytes[at - 1];
        let here = bytes[*at];
        let starts_word = (bytes.get(at + 1..at + 3)).is_some_and(|next| {
            here.is_ascii_uppercase() && next.iter().all(u8::is_ascii_lowercase)
        });
        let changes = before.is_ascii_digit() != here.is_ascii_digit()
            || before.is_ascii_lowercase() && here.is_ascii_uppercase();
        before.is_ascii_alphanumeric() && here.is_ascii_alphanumeric() && changes && !starts_word
    };
    let switches = (1..bytes.len()).filter(is_switch).count();
    let is_hex = length >= 16 && count(u8::is_ascii_hexdigit) == length && switches >= 3;
    let is_mixed = digits > 0 && length >= 8 && switches >= 3 && switches * 6 >= length;
    let has_both_cases = length >= 16 && switches >= 2 && capitals * 10 >= length * 3;
    is_hex || is_mixed || has_both_cases
}

/// Whether it is one of the values that tests use in a secret's place.
pub(super) fn is_placeholder(value: &str) -> bool {
    let steps = value.as_bytes().windows(2);
    let in_order = steps.filter(|pair| matches!(pair[1].wrapping_sub(pair[0]), 0 | 1));
    let is_sequence = in_order.count() * 4 >= value.len() * 3;
    let is_phrase = || {
        let mut words = value.split(['-', '_', ' ']);
        words.any(|word| word.len() > 2 && word.parse::<u64>().is_err() && is_stock(word))
    };
    let starts_with_label = value
        .split_once(['-', '_'])
        .is_some_and(|(first, _)| is_labelled(first) && first.len() > 3 && !is_random(first));
    is_sequence
        || is_stock(value)
        || starts_with_label
        || value.contains("EXAMPLE")
        || !is_random(value) && (is_labelled(value) || is_phrase())
}

/// Whether it is more than the plain short word that guards a database inside the guest.
pub(super) fn is_strong(value: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphabetic() || matches!(c, '-' | '_' | '.');
    value.len() >= 16 || value.len() >= 6 && !value.chars().all(is_plain)
}
