//! Whether the model can be reached, with this key and under this name. No token is spent.

use super::Finding;
use crate::config::Config;
use crate::proxy::{Api, Backend};
use healhost_sandbox::{Error, Result};
use hyper::StatusCode;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use std::time::Duration;

const SUBJECT: &str = "model";
const TRY: &str = "try one heal with `--fixer agent`";
const REKEY: &str = "put a valid key in `model.key_file`";
const RENAME: &str = "correct `model.name`";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Nothing if no model is configured.
pub async fn examine(config: &Config) -> Option<Finding> {
    let backend = match Backend::new(&config.model, &config.budget) {
        Ok(backend) => backend?,
        Err(why) => {
            let mend =
                "mend `[model]`, and run doctor as root, with the environment that heals have";
            return Some(Finding::warning(SUBJECT, format!("not tried: {why}"), mend));
        }
    };
    let seconds = config.model.connect_timeout + config.model.idle_timeout.min(20);
    let asked = tokio::time::timeout(Duration::from_secs(seconds), ask(&backend)).await;
    let silent = |_| Err(Error::Fault(format!("it did not answer in {seconds} s")));
    Some(asked.unwrap_or_else(silent).unwrap_or_else(|why| {
        let mend = "check `model.url`, `model.ca_file`, HTTPS_PROXY and this host's network";
        Finding::failure(SUBJECT, format!("{}: {why}", backend.describe()), mend)
    }))
}

/// What the provider said, if it refuses the key.
pub async fn refusal_of_model_key(config: &Config) -> Option<String> {
    let finding = examine(config).await?;
    (finding.mend.as_deref() == Some(REKEY)).then_some(finding.detail)
}

async fn ask(backend: &Backend) -> Result<Finding> {
    let (name, model) = (backend.model(), backend.describe());
    let known = || {
        Finding::ok(
            SUBJECT,
            format!("{model} is offered, and no key was refused"),
        )
    };
    match backend.api() {
        Api::Bedrock => {
            backend.reach().await?;
            Ok(untold(&model, "Bedrock's runtime lists no models"))
        }
        // Its list has no aliases, but this call resolves them.
        Api::Anthropic => {
            let path = format!("/v1/models/{}", utf8_percent_encode(name, RESERVED));
            let (status, body) = backend.look_up(&path).await?;
            if status.is_success() && body["id"].is_string() {
                return Ok(known());
            } else if status != StatusCode::NOT_FOUND {
                return Ok(refusal(&model, status, &body));
            }
            // A gateway may lack the call, rather than the model.
            Ok(match names(&backend.look_up("/v1/models").await?.1) {
                Some(names) if names.contains(&name) => known(),
                Some(names) => Finding::failure(SUBJECT, unlisted(&model, &names), RENAME),
                None => refusal(&model, status, &body),
            })
        }
        Api::OpenaiChat | Api::OpenaiResponses => {
            let (status, body) = backend.look_up("/models").await?;
            Ok(match names(&body).filter(|_| status.is_success()) {
                Some(names) if names.contains(&name) => known(),
                // Some servers take any name, and some list models where calls name deployments.
                Some(names) => Finding::warning(
                    SUBJECT,
                    unlisted(&model, &names),
                    format!("{RENAME}, or {TRY}"),
                ),
                None => refusal(&model, status, &body),
            })
        }
    }
}

fn names(list: &Value) -> Option<Vec<&str>> {
    let models = list["data"].as_array()?.iter();
    Some(models.filter_map(|model| model["id"].as_str()).collect())
}

fn unlisted(model: &str, names: &[&str]) -> String {
    let some = names[..names.len().min(8)].join(", ");
    format!("{model} is not listed; among those that are: {some}")
}

fn untold(model: &str, why: &str) -> Finding {
    let detail =
        format!("{model} can be reached, but neither key nor name can be checked for free: {why}");
    Finding::warning(SUBJECT, detail, TRY)
}

/// Only 401 condemns the key. One that may not list models can still be allowed to call them.
fn refusal(model: &str, status: StatusCode, body: &Value) -> Finding {
    let said = body["error"]["message"]
        .as_str()
        .unwrap_or("no list of models");
    let answer = format!("it answered {}, with {said}", status.as_u16());
    match status {
        StatusCode::UNAUTHORIZED => {
            Finding::failure(SUBJECT, format!("{model} refuses the key: {answer}"), REKEY)
        }
        _ => untold(model, &answer),
    }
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
        examine(&toml::from_str(&table).unwrap()).await.unwrap()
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
        assert!(examine(&Config::default()).await.is_none());
    }
}
