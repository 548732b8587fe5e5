//! Makes a route and its OpenAPI description from the same types, so that the two cannot differ.

use crate::app::{App, Visitor};
use crate::problem::{Problem, Result};
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::Arc;

const ROOT: &str = "/api/v1";

/// What a route gets.
pub struct Call<T> {
    pub app: Arc<App>,
    pub visitor: Visitor,
    /// The path's parameter, if it has one.
    pub subject: String,
    /// The query of a GET, or the body of a POST.
    pub input: T,
}

#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

/// The body of every reply that is no success.
#[derive(Serialize, JsonSchema)]
pub struct Failure {
    pub error: String,
}

pub struct Routes {
    router: Router<Arc<App>>,
    paths: Value,
    schemas: SchemaGenerator,
}

impl Default for Routes {
    fn default() -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        Self {
            router: Router::new(),
            paths: json!({}),
            schemas: settings.into_generator(),
        }
    }
}

impl Routes {
    pub fn get<I, O, F>(
        mut self,
        path: &str,
        summary: &str,
        answer: impl Fn(Call<I>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        O: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<O>> + Send,
    {
        let fields = I::json_schema(&mut self.schemas).to_value()["properties"].take();
        let fields = fields.as_object().into_iter().flatten();
        let parameters = fields.map(|(name, schema)| {
            let mut schema = schema.clone();
            // A query has no null: a parameter is left out.
            schema["type"] = schema["type"][0].take();
            json!({"name": name, "in": "query", "schema": schema})
        });
        let operation = json!({"summary": summary, "parameters": parameters.collect::<Value>()});
        let handler = move |State(app), visitor, subject: Option<Path<String>>, Query(input)| {
            let answered = answer(call(app, visitor, subject, input));
            async move { answered.await.map(Json) }
        };
        let content = self.json_of::<O>();
        self.add(path, ("get", get(handler)), operation, content)
    }

    pub fn post<I, O, F>(
        mut self,
        path: &str,
        summary: &str,
        answer: impl Fn(Call<I>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        I: DeserializeOwned + JsonSchema + Send + 'static,
        O: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<O>> + Send,
    {
        let body = json!({"content": self.json_of::<I>()});
        let operation = json!({"summary": summary, "requestBody": body});
        let handler = move |State(app), visitor, subject: Option<Path<String>>, body: Bytes| {
            let answered = parse(&body).map(|input| answer(call(app, visitor, subject, input)));
            async move { answered?.await.map(Json) }
        };
        let content = self.json_of::<O>();
        self.add(path, ("post", post(handler)), operation, content)
    }

    pub fn file<T: 'static>(
        self,
        path: &str,
        summary: &str,
        media_type: &str,
        handler: impl Handler<T, Arc<App>>,
    ) -> Self {
        let (operation, content) = (json!({"summary": summary}), json!({media_type: {}}));
        self.add(path, ("get", get(handler)), operation, content)
    }

    /// Adds the route of the description itself, which anyone may read.
    pub fn finish(mut self) -> Router<Arc<App>> {
        let description = json!({
            "openapi": "3.1.0",
            "info": {"title": "healhost console", "version": env!("CARGO_PKG_VERSION")},
            "security": [{"token": []}],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        });
        (self.router).route(&format!("{ROOT}/openapi.json"), get(Json(description)))
    }

    fn json_of<T: JsonSchema>(&mut self) -> Value {
        json!({"application/json": {"schema": self.schemas.subschema_for::<T>()}})
    }

    fn add(
        mut self,
        path: &str,
        (method, route): (&str, MethodRouter<Arc<App>>),
        mut operation: Value,
        content: Value,
    ) -> Self {
        let refusal = "401 without a token, 403 without the right, 404 for what the caller may not \
                       see, 409 if the state of things refuses it, 429 over the rate limit";
        operation["responses"] = json!({
            "200": {"description": "Done", "content": content},
            "4XX": {"description": refusal, "content": self.json_of::<Failure>()},
        });
        let path = format!("{ROOT}{path}");
        if let Some(name) = path.split(['{', '}']).nth(1) {
            self.paths[&path]["parameters"] = json!([{
                "name": name, "in": "path", "required": true,
                "schema": {"type": "string", "minLength": 1},
                "description": "A slash in it is written %2F",
            }]);
        }
        self.paths[&path][method] = operation;
        self.router = self.router.route(&path, route);
        self
    }
}

fn call<T>(app: Arc<App>, visitor: Visitor, subject: Option<Path<String>>, input: T) -> Call<T> {
    Call {
        app,
        visitor,
        subject: subject.map(|Path(subject)| subject).unwrap_or_default(),
        input,
    }
}

/// No body is an empty object.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    let parsed = serde_json::from_slice(if body.is_empty() { b"{}" } else { body });
    parsed.map_err(|why| {
        Problem::new(
            StatusCode::BAD_REQUEST,
            format!("cannot read the body: {why}"),
        )
    })
}
