//! Hides the releases that came after a time, in the indexes of Python, npm, Cargo and RubyGems.
//!
//! An index is known by its form, so this works for any mirror. A release with no date stays.

use super::in_background;
use super::yanks::Yanks;
use crate::fetcher::{MAX_INDEX, Reply, read, reply};
use crate::python_index::{PYTHON_JSON, is_yanked, python_version};
use crate::request::DownloadRequest;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, USER_AGENT};
use hyper::{HeaderMap, Method, StatusCode};
use jiff::Timestamp;
use serde_json::{Map, Value};

const NPM_SHORT: &str = "application/vnd.npm.install-v1+json";
/// No installer reads these, and they are most of a package's document.
const NPM_PROSE: [&str; 6] = [
    "contributors",
    "description",
    "keywords",
    "maintainers",
    "readme",
    "users",
];

pub struct Filter {
    time: Timestamp,
    is_get: bool,
    form: Form,
}

/// The index that a request may be for.
#[derive(PartialEq)]
enum Form {
    /// Python's or npm's, if the answer is JSON.
    Json,
    /// Python's, for an old pip, which reads only the form that has no dates.
    PythonPage,
    Cargo,
    Gems,
}

impl Filter {
    /// Changes `request` to ask for the form of an index that has dates.
    pub fn new(request: &mut DownloadRequest, time: Timestamp) -> Self {
        let accept = header(&request.headers, &ACCEPT).to_owned();
        let agent = header(&request.headers, &USER_AGENT);
        let form = if request.path.ends_with('/') && accept == "text/html" {
            Form::PythonPage
        } else if agent.starts_with("cargo") && is_cargo_index_path(&request.path) {
            Form::Cargo
        } else if request.path.rsplit('/').nth(1) == Some("info")
            && agent.to_lowercase().contains("rubygems/")
        {
            Form::Gems
        } else {
            Form::Json
        };
        if form == Form::PythonPage {
            let dated = "application/vnd.pypi.simple.v1+json, text/html;q=0.1";
            (request.headers).insert(ACCEPT, HeaderValue::from_static(dated));
            // Some mirrors go by this, and would give an old pip the old form all the same.
            (request.headers).insert(USER_AGENT, HeaderValue::from_static("healhost"));
        } else if accept.contains(NPM_SHORT) {
            (request.headers).insert(ACCEPT, HeaderValue::from_static("application/json"));
        }
        Self {
            time,
            is_get: request.method == Method::GET,
            form,
        }
    }

    pub fn may_apply(&self, answer: &Reply) -> bool {
        let is_json = header(answer.headers(), &CONTENT_TYPE).contains("json");
        let has_lines = matches!(self.form, Form::Cargo | Form::Gems);
        self.is_get && answer.status() == StatusCode::OK && (has_lines || is_json)
    }

    /// It holds the whole answer in memory.
    pub async fn apply(self, answer: Reply) -> Result<Reply, String> {
        let (head, body) = answer.into_parts();
        let body = read(body, MAX_INDEX).await?;
        in_background(move || {
            Ok(
                match self.rewrite(header(&head.headers, &CONTENT_TYPE), &body) {
                    Some((kind, index)) => reply(StatusCode::OK, kind, index),
                    None => Reply::from_parts(head, reply(StatusCode::OK, "", body).into_body()),
                },
            )
        })
        .await
    }

    /// Nothing, if it is no index.
    fn rewrite(&self, kind: &str, body: &[u8]) -> Option<(&'static str, String)> {
        match self.form {
            Form::Cargo => Some(("text/plain", self.cargo(str::from_utf8(body).ok()?)?)),
            Form::Gems => Some(("text/plain", self.gems(str::from_utf8(body).ok()?))),
            Form::Json | Form::PythonPage => self.json(kind, body),
        }
    }

    fn json(&self, kind: &str, body: &[u8]) -> Option<(&'static str, String)> {
        let mut index: Value = serde_json::from_slice(body).ok()?;
        if !kind.starts_with(PYTHON_JSON) {
            self.npm(index.as_object_mut()?)?;
            return Some(("application/json", index.to_string()));
        }
        let files = index.get_mut("files")?.as_array_mut()?;
        self.turn_back(files, "upload-time", |it| {
            python_version(it["filename"].as_str()?)
        });
        if self.form == Form::PythonPage {
            return Some(("text/html", python_page(files)));
        }
        Some((PYTHON_JSON, index.to_string()))
    }

    fn cargo(&self, index: &str) -> Option<String> {
        let lines = index.lines().filter(|line| !line.is_empty());
        let releases = lines.map(|line| serde_json::from_str(line).ok());
        let mut releases = releases.collect::<Option<_>>()?;
        self.turn_back(&mut releases, "pubtime", |it| it["vers"].as_str());
        Some(releases.iter().map(|it| format!("{it}\n")).collect())
    }

    /// Takes back the releases and the yanks that came later. `date` is the field with an entry's time.
    fn turn_back(&self, entries: &mut Vec<Value>, date: &str, version: fn(&Value) -> Option<&str>) {
        let mut yanks = Yanks::default();
        entries.retain(|entry| {
            let existed = self.existed(entry[date].as_str());
            if let Some(version) = version(entry).filter(|_| !is_yanked(entry)) {
                yanks.add_unyanked(version, existed);
            }
            existed
        });
        for entry in entries.iter_mut().filter(|entry| is_yanked(entry)) {
            if version(entry).is_some_and(|version| yanks.came_later(version)) {
                entry["yanked"] = false.into();
            }
        }
    }

    /// A line ends with fields, as in `1.0.0 rack:>= 2|checksum:…,created_at:TIME`.
    fn gems(&self, index: &str) -> String {
        let existed = |line: &&str| {
            let mut fields = line.trim_end().split([',', '|']);
            self.existed(fields.find_map(|it| it.strip_prefix("created_at:")))
        };
        index.split_inclusive('\n').filter(existed).collect()
    }

    fn npm(&self, package: &mut Map<String, Value>) -> Option<()> {
        let times = package.get("time")?.clone();
        let versions = package.get_mut("versions")?.as_object_mut()?;
        versions.retain(|version, _| self.existed(times[version].as_str()));
        for version in versions.values_mut().filter_map(Value::as_object_mut) {
            version.retain(|key, _| !NPM_PROSE.contains(&&**key));
        }
        let kept: Vec<_> = versions.keys().cloned().collect();
        let tags = package.get_mut("dist-tags")?.as_object_mut()?;
        // The registry does not say where a tag was then. This is how `npm --before` guesses.
        for tagged in tags.values_mut() {
            let now = semver::Version::parse(tagged.as_str()?).ok()?;
            let earlier = kept.iter().filter_map(|it| semver::Version::parse(it).ok());
            let earlier =
                earlier.filter(|it| *it <= now && (it.pre.is_empty() || !now.pre.is_empty()));
            *tagged = earlier
                .max()
                .map_or(Value::Null, |it| it.to_string().into());
        }
        tags.retain(|_, tagged| !tagged.is_null());
        package.retain(|key, _| !NPM_PROSE.contains(&&**key));
        Some(())
    }

    fn existed(&self, published: Option<&str>) -> bool {
        let published = published.and_then(|it| it.parse::<Timestamp>().ok());
        published.is_none_or(|published| published <= self.time)
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> &'a str {
    let value = headers.get(name).and_then(|value| value.to_str().ok());
    value.unwrap_or_default()
}

/// A crate's entry is in a directory that is named by its length, or by its letters.
pub(super) fn is_cargo_index_path(path: &str) -> bool {
    let Some((directory, name)) = path.rsplit_once('/').filter(|_| path.is_ascii()) else {
        return false;
    };
    directory.ends_with(&match name.len() {
        length @ 0..3 => format!("/{length}"),
        3 => format!("/3/{}", &name[..1]),
        _ => format!("/{}/{}", &name[..2], &name[2..4]),
    })
}

fn python_page(files: &[Value]) -> String {
    let page = maud::html! {
        (maud::DOCTYPE)
        @for file in files {
            @let text = |key: &str| file[key].as_str();
            @let hash = file["hashes"]["sha256"].as_str().map(|it| format!("#sha256={it}"));
            a href={ (text("url").unwrap_or_default()) (hash.unwrap_or_default()) }
                data-requires-python=[text("requires-python")]
                data-yanked=[is_yanked(file).then_some("")]
            { (text("filename").unwrap_or_default()) }
        }
    };
    page.into_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_mirror_can_tell_that_a_request_for_the_dated_index_is_an_old_pips() {
        let mut request = DownloadRequest::get("https://index.test/simple/attrs/").unwrap();
        for (name, value) in [(ACCEPT, "text/html"), (USER_AGENT, "pip/22.0.4")] {
            (request.headers).insert(name, HeaderValue::from_static(value));
        }
        Filter::new(&mut request, Timestamp::MAX);
        assert!(header(&request.headers, &ACCEPT).starts_with(PYTHON_JSON));
        assert!(!header(&request.headers, &USER_AGENT).contains("pip"));
    }
}
