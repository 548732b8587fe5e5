//! Decides whether a path is under a credential's prefix, however a server might decode it.

use percent_encoding::percent_decode_str;

/// Resolves `.` and `..`, however their dots are encoded. The result is what is sent.
pub fn normalise(path: &str) -> String {
    let mut kept = Vec::new();
    let mut ends_in_dots = false;
    for segment in path.split('/').skip(1) {
        let decoded = percent_decode_str(segment).decode_utf8_lossy();
        ends_in_dots = matches!(&*decoded, "." | "..");
        match &*decoded {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    kept.extend(ends_in_dots.then_some(""));
    format!("/{}", kept.join("/"))
}

/// The decoded segments of a path that every server reads alike.
#[derive(Debug, PartialEq, Eq)]
pub struct Segments(Vec<String>);

impl Segments {
    /// Servers differ over encoded slashes, backslashes, second decodings, `;` parameters and
    /// look-alike characters. A path in which any of those could climb has no segments.
    pub fn of(path: &str) -> Option<Self> {
        let may_climb = |piece: &str| {
            let name = piece.split([';', '?', '#']).next().unwrap_or_default();
            name.contains("..") && name.chars().all(|c| matches!(c, '.' | ' ' | '+'))
        };
        let is_plain = |c: char| matches!(c, ' '..='~') && !matches!(c, '%' | '\\');
        let decode = |segment| {
            let text = percent_decode_str(segment).decode_utf8_lossy();
            (text.chars().all(is_plain) && !text.split('/').any(may_climb)).then(|| text.into())
        };
        let segments = path.trim_end_matches('/').split('/').skip(1);
        segments.map(decode).collect::<Option<_>>().map(Self)
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    pub fn is_under(&self, prefix: &Self) -> bool {
        let Some((last, parents)) = prefix.0.split_last() else {
            return true;
        };
        let Some([own, ..]) = self.0.strip_prefix(parents) else {
            return false;
        };
        // npm asks for `@scope%2fname`, and then for `@scope/name/-/file`.
        own == last || (last.starts_with('@') && own.starts_with(&format!("{last}/")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn is_under(path: &str, prefix: &str) -> bool {
        let prefix = Segments::of(prefix).unwrap();
        Segments::of(&normalise(path)).is_some_and(|path| path.is_under(&prefix))
    }

    #[test]
    fn a_path_is_under_a_prefix_only_if_every_server_would_agree() {
        let inside = "/team /team/ /team/a/../b /x/../team/a /%74eam/a /team/a%2fb /team/1..2";
        let outside = "/ /teams /Team/a //team/a /team%2fa /team/.. /team/%2E%2e/x /team/..%2fx \
            /team/a%2f..%2f..%2fx /team/..;/x /team/..%5cx /team/..\\x /team/%252e%252e/x \
            /team/%c0%ae%c0%ae/x /team/..%20/x /team/..%00/x /team/%ef%bc%8e%ef%bc%8e/x";
        for (paths, expected) in [(inside, true), (outside, false)] {
            for path in paths.split(' ') {
                assert_eq!(is_under(path, "/team/"), expected, "{path}");
            }
        }
    }

    #[test]
    fn an_npm_scope_is_a_prefix_in_both_its_spellings() {
        for path in ["/n/@acme%2fa", "/n/%40acme%2Fa", "/n/@acme/a/-/a-1.tgz"] {
            assert!(is_under(path, "/n/@acme"), "{path}");
        }
        for path in ["/n/@acmes%2fa", "/n/@acme%2f..%2fa", "/n%2f@acme/a"] {
            assert!(!is_under(path, "/n/@acme"), "{path}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_lax_server_stays_under_the_prefix(
            path in r"/team(/|/|a|\.\.|\.|%2e|%2f|%5c|%252e|;){0,8}",
        ) {
            let sent = normalise(&path);
            prop_assert_eq!(&normalise(&sent), &sent);
            let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let lax = decode(&decode(&sent)).replace('\\', "/").replace("..;", "..");
            let lax = normalise(&lax.replace("//", "/")) + "/";
            prop_assert!(!is_under(&path, "/team") || lax.starts_with("/team/"), "{}", lax);
        }
    }
}
