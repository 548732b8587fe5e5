//! A channel's list of packages. It is large, so a record is parsed only when it is asked for.

use rattler_conda_types::{PackageRecord, RepoDataRecord};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use url::Url;

/// The files that [`Index::add`] takes, below the channel's URL.
pub const INDEX_FILES: [&str; 2] = ["linux-64/repodata.json.zst", "noarch/repodata.json.zst"];

#[derive(Default)]
pub struct Index {
    /// By name: the path of each package's file, and its record.
    packages: HashMap<String, Vec<(String, Box<RawValue>)>>,
}

#[derive(serde::Deserialize)]
struct RepoData {
    #[serde(default)]
    packages: Records,
    #[serde(default, rename = "packages.conda")]
    conda_packages: Records,
}

#[derive(Default)]
struct Records(Vec<(String, Box<RawValue>)>);

impl Index {
    /// `path` is one of [`INDEX_FILES`].
    pub fn add(&mut self, path: &str, content: impl Read) -> io::Result<()> {
        let directory = path.split('/').next().unwrap_or_default();
        let data: RepoData = serde_json::from_reader(BufReader::new(zstd::Decoder::new(content)?))?;
        for (file, record) in data.packages.0.into_iter().chain(data.conda_packages.0) {
            let name = file.rsplitn(3, '-').nth(2).unwrap_or_default();
            let records = self.packages.entry(name.to_owned()).or_default();
            records.push((format!("{directory}/{file}"), record));
        }
        Ok(())
    }

    /// The URL of each record has the file's path in the channel.
    pub(crate) fn records(&self, name: &str) -> Vec<RepoDataRecord> {
        let parse = |(path, record): &(String, Box<RawValue>)| {
            Some(RepoDataRecord {
                package_record: serde_json::from_str::<PackageRecord>(record.get()).ok()?,
                identifier: path.rsplit('/').next()?.parse().ok()?,
                url: Url::parse(&format!("file:///{path}")).ok()?,
                channel: None,
            })
        };
        let records = self.packages.get(name).into_iter().flatten();
        records.filter_map(parse).collect()
    }
}

/// Most of a channel is libraries for Python, R and CUDA, which no toolchain depends on.
fn is_library(file: &str) -> bool {
    let build = file.rsplit('-').next().unwrap_or_default();
    let starts = ["py", "np", "r3", "r4", "cuda"];
    starts.iter().any(|start| build.starts_with(start))
}

impl<'de> Deserialize<'de> for Records {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Records {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a map of packages")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(file) = map.next_key::<String>()? {
            if is_library(&file) {
                map.next_value::<IgnoredAny>()?;
            } else {
                self.0.push((file, map.next_value()?));
            }
        }
        Ok(self)
    }
}
