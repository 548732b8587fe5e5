//! Gives each file of a patch git's `a/` and `b/` prefixes. `git apply` drops the first component of
//! every path, which would put a file without a prefix in the wrong directory.

use super::headers::{Header, headers, split_name};
use crate::command::quoted;
use healhost_base::text::one_line;
use std::collections::HashMap;

const NO_FILE: &[u8] = b"/dev/null";

/// For the first component of a name, whether the patch's other files show it to be a prefix.
type Known = HashMap<Vec<u8>, bool>;

/// `base` holds the base's paths in order. The error says which name could mean two paths.
pub fn with_prefixes(patch: &[u8], base: &[Vec<u8>]) -> Result<Vec<u8>, String> {
    let headers: Vec<Header> = headers(patch).collect();
    let plain_names = |header: &Header| {
        let names = header.names.filter(|_| header.git.is_none())?;
        Some(names.map(|line| without_dot(&split_name(line).0).to_vec()))
    };
    let mut known = Known::new();
    for names in headers.iter().filter_map(plain_names) {
        if let [path] = existing(&names, base, &Known::new())[..] {
            for name in names.iter().filter(|name| name.ends_with(path)) {
                known.insert(split_first(name).0.to_vec(), name != path);
            }
        }
    }
    let mut result = Vec::with_capacity(patch.len());
    let mut at = 0;
    for header in &headers {
        result.extend(&patch[at..header.bytes.start]);
        at = header.bytes.end;
        let text = &patch[header.bytes.clone()];
        // Git would abort on the lines that follow.
        if header
            .git
            .is_some_and(|names| text.len() == "diff --git \n".len() + names.len())
        {
            let line = memchr::memchr_iter(b'\n', &patch[..at]).count() + 1;
            return Err(format!("line {line} is no valid part of a file's header"));
        }
        match (plain_names(header), header.names) {
            (Some(names), Some(lines)) => {
                let path = target(&names, base, &known)?;
                for ((mark, name), line) in ["--- a/", "+++ b/"].iter().zip(&names).zip(lines) {
                    let (mark, prefix) = mark.split_at(4);
                    let name = match &name[..] {
                        NO_FILE => "/dev/null".to_owned(),
                        _ => quoted(&[prefix.as_bytes(), path].concat()),
                    };
                    // A date of 1970 is how `diff -N` marks a file as new or deleted.
                    let date = split_name(line).1;
                    result.extend([mark.as_bytes(), name.as_bytes(), b"\t", date, b"\n"].concat());
                }
            }
            _ => result.extend(git_header(header, text).as_deref().unwrap_or(text)),
        }
    }
    result.extend(&patch[at..]);
    Ok(result)
}

/// The header with prefixes, if git wrote it without.
fn git_header(header: &Header, text: &[u8]) -> Option<Vec<u8>> {
    let both = header.git?.trim_ascii_end();
    let lines = || text.split_inclusive(|byte| *byte == b'\n');
    let detail = |start: &str| {
        let value = lines().find_map(|line| line.strip_prefix(start.as_bytes()));
        value.map(<[u8]>::trim_ascii_end)
    };
    let half = &both[..both.len() / 2];
    let old = detail("rename from ")
        .or(detail("copy from "))
        .unwrap_or(half);
    let new = detail("rename to ").or(detail("copy to ")).unwrap_or(half);
    if both != [old, b" ", new].concat() {
        return None;
    }
    let prefixed = |prefix: &[u8], name: &[u8]| match name.strip_prefix(b"\"") {
        Some(rest) => [b"\"", prefix, rest].concat(),
        None if name.starts_with(NO_FILE) => name.to_vec(),
        None => [prefix, name].concat(),
    };
    let old = prefixed(b"a/", old);
    let new = prefixed(b"b/", new);
    let mut result = [b"diff --git ", &old[..], b" ", &new, b"\n"].concat();
    for line in lines().skip(1) {
        match line.split_at_checked(4) {
            Some((mark @ b"--- ", name)) => result.extend([mark, &prefixed(b"a/", name)].concat()),
            Some((mark @ b"+++ ", name)) => result.extend([mark, &prefixed(b"b/", name)].concat()),
            _ => result.extend(line),
        }
    }
    Some(result)
}

/// The path that a diff which is not git's changes, adds or deletes.
fn target<'a>(
    names: &'a [Vec<u8>; 2],
    base: &[Vec<u8>],
    known: &Known,
) -> Result<&'a [u8], String> {
    let [old, new] = names;
    let name = if new == NO_FILE { old } else { new };
    match existing(names, base, known)[..] {
        [path] => return Ok(path),
        [first, second, ..] => return Err(ambiguous(first, second)),
        [] => {}
    }
    let (first, rest) = split_first(name);
    let directory = [first, b"/"].concat();
    let next = base.get(base.partition_point(|path| *path < directory));
    let is_directory = next.is_some_and(|path| path.starts_with(&directory));
    let has_one_name = old == NO_FILE || new == NO_FILE;
    let stripped = if has_one_name {
        rest
    } else {
        common_tail(old, new)
    };
    let is_prefix = match (known.get(first), first) {
        _ if stripped.is_empty() || stripped == name => false,
        _ if has_git_prefixes(names) => true,
        (Some(&is_prefix), _) => is_prefix,
        (None, b"a" | b"b") if !is_directory => true,
        (None, b"a" | b"b") => return Err(ambiguous(name, stripped)),
        (None, b"new") if has_one_name && !is_directory => return Err(ambiguous(name, stripped)),
        (None, _) if has_one_name => false,
        (None, _) if is_directory => return Err(ambiguous(name, stripped)),
        (None, _) => true,
    };
    Ok(if is_prefix { stripped } else { name })
}

/// The files of the base that a pair of names could stand for.
fn existing<'a>(names: &'a [Vec<u8>; 2], base: &[Vec<u8>], known: &Known) -> Vec<&'a [u8]> {
    let [old, new] = names;
    let (first, rest) = split_first(old);
    let may_be_prefix = known.get(first).copied().unwrap_or(first == b"a");
    let mut paths: Vec<&[u8]> = match (&old[..], &new[..]) {
        (NO_FILE, _) => Vec::new(),
        _ if has_git_prefixes(names) => vec![split_first(new).1],
        (_, NO_FILE) if may_be_prefix => vec![old, rest],
        _ => vec![old, new, common_tail(old, new)],
    };
    paths.retain(|path| base.binary_search_by(|other| other[..].cmp(path)).is_ok());
    paths.sort_unstable();
    paths.dedup();
    paths
}

fn has_git_prefixes([old, new]: &[Vec<u8>; 2]) -> bool {
    old.starts_with(b"a/") && new.starts_with(b"b/")
}

/// The last components that two paths share.
fn common_tail<'a>(old: &[u8], new: &'a [u8]) -> &'a [u8] {
    let pairs = old
        .rsplit(|byte| *byte == b'/')
        .zip(new.rsplit(|byte| *byte == b'/'));
    let length: usize = pairs
        .take_while(|(a, b)| a == b)
        .map(|(a, _)| a.len() + 1)
        .sum();
    &new[new.len() - length.saturating_sub(1)..]
}

fn split_first(name: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'/', name).map_or((name, b""), |slash| (&name[..slash], &name[slash + 1..]))
}

fn without_dot(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"./").unwrap_or(name)
}

fn ambiguous(first: &[u8], second: &[u8]) -> String {
    let [first, second] = [first, second].map(|it| one_line(&String::from_utf8_lossy(it), 200));
    format!("one of its files could be {first:?} or {second:?}; write it with `git diff`")
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    const FILES: [&str; 5] = ["gone", "price", "shop/gone", "shop/price", "shop/é x"];

    /// What a script's patch changes in a repository of [`FILES`], of which `old/` is a copy.
    fn applied(script: &str) -> Result<String, String> {
        let directory = tempfile::tempdir().unwrap();
        let run = |script: &str| {
            let mut bash = Command::new("bash");
            bash.env("GIT_CONFIG_GLOBAL", "/dev/null")
                .current_dir(&directory);
            let output = bash.args(["-c", script]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{script}");
            output.stdout
        };
        let patch = run(&format!(
            "mkdir -p old/shop; for f in '{}'; do seq 9 >\"old/$f\"; done; cp -r old new
            git init -q -b main; git --work-tree old add -A; cp .git/index base; cd new
            export GIT_DIR=../.git GIT_WORK_TREE=.; tree=$(git write-tree); echo $tree >../tree
            {script}",
            FILES.join("' '")
        ));
        let patch = with_prefixes(&patch, &FILES.map(Vec::from))?;
        std::fs::write(directory.path().join("p"), patch).unwrap();
        let listing = run(
            "cp base .git/index; git apply --cached --whitespace=nowarn p
            git -c core.quotepath=off diff --cached --no-renames --name-status $(<tree)",
        );
        let listing = String::from_utf8(listing).unwrap();
        Ok(listing.trim().replace('\t', " ").replace('\n', ", "))
    }

    #[test]
    fn every_kind_of_diff_lands_at_its_own_paths() {
        let edit =
            "echo n >shop/add; echo t >top; rm shop/gone; echo 0 | tee -a shop/[pé]* >/dev/null";
        for diff in [
            "git add -A; git diff $tree",
            "git add -A; git diff --no-prefix $tree",
            "git add -A; git -c diff.mnemonicPrefix=true diff $tree",
            "cd ..; diff -ruN old/ new/",
            "diff -ruN ../old .",
            "diff -u /dev/null shop/add; diff -u /dev/null top; diff -ru ../old/shop shop
            cp ../old/shop/gone shop; diff -u shop/gone /dev/null",
        ] {
            let expected = "A shop/add, D shop/gone, M shop/price, M shop/é x, A top";
            assert_eq!(
                applied(&format!("{edit}; {diff}")).as_deref(),
                Ok(expected),
                "{diff}"
            );
        }
    }

    #[test]
    fn one_file_without_a_prefix_lands_at_its_own_path() {
        for (script, expected) in [
            (
                "cp shop/price{,.orig}; echo >>shop/price; diff -u shop/price{.orig,}",
                "M shop/price",
            ),
            ("mkdir lib; echo >lib/n; diff -u /dev/null lib/n", "A lib/n"),
            ("mkdir b; echo >b/n; diff -u /dev/null b/n", "A n"),
            (
                "git mv shop/gone shop/kept; git diff --no-prefix $tree",
                "D shop/gone, A shop/kept",
            ),
            ("chmod +x shop/price; git diff --no-prefix", "M shop/price"),
        ] {
            assert_eq!(applied(script).as_deref(), Ok(expected), "{script}");
        }
    }

    #[test]
    fn a_damaged_header_is_refused_by_its_line() {
        let refusal = with_prefixes(b"diff --git a/x b/x\nnew\xc2\xa0file mode 100644\n", &[]);
        assert!(refusal.unwrap_err().starts_with("line 2 "));
    }

    #[test]
    fn a_name_that_could_mean_two_files_is_refused() {
        for script in [
            "mkdir fixed; seq 8 >fixed/price; diff -u shop/price fixed/price",
            "echo >n; cd ..; diff -u /dev/null new/n",
        ] {
            assert!(
                applied(script).unwrap_err().contains("could be"),
                "{script}"
            );
        }
    }
}
