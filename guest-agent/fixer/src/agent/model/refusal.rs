//! Works out what to do about an error from the model's server. Servers share no error codes, so
//! this reads their messages.

use std::time::Duration;

use serde_json::Value;

use crate::http::Response;

const CONTEXT: [&str; 11] = [
    "context_length",
    "context length",
    "context size",
    "context window",
    "context limit",
    "prompt is too long",
    "input is too long",
    "too many tokens",
    "maximum number of tokens",
    "maximum prompt length",
    "request_too_large",
];
const OUTPUT_CAP: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
const REASONING: [&str; 4] = ["thinking", "reasoning", "signature", "encrypted"];
/// `include` is also a common word, so it counts only where it is written as a name.
const HINTS: [&str; 13] = [
    "cache_control",
    "prompt_cache_key",
    "prompt caching",
    "encrypted_content",
    "encrypted content",
    "'include'",
    "`include`",
    "\"include\"",
    "\"include\\\"",
    ": include\"",
    ": include,",
    "include[",
    "include is ",
];
const TOOLS: [&str; 2] = ["tool", "function"];
/// Phrases that show a 5xx status to be about the request, and not a temporary failure.
const OBJECTIONS: [&str; 12] = [
    "not support",
    "unsupported",
    "not implemented",
    "not allowed",
    "not permitted",
    "unknown field",
    "unknown parameter",
    "unrecognized",
    "must be",
    "requires --",
    "parse tool call",
    "parsing tool call",
];

#[derive(Debug)]
pub struct Refusal {
    /// Absent if no usable answer came.
    status: Option<u16>,
    /// The whole body, in lower case.
    words: String,
    pub message: String,
    pub is_transient: bool,
    pub retry_after: Option<Duration>,
}

impl Refusal {
    pub fn of(response: &Response) -> Refusal {
        let status = response.status;
        let body = String::from_utf8_lossy(&response.body);
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let places = [&json["error"]["message"], &json["error"], &json["message"]];
        let message = places.into_iter().find_map(Value::as_str).unwrap_or(&body);
        let seconds = response.header("retry-after").and_then(|s| s.parse().ok());
        Refusal {
            status: Some(status),
            words: body.to_lowercase(),
            message: format!("HTTP {status}: {message}"),
            // A 200 is here only if its body is not a reply.
            is_transient: matches!(status, 200 | 408 | 409 | 429 | 500..)
                && response.header("x-should-retry") != Some("false"),
            retry_after: seconds.map(Duration::from_secs),
        }
    }

    pub fn unanswered(cause: &std::io::Error) -> Refusal {
        Refusal {
            status: None,
            words: String::new(),
            message: cause.to_string(),
            is_transient: true,
            retry_after: None,
        }
    }

    pub fn is_budget(&self) -> bool {
        self.status == Some(429) && self.words.contains("budget_exhausted")
    }

    pub fn blames_context(&self) -> bool {
        match self.status {
            Some(413) => true,
            // These phrases always blame the request, so no phrase from `OBJECTIONS` is needed.
            Some(500 | 501) => self.says(&CONTEXT),
            _ => self.blames(&CONTEXT),
        }
    }

    pub fn blames_output_cap(&self) -> bool {
        self.blames(&OUTPUT_CAP)
    }

    pub fn blames_reasoning(&self) -> bool {
        self.blames(&REASONING)
    }

    pub fn blames_hints(&self) -> bool {
        self.blames(&HINTS)
    }

    pub fn blames_tools(&self) -> bool {
        self.blames(&TOOLS)
    }

    /// llama.cpp and Ollama answer 500 to some bad requests. A rate limit's message mentions tokens
    /// too, but a smaller request would not help with it.
    fn blames(&self, signs: &[&str]) -> bool {
        match self.status {
            Some(400 | 403 | 404 | 422) => self.says(signs),
            Some(500 | 501) => self.says(signs) && self.says(&OBJECTIONS),
            _ => false,
        }
    }

    fn says(&self, signs: &[&str]) -> bool {
        signs.iter().any(|sign| self.words.contains(sign))
    }
}
