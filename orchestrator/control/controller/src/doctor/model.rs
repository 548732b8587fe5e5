//! Whether each model can be reached, with its key and under its name. No token is spent.

use super::Finding;
use healhost_base::{Error, Result};
use healhost_config::Config;
use healhost_model_proxy::{Api, Backend, ModelConfig, ModelRole};
use healhost_net::process_variable;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::StatusCode;
use serde_json::Value;
use std::time::Duration;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// What asking a provider showed.
enum Probe {
    KeyRefused(Finding),
    Other(Finding),
}

/// One finding for each model that is configured, with its table as the subject.
pub async fn examine(config: &Config) -> Vec<Finding> {
    let probes = probe_all(config).await.into_iter();
    probes
        .map(|(Probe::KeyRefused(finding) | Probe::Other(finding))| finding)
        .collect()
}

/// What a provider said, if one refuses its key.
pub async fn refusal_of_model_key(config: &Config) -> Option<String> {
    probe_all(config)
        .await
        .into_iter()
        .find_map(|probe| match probe {
            Probe::KeyRefused(finding) => Some(finding.detail),
            Probe::Other(_) => None,
        })
}

async fn probe_all(config: &Config) -> Vec<Probe> {
    let mut probes = Vec::from_iter(probe(ModelRole::Fixer, &config.model, config).await);
    if let Some(opinion) = &config.second_opinion {
        probes.extend(probe(ModelRole::Reviewer, opinion.model(), config).await);
    }
    probes
}

async fn probe(role: ModelRole, model: &ModelConfig, config: &Config) -> Option<Probe> {
    let table = role.table();
    let backend = match Backend::for_role(role, model, &config.budget, &process_variable) {
        Ok(backend) => backend?,
        Err(why) => {
            let mend = format!(
                "mend `[{table}]`, and run doctor as root, with the environment that heals have"
            );
            return Some(Probe::Other(Finding::warning(
                table,
                format!("not tried: {why}"),
                mend,
            )));
        }
    };
    let seconds = model.connect_timeout + model.idle_timeout.min(20);
    let asked = tokio::time::timeout(Duration::from_secs(seconds), ask(role, &backend)).await;
    let silent = |_| Err(Error::Internal(format!("it did not answer in {seconds} s")));
    Some(asked.unwrap_or_else(silent).unwrap_or_else(|why| {
        let mend =
            format!("check `{table}.url`, `{table}.ca_file`, HTTPS_PROXY and this host's network");
        Probe::Other(Finding::failure(
            table,
            format!("{}: {why}", backend.describe()),
            mend,
        ))
    }))
}

async fn ask(role: ModelRole, backend: &Backend) -> Result<Probe> {
    let table = role.table();
    let name = backend.model();
    let model = backend.describe();
    let known = || Finding::ok(table, format!("{model} is offered, and no key was refused"));
    let rename = format!("correct `{table}.name`");
    let finding = match backend.api() {
        Api::Bedrock => {
            backend.reach().await?;
            unchecked(role, &model, "Bedrock's runtime lists no models")
        }
        // Its list has no aliases, but this call resolves them.
        Api::Anthropic => {
            let path = format!("/v1/models/{}", utf8_percent_encode(name, RESERVED));
            let (status, body) = backend.look_up(&path).await?;
            if status.is_success() && body["id"].is_string() {
                return Ok(Probe::Other(known()));
            } else if status != StatusCode::NOT_FOUND {
                return Ok(refusal(role, &model, status, &body));
            }
            // A gateway may lack the call, rather than the model.
            match names(&backend.look_up("/v1/models").await?.1) {
                Some(names) if names.contains(&name) => known(),
                Some(names) => Finding::failure(table, unlisted(&model, &names), rename),
                None => return Ok(refusal(role, &model, status, &body)),
            }
        }
        Api::OpenaiChat | Api::OpenaiResponses => {
            let (status, body) = backend.look_up("/models").await?;
            match names(&body).filter(|_| status.is_success()) {
                Some(names) if names.contains(&name) => known(),
                // Some servers take any name, and some list models where calls name deployments.
                Some(names) => Finding::warning(
                    table,
                    unlisted(&model, &names),
                    format!("{rename}, or {}", trial(role)),
                ),
                None => return Ok(refusal(role, &model, status, &body)),
            }
        }
    };
    Ok(Probe::Other(finding))
}

fn names(list: &Value) -> Option<Vec<&str>> {
    let models = list["data"].as_array()?.iter();
    Some(models.filter_map(|model| model["id"].as_str()).collect())
}

fn unlisted(model: &str, names: &[&str]) -> String {
    let some = names[..names.len().min(8)].join(", ");
    format!("{model} is not listed; among those that are: {some}")
}

fn trial(role: ModelRole) -> &'static str {
    match role {
        ModelRole::Fixer => "try one heal with `--fixer agent`",
        ModelRole::Reviewer => "try one heal, and read its `opinion` event",
    }
}

fn unchecked(role: ModelRole, model: &str, why: &str) -> Finding {
    let detail =
        format!("{model} can be reached, but neither key nor name can be checked for free: {why}");
    Finding::warning(role.table(), detail, trial(role))
}

/// Only 401 shows that the key is bad. A key that may not list models may still call them.
fn refusal(role: ModelRole, model: &str, status: StatusCode, body: &Value) -> Probe {
    let said = body["error"]["message"]
        .as_str()
        .unwrap_or("no list of models");
    let answer = format!("it answered {}, with {said}", status.as_u16());
    if status != StatusCode::UNAUTHORIZED {
        return Probe::Other(unchecked(role, model, &answer));
    }
    let detail = format!("{model} refuses the key: {answer}");
    let mend = format!("put a valid key in `{}.key_file`", role.table());
    Probe::KeyRefused(Finding::failure(role.table(), detail, mend))
}

#[cfg(test)]
mod tests {
    use super::*;
    use healhost_scripted_model::{Reply, Server};
    use serde_json::json;

    const KEY: &str = "a-key-that-no-finding-shows";

    /// It has the model `big`, which Anthropic's call also knows as `big-latest`.
    fn provider() -> Server {
        Server::start(|request| {
            let key = (request
                .header("x-api-key")
                .or(request.header("authorization")))
            .unwrap_or_default();
            let error = |status| Reply::status(status, json!({"error": {"message": key}}));
            match &*request.path {
                _ if !key.ends_with(KEY) => error(401),
                "/v1/models" | "/models" => Reply::status(200, json!({"data": [{"id": "big"}]})),
                "/v1/models/big-latest" => Reply::status(200, json!({"id": "big"})),
                "/scoped/models" => error(403),
                "/page/models" => Reply::status(200, "<html>"),
                "/silent/models" => Reply::hang(),
                _ => error(404),
            }
        })
    }

    async fn finding(url: &str, api: &str, name: &str, key: &str) -> Finding {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), key).unwrap();
        let table = format!(
            "[model]\nurl = '{url}'\napi = '{api}'\nname = '{name}'\nkey_file = {:?}\n\
             connect_timeout = 1\nidle_timeout = 1",
            file.path()
        );
        examine(&toml::from_str(&table).unwrap()).await.remove(0)
    }

    #[tokio::test]
    async fn each_model_is_asked_with_its_own_key_and_a_refusal_names_its_table() {
        let (server, root) = (provider(), tempfile::tempdir().unwrap());
        let table = |name: &str, key: &str| {
            let (file, url) = (root.path().join(name), server.url());
            std::fs::write(&file, key).unwrap();
            format!(
                "[{name}]\nurl = '{url}'\napi = 'anthropic'\nname = 'big'\nkey_file = {file:?}\n"
            )
        };
        for (key, mend) in [
            (KEY, None),
            (
                "another-key",
                Some("put a valid key in `second_opinion.key_file`"),
            ),
        ] {
            let tables = table("model", KEY) + &table("second_opinion", key);
            let config = toml::from_str(&tables).unwrap();
            let found = examine(&config).await;
            let found: Vec<_> = found
                .iter()
                .map(|it| (&*it.subject, it.mend.as_deref()))
                .collect();
            assert_eq!(found, [("model", None), ("second_opinion", mend)]);
            assert_eq!(
                refusal_of_model_key(&config).await.is_some(),
                mend.is_some()
            );
        }
    }

    #[tokio::test]
    async fn key_and_name_are_checked_where_they_can_be_and_nothing_is_spent_or_shown() {
        let (server, wrong) = (provider(), &*format!("{KEY}-not"));
        for (path, api, name, key, level, words) in [
            ("", "anthropic", "big-latest", KEY, "ok", "is offered"),
            ("", "anthropic", "big", KEY, "ok", "is offered"),
            (
                "",
                "anthropic",
                "bug",
                KEY,
                "failure",
                "those that are: big",
            ),
            ("", "anthropic", "big", wrong, "failure", "refuses the key"),
            (
                "/gateway",
                "anthropic",
                "big",
                KEY,
                "warning",
                "answered 404",
            ),
            ("", "openai-chat", "big", KEY, "ok", "is offered"),
            ("", "openai-chat", "bug", KEY, "warning", "is not listed"),
            (
                "",
                "openai-responses",
                "big",
                wrong,
                "failure",
                "refuses the key",
            ),
            (
                "/scoped",
                "openai-chat",
                "big",
                KEY,
                "warning",
                "answered 403",
            ),
            (
                "/page",
                "openai-chat",
                "big",
                KEY,
                "warning",
                "no list of models",
            ),
            (
                "/silent",
                "openai-chat",
                "big",
                KEY,
                "failure",
                "did not answer",
            ),
            ("", "bedrock", "big", KEY, "warning", "can be reached"),
            ("", "anthropic", "big", "", "warning", "not tried"),
        ] {
            let found = finding(&(server.url() + path), api, name, key).await;
            let is_right = found.level == level && found.detail.contains(words);
            assert!(
                is_right && !found.detail.contains(KEY),
                "{api} {name}: {found:?}"
            );
        }
        assert!(
            server
                .requests()
                .iter()
                .all(|request| request.method == "GET")
        );
        assert_eq!(server.counted(), 0);
    }

    #[tokio::test]
    async fn a_server_that_is_down_fails_and_no_model_is_no_finding() {
        // Bound, so that the port is nobody else's, but not listening.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        for api in ["anthropic", "bedrock"] {
            assert!(finding(&url, api, "big", KEY).await.is_failure());
        }
        assert!(examine(&Config::default()).await.is_empty());
    }
}
