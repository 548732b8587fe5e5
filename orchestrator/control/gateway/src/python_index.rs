//! Makes the page of a Python release from its project's index, for mirrors that have only that.
//!
//! The page is at `/pypi/NAME/VERSION/json`. It is no standard, but Poetry needs it.

use crate::request::DownloadRequest;
use hyper::Method;
use hyper::header::{ACCEPT, HeaderValue};
use pep440_rs::Version;
use serde_json::{Value, json};
use url::Url;

/// The form of an index that has dates (PEP 691).
pub const PYTHON_JSON: &str = "application/vnd.pypi.simple.v1+json";

pub struct ReleasePage {
    /// The request for its project's index.
    pub index: DownloadRequest,
    name: String,
    version: Version,
}

impl ReleasePage {
    /// Nothing, if `request` is for anything else.
    pub fn asked_for(request: &DownloadRequest) -> Option<Self> {
        let (root, release) = request.path.strip_suffix("/json")?.rsplit_once("/pypi/")?;
        let (name, version) = release.split_once('/')?;
        let mut index = request.clone();
        index.path = format!("{root}/simple/{name}/");
        index.headers = [(ACCEPT, HeaderValue::from_static(PYTHON_JSON))]
            .into_iter()
            .collect();
        (request.method == Method::GET).then_some(Self {
            index,
            name: name.to_owned(),
            version: version.parse().ok()?,
        })
    }

    /// Nothing, if `index` has no file of the release.
    pub fn render(&self, index: &[u8]) -> Option<String> {
        let index: Value = serde_json::from_slice(index).ok()?;
        let files = index["files"].as_array()?.iter();
        let files = Vec::from_iter(files.filter_map(|file| self.describe(file)));
        let info = json!({
            "name": self.name,
            "version": self.version.to_string(),
            "summary": "",
            "platform": null,
            // Poetry then reads them from a file.
            "requires_dist": null,
            "requires_python": files.first()?["requires_python"],
            "yanked": files.iter().all(|file| file["yanked"] == true),
        });
        Some(json!({"info": info, "urls": files}).to_string())
    }

    fn describe(&self, file: &Value) -> Option<Value> {
        let name = file["filename"].as_str()?;
        if python_version(name)?.parse::<Version>().ok()? != self.version {
            return None;
        }
        let url = Url::parse(&self.index.url()).ok()?;
        Some(json!({
            "filename": name,
            "url": url.join(file["url"].as_str()?).ok()?.as_str(),
            "packagetype": if name.ends_with(".whl") { "bdist_wheel" } else { "sdist" },
            "digests": {"sha256": file["hashes"]["sha256"].as_str()?},
            "requires_python": file["requires-python"],
            "yanked": is_yanked(file),
        }))
    }
}

/// The field is a flag, or else the reason.
pub fn is_yanked(file: &Value) -> bool {
    file["yanked"] == true || file["yanked"].is_string()
}

pub fn python_version(file_name: &str) -> Option<&str> {
    if file_name.ends_with(".whl") {
        return file_name.split('-').nth(1);
    }
    let stem = (file_name.strip_suffix(".tar.gz")).or(file_name.strip_suffix(".zip"))?;
    stem.rsplit('-').next()
}
