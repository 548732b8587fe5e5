//! The releases that a recorded job installed, with their dates from the indexes that it read.

use super::Recordings;
use super::as_of::is_cargo_index_path;
use crate::python_index::{PYTHON_JSON, python_version};
use healhost_base::{Context, Result};
use healhost_jobs::recording::{Exchange, Network, SERVICES, service};
use healhost_manifests::Ecosystem;
use jiff::Timestamp;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use std::collections::BTreeSet;

/// The index was held in memory to be filtered, so a larger answer is something else.
const MAX_INDEX: u64 = crate::fetcher::MAX_INDEX as u64;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub time: Timestamp,
    /// Absent for a toolchain.
    pub ecosystem: Option<Ecosystem>,
    pub name: String,
    pub version: String,
}

impl Recordings {
    /// Oldest first. A release that has no date is left out.
    pub fn releases(&self, digest: &str) -> Result<Vec<Release>> {
        let recording = self.load(digest).ok_or("it is gone");
        let recording = recording.context("read the recording")?;
        let answered = || recording.exchanges.values().filter(|it| it.status < 400);
        let downloads = Downloads(answered().flat_map(|it| endings(&it.url)).collect());

        let mut releases = BTreeSet::new();
        for exchange in answered().filter(|it| may_be_index(it)) {
            let path = self.verified(&exchange.body)?;
            if path.metadata().context("read the recording")?.len() <= MAX_INDEX {
                let body = std::fs::read(path).context("read the recording")?;
                releases.extend(downloads.in_index(exchange, &body).unwrap_or_default());
            }
        }
        releases.extend(recording.toolchains.iter().filter_map(|toolchain| {
            Some(Release {
                time: toolchain.released.as_ref()?.parse().ok()?,
                ecosystem: None,
                name: toolchain.name.clone(),
                version: toolchain.version.clone(),
            })
        }));
        Ok(Vec::from_iter(releases))
    }

    /// The URLs of the registries that the job was told to use.
    pub fn registries(&self, digest: &str) -> Result<Vec<String>> {
        let reading = "read the recording";
        let recording = self.load(digest).ok_or("it is gone").context(reading)?;
        let url = format!("{SERVICES}{}", service::NETWORK);
        let Some(exchange) = recording.exchanges.values().find(|it| it.url == url) else {
            return Ok(Vec::new());
        };
        let json = std::fs::read(self.verified(&exchange.body)?).context(reading)?;
        let network: Network = serde_json::from_slice(&json).context(reading)?;
        let values = network.variables.into_values().chain(network.npm_registry);
        Ok(values.filter(|value| value.starts_with("http")).collect())
    }
}

/// The ends of the URLs that were fetched. A mirror changes their starts.
struct Downloads(BTreeSet<String>);

impl Downloads {
    fn in_index(&self, exchange: &Exchange, body: &[u8]) -> Option<Vec<Release>> {
        if !content_type(exchange).contains("json") {
            let lines = body.split(|byte| *byte == b'\n');
            let entries = lines.filter_map(|line| serde_json::from_slice(line).ok());
            return Some(entries.filter_map(|entry| self.cargo(&entry)).collect());
        }
        let index: Value = serde_json::from_slice(body).ok()?;
        if content_type(exchange).starts_with(PYTHON_JSON) {
            let name = exchange.url.trim_end_matches('/').rsplit('/').next()?;
            return Some(self.python(name, index["files"].as_array()?));
        }
        let versions = index["versions"].as_object()?.iter();
        let fetched = versions.filter(|(_, details)| {
            let url = details["dist"]["tarball"].as_str().unwrap_or_default();
            endings(url).nth(2).is_some_and(|it| self.0.contains(&it))
        });
        let name = index["name"].as_str()?;
        let dated = |version: &str| release(Ecosystem::Npm, name, version, &index["time"][version]);
        Some(fetched.filter_map(|(version, _)| dated(version)).collect())
    }

    fn cargo(&self, entry: &Value) -> Option<Release> {
        let (name, version) = (entry["name"].as_str()?, entry["vers"].as_str()?);
        let forms = [
            format!("{name}/{version}/download"),
            format!("{name}-{version}.crate"),
        ];
        forms.iter().find(|form| self.0.contains(*form))?;
        release(Ecosystem::Cargo, name, version, &entry["pubtime"])
    }

    /// A version's files are uploaded one by one, and it is released with the first.
    fn python(&self, name: &str, files: &[Value]) -> Vec<Release> {
        let dated = files.iter().filter_map(|file| {
            let file_name = file["filename"].as_str()?;
            let version = python_version(file_name)?;
            let release = release(Ecosystem::Python, name, version, &file["upload-time"])?;
            Some((release, self.0.contains(file_name)))
        });
        let dated: Vec<_> = dated.collect();
        let first_of = |(fetched, _): &(Release, bool)| {
            let all = dated.iter().map(|(release, _)| release);
            all.filter(|it| it.version == fetched.version)
                .min()
                .cloned()
        };
        dated
            .iter()
            .filter(|it| it.1)
            .filter_map(first_of)
            .collect()
    }
}

fn release(ecosystem: Ecosystem, name: &str, version: &str, time: &Value) -> Option<Release> {
    Some(Release {
        time: time.as_str()?.parse().ok()?,
        ecosystem: Some(ecosystem),
        name: name.to_owned(),
        version: version.to_owned(),
    })
}

/// The last one, two and three parts of a URL's path.
fn endings(url: &str) -> impl Iterator<Item = String> {
    let slashes = url.rmatch_indices('/').take(3);
    slashes.map(|(at, _)| {
        percent_decode_str(&url[at + 1..])
            .decode_utf8_lossy()
            .into_owned()
    })
}

fn may_be_index(exchange: &Exchange) -> bool {
    content_type(exchange).contains("json") || is_cargo_index_path(&exchange.url)
}

fn content_type(exchange: &Exchange) -> &str {
    let header = exchange
        .headers
        .iter()
        .find(|(name, _)| name == "content-type");
    header.map_or("", |(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn installed(url: &str, kind: &str, index: &str, download: &str) -> Vec<String> {
        let exchange = Exchange {
            url: url.to_owned(),
            status: 200,
            headers: vec![("content-type".to_owned(), kind.to_owned())],
            body: String::new(),
        };
        assert!(may_be_index(&exchange));
        let found = Downloads(endings(download).collect()).in_index(&exchange, index.as_bytes());
        let shown = |it: &Release| format!("{} {} {}", it.name, it.version, it.time);
        found.unwrap().iter().map(shown).collect()
    }

    #[test]
    fn only_what_was_downloaded_counts_and_it_has_its_indexs_date() {
        let (early, late) = ("2024-01-01T00:00:00Z", "2024-02-01T00:00:00Z");
        let python = json!({"files": [
            {"filename": "a_b-1.0.tar.gz", "upload-time": early},
            {"filename": "a_b-1.0-py3-none-any.whl", "upload-time": late},
            {"filename": "a_b-2.0-py3-none-any.whl", "upload-time": late},
        ]});
        let wheel = "https://f.test/x/a_b-1.0-py3-none-any.whl";
        let found = installed(
            "https://p.test/simple/a-b/",
            PYTHON_JSON,
            &python.to_string(),
            wheel,
        );
        assert_eq!(found, [format!("a-b 1.0 {early}")]);

        let version =
            |it| json!({"dist": {"tarball": format!("https://n.test/@s/a/-/a-{it}.tgz")}});
        let npm = json!({
            "name": "@s/a",
            "time": {"1.0.0": early, "2.0.0": late},
            "versions": {"1.0.0": version("1.0.0"), "2.0.0": version("2.0.0")},
        });
        let tarball = "https://mirror.test/npm/@s/a/-/a-2.0.0.tgz";
        let found = installed(
            "https://n.test/@s%2fa",
            "application/json",
            &npm.to_string(),
            tarball,
        );
        assert_eq!(found, [format!("@s/a 2.0.0 {late}")]);

        let line = |it, time| json!({"name": "abcd", "vers": it, "pubtime": time});
        let cargo = format!("{}\n{}\n", line("1.0.0", early), line("1.1.0", late));
        let download = "https://c.test/crates/abcd/1.1.0/download";
        let found = installed("https://c.test/ab/cd/abcd", "text/plain", &cargo, download);
        assert_eq!(found, [format!("abcd 1.1.0 {late}")]);
    }
}
