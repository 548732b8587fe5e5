//! The `[context]` table and its `[[context.query]]` tables.

use super::credential::CredentialConfig;
use super::header::header_name;
use super::parameter::{Parameters, is_name};
use super::template::Template;
use healhost_base::settings::{NamedFile, check_ranges};
use hyper::HeaderMap;
use hyper::header::HeaderValue;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// A description costs tokens in every request to the model.
const MAX_DESCRIPTION: usize = 500;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ContextConfig {
    /// For one heal.
    pub(super) calls: u32,
    pub(super) total_kib: u32,
    /// For one call.
    pub(super) reply_kib: u32,
    pub(super) timeout: u32,
    #[serde(rename = "query")]
    pub(super) queries: Vec<QueryConfig>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[context.query]] table")]
pub struct QueryConfig {
    pub name: String,
    pub description: String,
    pub repos: Vec<String>,
    pub url: String,
    /// JSON. With it the request is a POST.
    pub body: Option<String>,
    #[serde(default)]
    pub parameters: Parameters,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default, rename = "credential")]
    pub credentials: Vec<CredentialConfig>,
    pub ca_file: Option<PathBuf>,
    #[serde(default)]
    pub allow_http: bool,
}

impl Default for ContextConfig {
    fn default() -> Self {
        Self {
            calls: 8,
            total_kib: 128,
            reply_kib: 32,
            timeout: 20,
            queries: Vec::new(),
        }
    }
}

impl ContextConfig {
    pub fn validate(&self, repos: &[&str]) -> Result<(), String> {
        check_ranges(&[
            ("context.calls", Some(self.calls.into()), 1..=200),
            ("context.total_kib", Some(self.total_kib.into()), 1..=65_536),
            ("context.reply_kib", Some(self.reply_kib.into()), 1..=1024),
            ("context.timeout", Some(self.timeout.into()), 1..=300),
        ])?;
        let mut names = BTreeSet::new();
        self.queries.iter().try_for_each(|query| {
            let checked = if names.insert(&query.name) {
                query.validate(repos)
            } else {
                Err("another has the same name".to_owned())
            };
            checked.map_err(|why| query.unusable(&why))
        })
    }

    pub fn files(&mut self) -> impl Iterator<Item = NamedFile<'_>> {
        self.queries.iter_mut().flat_map(|query| {
            let secrets = query.credentials.iter_mut().map(CredentialConfig::file);
            let ca_file = NamedFile::public("context.query.ca_file", &mut query.ca_file);
            secrets.chain(ca_file)
        })
    }
}

impl QueryConfig {
    pub fn unusable(&self, why: &str) -> String {
        format!("cannot use the context.query {:?}: {why}", self.name)
    }

    fn validate(&self, repos: &[&str]) -> Result<(), String> {
        let is_unknown = |name: &&String| !repos.contains(&name.as_str());
        let words = self.description.trim().chars().count();
        if !is_name(&self.name) {
            return Err("its name must be up to 32 letters, digits, `-` and `_`".into());
        } else if !(1..=MAX_DESCRIPTION).contains(&words) {
            return Err(format!(
                "its description must have from 1 to {MAX_DESCRIPTION} characters"
            ));
        } else if self.repos.is_empty() {
            return Err("`repos` must name the repositories whose fixers may ask for it".into());
        } else if let Some(name) = self.repos.iter().find(is_unknown) {
            return Err(format!("no [[repo]] has the name {name:?}"));
        }
        let mut seen = self.fixed_headers()?;
        for credential in &self.credentials {
            let name = credential.header()?;
            if seen.insert(&name, HeaderValue::from_static("")).is_some() {
                return Err(format!("the header {name} is given twice"));
            }
        }
        self.template().map(drop)
    }

    pub fn template(&self) -> Result<Template, String> {
        self.parameters.validate()?;
        let template = Template::parse(&self.url, self.body.as_deref(), &self.parameters)?;
        let origin = template.origin()?;
        if !(origin.is_tls || origin.is_loopback() || self.allow_http) {
            return Err(format!(
                "it would go to {} unencrypted; use https, or set allow_http",
                origin.authority
            ));
        }
        Ok(template)
    }

    pub fn fixed_headers(&self) -> Result<HeaderMap, String> {
        let parse = |(name, value): (&String, &String)| {
            let unfit = |_| format!("the value of the header {name} holds a control character");
            Ok((header_name(name)?, value.parse().map_err(unfit)?))
        };
        self.headers.iter().map(parse).collect()
    }
}
