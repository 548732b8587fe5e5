//! The API contract detector: one response's status and shape, with its values discarded.

mod compare;
mod file;
mod shape;
#[cfg(test)]
mod tests;

use healhost_base::text::one_line;
use healhost_fixer::http::Response;
use healhost_jobs::detector::{Contract, RECORDED};
use serde_json::Value;

use crate::failure::Failure;
use crate::recording;
use crate::request::Request;
use crate::server;
use compare::Breaches;
use file::Recorded;
use shape::Shape;

const MAX_SHOWN: usize = 50;

pub fn run(options: &Contract) -> Result<String, Failure> {
    let recorded = recording::read(&options.file, Recorded::parse)?;
    server::with(&options.common(), |server| {
        let request = Request {
            method: options.method.as_deref(),
            target: &server.address.target,
            headers: options.headers.clone(),
            body: options.body.as_deref(),
        };
        let response = server.ask(&request)?;
        let asked = format!("{} {}", request.method(), request.target);
        let Some(recorded) = &recorded else {
            return record(&response, &options.maps, &asked);
        };
        let breaches = breaches(recorded, &response, options.strict);
        let Some((path, first)) = breaches.first_key_value() else {
            return Ok(format!("{asked} keeps the contract {}", options.file));
        };
        let more = match breaches.len() - 1 {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        // `revert` reads such lines as failed tests, and so can tell one breach from another.
        let lines = breaches.iter().take(MAX_SHOWN);
        let lines = lines.map(|(path, breach)| format!("FAIL: {path} - {breach}\n"));
        let summary = format!("{asked} breaks {}: {path} {first}{more}", options.file);
        Err(Failure::red(summary)
            .after(&lines.collect::<String>())
            .after(&format!("The response began: {}", beginning(&response))))
    })
}

fn breaches(recorded: &Recorded, response: &Response, strict: bool) -> Breaches {
    let was = recorded.status;
    let is = response.status;
    let (path, breach) = match body(response) {
        // An error's body would break every line, and say nothing more.
        _ if was != is => ("status", format!("is {is}, not {was}")),
        Ok(body) => return compare::breaches(&recorded.shape, body.as_ref(), strict),
        Err(why) => ("$", format!("is not JSON: {why}")),
    };
    Breaches::from([(path.to_owned(), breach)])
}

fn record(response: &Response, maps: &[String], asked: &str) -> Result<String, Failure> {
    let status = response.status;
    let cannot = |why: String| {
        Failure::red(format!("cannot record {asked}: {why}"))
            .after(&format!("The response began: {}", beginning(response)))
    };
    if status >= 500 {
        return Err(cannot(format!("its status is {status}")));
    }
    let body = body(response).map_err(|why| cannot(format!("status {status}, not JSON: {why}")))?;
    let shape = Shape::of(body.as_ref(), maps).map_err(cannot)?;
    recording::leave(RECORDED, Recorded { status, shape }.to_text().as_bytes())?;
    Ok(format!("{asked} answered {status}"))
}

fn body(response: &Response) -> serde_json::Result<Option<Value>> {
    // Clients expect UTF-8, so a body in UTF-16 breaks the contract and is not decoded.
    let body = response.body.strip_prefix("\u{feff}".as_bytes());
    match body.unwrap_or(&response.body).trim_ascii() {
        [] => Ok(None),
        json => serde_json::from_slice(json).map(Some),
    }
}

fn beginning(response: &Response) -> String {
    let start = response.body.get(..2000).unwrap_or(&response.body);
    one_line(&String::from_utf8_lossy(start), 500)
}
