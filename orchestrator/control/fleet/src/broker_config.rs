//! The configuration of nats-server. It is JSON, which the server reads as its own format.
//!
//! Each worker has an account of its own. Rights to subjects would not be enough in a shared one,
//! since the server sends its replies to whatever subject a client names.

use crate::authority::{CONTROLLER, SYSTEM, controller_user, worker_user};
use crate::streams::{BLOBS, JOBS, MAX_LEASE, REPORT, RESULT, WORKER};
use healhost_domain::fleet::{Enrolment, Workers};
use serde_json::{Map, Value, json};

/// The broker's files, which are in one directory.
pub const FILE: &str = "nats.conf";
pub const AUTHORITY_FILE: &str = "authority.pem";
pub const CERTIFICATE_FILE: &str = "broker.pem";
pub const KEY_FILE: &str = "broker.key";
/// Where a user asks what its own rights are.
pub const USER_INFO: &str = "$SYS.REQ.USER.INFO";
/// How the name of a worker's account starts.
pub const WORKER_ACCOUNT: &str = "worker-";

pub fn account_name(name: &str, enrolment: &Enrolment) -> String {
    format!("{WORKER_ACCOUNT}{name}-{}", enrolment.serial)
}

pub fn render(port: u16, workers: &Workers) -> String {
    let mut accounts = Map::new();
    let mut imports = Vec::new();
    for (name, enrolment) in workers {
        let account = account_name(name, enrolment);
        // The broker adds the name, so a worker cannot report as another.
        let to = format!("{REPORT}.{name}");
        imports.push(json!({"stream": {"account": account, "subject": REPORT}, "to": to}));
        let settings = json!({
            "jetstream": {"max_consumers": 16384},
            "limits": {"max_subscriptions": 16384},
            "exports": [{"stream": REPORT, "accounts": ["controller"]}],
            "users": [
                {"user": worker_user(name, enrolment), "permissions": worker_rights()},
                {"user": controller_user(name, enrolment)},
            ],
        });
        accounts.insert(account, settings);
    }
    let own = json!({"jetstream": "enabled", "users": [{"user": CONTROLLER}], "imports": imports});
    accounts.insert("controller".to_owned(), own);
    accounts.insert("system".to_owned(), json!({"users": [{"user": SYSTEM}]}));
    let config = json!({
        "port": port,
        "tls": {
            "ca_file": AUTHORITY_FILE,
            "cert_file": CERTIFICATE_FILE,
            "key_file": KEY_FILE,
            "verify_and_map": true,
            "handshake_first": true,
            "timeout": 10,
        },
        "jetstream": {"sync_interval": "always"},
        // A worker that is slow, or paused, keeps its connection for as long as any lease.
        "write_deadline": format!("{}s", MAX_LEASE.as_secs()),
        "system_account": "system",
        "accounts": accounts,
    });
    format!("# `healhost fleet` writes this file anew at each change.\n{config:#}\n")
}

/// It may take its jobs, send its results and reports, and read its blobs.
pub fn worker_rights() -> Value {
    json!({
        "publish": {"allow": [
            REPORT,
            format!("{RESULT}.*"),
            format!("$JS.API.CONSUMER.INFO.{JOBS}.{WORKER}"),
            format!("$JS.API.CONSUMER.MSG.NEXT.{JOBS}.{WORKER}"),
            format!("$JS.API.STREAM.INFO.OBJ_{BLOBS}"),
            format!("$JS.API.DIRECT.GET.OBJ_{BLOBS}.>"),
            format!("$JS.API.CONSUMER.CREATE.OBJ_{BLOBS}"),
            format!("$JS.API.CONSUMER.CREATE.OBJ_{BLOBS}.>"),
            // Later servers put more tokens before the stream's name in these two.
            "$JS.ACK.>",
            "$JS.FC.>",
            USER_INFO,
        ]},
        "subscribe": {"allow": ["_INBOX.>"]},
    })
}
