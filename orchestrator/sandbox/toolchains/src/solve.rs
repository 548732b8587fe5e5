//! Finds the packages that make up a toolchain.

use crate::index::Index;
use crate::version::{Release, choose};
use jiff::Timestamp;
use rattler_conda_types::{GenericVirtualPackage, RepoDataRecord};
use rattler_solve::{SolverImpl, SolverTask, resolvo::Solver};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Where a hosted runner keeps its toolchains.
const TOOL_CACHE: &str = "/opt/hostedtoolcache";
/// Each toolchain's name, its package, and its directory in the tool cache.
const TOOLCHAINS: [(&str, &str, &str); 10] = [
    ("python", "python", "Python"),
    ("node", "nodejs", "node"),
    ("go", "go", "go"),
    ("rust", "rust", "rust"),
    ("java", "openjdk", "java"),
    ("ruby", "ruby", "Ruby"),
    ("maven", "maven", "maven"),
    ("gradle", "gradle", "gradle"),
    ("cmake", "cmake", "cmake"),
    ("golangci-lint", "golangci-lint", "golangci-lint"),
];
/// With a target after it, the package that adds that target to Rust.
const RUST_TARGET: &str = "rust-std-";
/// The starts of dependencies that are left out. The image has compilers, pip comes with Python,
/// and Maven and Gradle must use the job's own JDK.
const PROVIDED: [&str; 10] = [
    "binutils",
    "compilers",
    "gcc_",
    "gfortran_",
    "gxx_",
    "ld_impl",
    "libgfortran",
    "openjdk",
    "pip",
    "sysroot",
];
/// What the runner's image has.
const SYSTEM: [(&str, &str); 3] = [("__glibc", "2.36"), ("__linux", "6.1"), ("__unix", "0")];
/// A release may have lost a dependency, and then the next best is tried.
const MAX_TRIES: usize = 4;

#[derive(Debug)]
pub struct Solution {
    pub version: String,
    /// Why it is not the version that CI would have had.
    pub differs: Option<String>,
    pub released: Timestamp,
    /// Where a guest must unpack it.
    pub prefix: String,
    pub packages: Vec<Package>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Package {
    /// Below the channel's URL.
    pub path: String,
    pub sha256: String,
}

impl Index {
    /// `as_of` chooses the toolchain's version. Its libraries are the newest that fit.
    pub fn solve(
        &self,
        toolchain: &str,
        wanted: &str,
        as_of: Option<Timestamp>,
    ) -> Result<Solution, String> {
        let known = TOOLCHAINS.iter().find(|(name, ..)| *name == toolchain);
        let (package, directory) = match known {
            Some((_, package, directory)) => (*package, *directory),
            None if toolchain.starts_with(RUST_TARGET) => (toolchain, "rust"),
            None => return Err("healhost has no such toolchain".to_owned()),
        };
        let releases = releases(&self.records(package));
        let (candidates, differs) = choose(toolchain, wanted, &releases, as_of)?;
        let available = self.closure(package);
        let mut failure = "the channel has no release of it".to_owned();
        for release in candidates.into_iter().take(MAX_TRIES) {
            let version = release.text.clone();
            match solve(&format!("{package} =={version}"), &available) {
                Err(why) => failure = format!("{version} cannot be installed: {why}"),
                Ok(packages) => {
                    return Ok(Solution {
                        prefix: format!("{TOOL_CACHE}/{directory}/{version}/x64"),
                        version,
                        differs,
                        released: release.since,
                        packages,
                    });
                }
            }
        }
        Err(failure)
    }

    /// The records of `package`, and of all that any of them may depend on.
    fn closure(&self, package: &str) -> Vec<RepoDataRecord> {
        let is_target = package.starts_with(RUST_TARGET);
        let is_provided = |it: &str| is_target || PROVIDED.iter().any(|own| it.starts_with(own));
        let mut all = Vec::new();
        let mut seen = BTreeSet::from([package.to_owned()]);
        let mut waiting = vec![package.to_owned()];
        while let Some(name) = waiting.pop() {
            for mut record in self.records(&name) {
                let dependencies = &mut record.package_record.depends;
                dependencies.retain(|it| !is_provided(it));
                for dependency in dependencies.iter() {
                    let name = dependency.split([' ', '=', '<', '>', '[']).next();
                    let name = name.unwrap_or_default().to_owned();
                    waiting.extend(seen.insert(name.clone()).then_some(name));
                }
                all.push(record);
            }
        }
        all
    }
}

fn releases(records: &[RepoDataRecord]) -> Vec<Release> {
    let mut first_builds = BTreeMap::new();
    for record in records.iter().map(|it| &it.package_record) {
        let built = (record.timestamp.as_ref()).map_or(0, |it| it.timestamp());
        let built = Timestamp::from_second(built).unwrap_or(Timestamp::MAX);
        let first = first_builds.entry(record.version.to_string());
        let first = first.or_insert(built);
        *first = built.min(*first);
    }
    let releases = first_builds.into_iter();
    (releases.filter_map(|(version, since)| Release::new(&version, since))).collect()
}

fn solve(spec: &str, available: &[RepoDataRecord]) -> Result<Vec<Package>, String> {
    let system = SYSTEM.iter().filter_map(|(name, version)| {
        Some(GenericVirtualPackage {
            name: name.parse().ok()?,
            version: version.parse().ok()?,
            build_string: "0".parse().ok()?,
        })
    });
    let task = SolverTask {
        specs: vec![spec.parse().map_err(|why| format!("{why}"))?],
        virtual_packages: system.collect(),
        timeout: Some(Duration::from_secs(120)),
        ..SolverTask::from_iter([available])
    };
    let records = Solver.solve(task).map_err(|why| why.to_string())?.records;
    let package = |record: RepoDataRecord| {
        let path = record.url.path().trim_start_matches('/').to_owned();
        let sha256 = record.package_record.sha256.map(hex::encode);
        let sha256 = sha256.ok_or_else(|| format!("the channel gives {path} no SHA-256"))?;
        Ok(Package { path, sha256 })
    };
    let mut packages = (records.into_iter().map(package)).collect::<Result<Vec<_>, String>>()?;
    packages.sort();
    Ok(packages)
}
