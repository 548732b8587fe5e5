//! `healhost-fixer context`: asks the host for one of the operator's queries.

use std::ffi::OsString;
use std::io::Write;
use std::time::{Duration, Instant};

use healhost_jobs::context::{ROUTE, URL_VARIABLE};
use serde_json::{Map, json};

use crate::http::{self, Url};

const USAGE: &str = "usage: $HEALHOST_CONTEXT [NAME [KEY=VALUE]...]";
/// Longer than the host's own limit, which should be the one that ends a slow query.
const TIMEOUT: Duration = Duration::from_secs(1500);

/// Returns 0 with the reply on `out`, 1 if the host or the service refused, and 2 for a fault.
pub fn run(args: &[OsString], url: Option<&str>, out: &mut dyn Write, err: &mut dyn Write) -> u8 {
    let (status, text) = match ask(args, url) {
        Ok(answer) => (u8::from(answer.status != 200), answer.body),
        Err(why) => (2, format!("{why}\n").into_bytes()),
    };
    // The reader may be `head`, which leaves when it has had enough.
    let _ = match status {
        0 => out.write_all(&text),
        _ => err.write_all(&text),
    };
    status
}

fn ask(args: &[OsString], url: Option<&str>) -> Result<http::Response, String> {
    let mut args = args.iter().map(|arg| arg.to_string_lossy());
    let name = args
        .next()
        .filter(|name| !matches!(&**name, "-h" | "--help"));
    let mut parameters = Map::new();
    for arg in args {
        let (key, value) = arg.split_once('=').ok_or(USAGE)?;
        if parameters.insert(key.to_owned(), value.into()).is_some() {
            return Err(format!("{key} is given twice"));
        }
    }
    let url = url.and_then(Url::parse);
    let url = url.ok_or(format!(
        "no query is offered here: {URL_VARIABLE} holds no URL"
    ))?;
    let question = json!({"name": name, "parameters": parameters}).to_string();
    http::post(&url, ROUTE, &[], &question, Instant::now() + TIMEOUT)
        .map_err(|cause| format!("cannot ask the host: {cause}"))
}
