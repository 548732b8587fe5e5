//! A server on loopback that gives out a directory's repositories, and remembers who asked.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// `bot:hush`, as it is sent.
pub const CREDENTIALS: &str = "Ym90Omh1c2g=";

pub struct Forge {
    pub address: String,
    heads: Arc<Mutex<Vec<String>>>,
    /// The end of a path, and the status line and body that it is answered with.
    answers: Arc<Mutex<Vec<[String; 3]>>>,
}

impl Forge {
    pub fn serve(directory: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let forge = Self {
            address: listener.local_addr().unwrap().to_string(),
            heads: Arc::default(),
            answers: Arc::default(),
        };
        let (heads, answers) = (forge.heads.clone(), forge.answers.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (mut reader, mut head) = (BufReader::new(&stream), String::new());
                while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).unwrap() > 0 {}
                let length = head
                    .lines()
                    .find_map(|l| l.strip_prefix("content-length: "));
                let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
                reader.read_exact(&mut body).unwrap();
                let path = head.split([' ', '?']).nth(1).unwrap_or("/");
                let answers = answers.lock().unwrap();
                let answer = answers.iter().rfind(|[end, ..]| path.ends_with(end));
                let file = std::fs::read(directory.join(path[1..].replace(".git/", "/.git/")));
                let (status, body) = match (answer, file) {
                    (Some([_, status, body]), _) => (&**status, body.clone().into_bytes()),
                    (None, Ok(file)) => ("200 -", file),
                    (None, Err(_)) => ("404 -", Vec::new()),
                };
                heads.lock().unwrap().push(head);
                let head = format!(
                    "HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        forge
    }

    pub fn answer(&self, end: &str, status: &str, body: &str) {
        let answer = [end, status, body].map(str::to_owned);
        self.answers.lock().unwrap().push(answer);
    }

    /// The heads of the requests that hold every one of `words`.
    pub fn asked(&self, words: &[&str]) -> usize {
        let heads = self.heads.lock().unwrap();
        let has_all = |head: &&String| words.iter().all(|word| head.contains(word));
        heads.iter().filter(has_all).count()
    }
}
