//! The versions of the toolchains that a job's set-up actions announce.

/// The start of the line that comes before each toolchain's version.
const ANNOUNCEMENTS: [(&str, &str); 6] = [
    ("Successfully set up CPython (", "python"),
    ("Successfully setup CPython (", "python"),
    ("node: v", "node"),
    ("go version go", "go"),
    ("rustc ", "rust"),
    ("ruby ", "ruby"),
];

/// A toolchain's name and its exact version.
pub(super) fn announced(line: &str) -> Option<(&'static str, &str)> {
    let after = |(start, name): &(&str, _)| Some((*name, line.strip_prefix(start)?));
    let (name, rest) = ANNOUNCEMENTS.iter().find_map(after)?;
    let version = rest
        .split(|c: char| !c.is_ascii_digit() && c != '.')
        .next()?;
    (version.len() < 16 && version.matches('.').count() == 2).then_some((name, version))
}

#[cfg(test)]
mod tests {
    use crate::digest::Digest;

    #[test]
    fn the_first_version_of_each_toolchain_is_kept() {
        let log = "2024-01-01T00:00:00.0000000Z Successfully set up CPython (3.8.18)
rustc 1.83.0 (90b35a623 2024-11-26)\nrustc 1.0.0\nruby is fine\ngo version go1.21.3 linux/amd64";
        let toolchains = Digest::of(log.as_bytes(), 100).toolchains;
        let toolchains: Vec<_> = toolchains
            .iter()
            .map(|(name, it)| format!("{name} {it}"))
            .collect();
        assert_eq!(toolchains, ["go 1.21.3", "python 3.8.18", "rust 1.83.0"]);
    }
}
