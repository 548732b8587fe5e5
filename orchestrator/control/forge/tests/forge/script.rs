//! A server that answers whatever a test says, which GitHub's description would not allow.

use healhost_forge::{Forge, ForgeConfig, Kind};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use tempfile::TempDir;

pub const TOKEN: &str = "plain-words-of-a-token";
pub const REPO: &str = "acme/app";
pub const COMMIT: &str = "0123456789012345678901234567890123456789";

pub struct Script {
    pub url: String,
    pub home: TempDir,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Script {
    /// Each request gets the next answer, on a connection of its own.
    pub fn of(answers: impl IntoIterator<Item = String, IntoIter: Send + 'static>) -> Self {
        let mut answers = answers.into_iter();
        Self::with(move |socket| {
            let answer = answers.next().unwrap_or_else(|| reply(418, "", ""));
            let _ = socket.write_all(answer.as_bytes());
        })
    }

    pub fn with(mut answer: impl FnMut(&mut TcpStream) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let seen = requests.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let request = read(&socket);
                seen.lock().unwrap().push(request);
                answer(&mut socket);
            }
        });
        let home = TempDir::new().unwrap();
        std::fs::write(home.path().join("token"), TOKEN).unwrap();
        Self {
            url,
            home,
            requests,
        }
    }

    pub fn config(&self, kind: Kind) -> ForgeConfig {
        ForgeConfig {
            kind,
            url: self.url.clone(),
            token_file: Some(self.home.path().join("token")),
            ..ForgeConfig::default()
        }
    }

    pub fn client(&self, kind: Kind) -> Box<dyn Forge> {
        healhost_forge::open(
            &self.config(kind),
            Some(&self.home.path().join("cache")),
            true,
        )
        .unwrap()
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn read(socket: &TcpStream) -> String {
    let (mut reader, mut request) = (BufReader::new(socket), String::new());
    while !request.ends_with("\r\n\r\n") && reader.read_line(&mut request).is_ok_and(|n| n > 0) {}
    let length = request
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "));
    let length = length.map_or(0, |length| length.parse().unwrap());
    reader.take(length).read_to_string(&mut request).unwrap();
    request
}

/// Each of `headers` ends with a line break.
pub fn reply(status: u16, headers: &str, body: impl ToString) -> String {
    let body = body.to_string();
    format!(
        "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}",
        body.len()
    )
}

pub fn ok(body: impl ToString) -> String {
    reply(200, "", body)
}

pub fn repository() -> Value {
    json!({ "default_branch": "main", "private": true })
}

pub fn pull(number: u64, branch: &str) -> Value {
    let side = |name| json!({ "ref": name, "sha": COMMIT, "repo": { "full_name": REPO } });
    json!({
        "number": number, "state": "open", "draft": false, "title": "Mend it",
        "head": side(branch), "base": side("main"),
    })
}
