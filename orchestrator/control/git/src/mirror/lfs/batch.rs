//! The LFS batch API, at the endpoint that follows from the source's own URL.

use super::client::{Client, Link, with_timeout};
use super::{Cache, FetchError};
use crate::mirror::address::{Address, Server};
use crate::mirror::source::reaching_environment;
use healhost_base::text::one_line;
use healhost_gate::lfs_pointer::Pointer;
use healhost_net::client::{next_chunk, read_at_most};
use serde::Deserialize;
use std::process::Stdio;

/// The most that the large forges take in one request.
const MAX_BATCH: usize = 100;
const MAX_ANSWER: usize = 4 << 20;

#[derive(Deserialize)]
struct BatchResponse {
    objects: Vec<BatchObject>,
}

#[derive(Deserialize)]
struct BatchObject {
    oid: String,
    actions: Option<Actions>,
    error: Option<ObjectError>,
}

#[derive(Deserialize)]
struct Actions {
    download: Option<Link>,
}

#[derive(Deserialize)]
struct ObjectError {
    message: String,
}

pub async fn fetch(
    cache: &Cache,
    address: &Address,
    server: &Server,
    wanted: &[&Pointer],
) -> Result<(), FetchError> {
    let client = Client::new(server, &cache.source).await?;
    let mut rest = wanted;
    while !rest.is_empty() {
        let batch =
            request_batch(&client, address, server, &rest[..rest.len().min(MAX_BATCH)]).await?;
        for done in 0..rest.len().min(MAX_BATCH) {
            match download(cache, &client, &batch, rest[0]).await {
                Ok(()) => rest = &rest[1..],
                // Its link may have expired while those before it were downloaded.
                Err(_) if done > 0 => break,
                Err(why) => return Err(FetchError::of(rest[0])(why)),
            }
        }
    }
    Ok(())
}

async fn request_batch(
    client: &Client<'_>,
    address: &Address,
    server: &Server,
    pointers: &[&Pointer],
) -> Result<Vec<BatchObject>, String> {
    let mut link = endpoint(address, server).await;
    link.href = format!("{}/objects/batch", link.href.trim_end_matches('/'));
    let object = |p: &&Pointer| serde_json::json!({"oid": p.oid(), "size": p.size});
    let objects: Vec<_> = pointers.iter().map(object).collect();
    let request =
        serde_json::json!({"operation": "download", "transfers": ["basic"], "objects": objects});
    let answer = client.send(link, Some(request.to_string())).await?;
    let answer = with_timeout(read_at_most(answer, MAX_ANSWER)).await?;
    // The parser's own words could quote a signed link.
    let answer = serde_json::from_slice::<BatchResponse>(&answer);
    let malformed = |_| format!("{} does not answer as an LFS server does", server.host);
    Ok(answer.map_err(malformed)?.objects)
}

async fn download(
    cache: &Cache,
    client: &Client<'_>,
    batch: &[BatchObject],
    pointer: &Pointer,
) -> Result<(), String> {
    let object = batch.iter().find(|object| object.oid == pointer.oid());
    if let Some(ObjectError { message }) = object.and_then(|object| object.error.as_ref()) {
        let secrets = cache.source.secrets();
        let hide = |text: String, secret: &String| text.replace(secret, "…");
        let secrets = secrets.iter().filter(|secret| !secret.is_empty());
        let message = one_line(&secrets.fold(message.clone(), hide), 200);
        return Err(format!("the server says {message:?}"));
    }
    let link = object.and_then(|object| object.actions.as_ref()?.download.clone());
    let link = link.ok_or("the server offers no download of it")?;
    let mut body = client.send(link, None).await?;
    let mut incoming = cache.receive(pointer)?;
    while let Some(chunk) = with_timeout(next_chunk(&mut body)).await? {
        incoming.push(&chunk)?;
    }
    incoming.finish()
}

async fn endpoint(address: &Address, server: &Server) -> Link {
    let path = address.path();
    let origin = if server.is_http() {
        format!("{}://{}", server.scheme, server.host_and_port())
    } else {
        format!("https://{}", server.host)
    };
    let bare = path.strip_suffix(".git").unwrap_or(&path);
    let href = format!("{origin}/{}.git/info/lfs", bare.trim_start_matches('/'));
    let given = if server.scheme == "ssh" {
        authenticate(server, &path).await
    } else {
        None
    };
    match given.unwrap_or_default() {
        given if given.href.is_empty() => Link { href, ..given },
        given => given,
    }
}

/// Asks an SSH server for a token. Not all of them give one, and a public repository needs none.
async fn authenticate(server: &Server, path: &str) -> Option<Link> {
    // The server's shell reads the path, and not every server understands quotes.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-~+".contains(c);
    let path = Some(path).filter(|path| path.chars().all(is_plain))?;
    let mut ssh = tokio::process::Command::new("sh");
    ssh.env_clear().envs(reaching_environment());
    ssh.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    ssh.args(["-c", r#"eval "exec $GIT_SSH_COMMAND" '"$@"'"#, "sh"]);
    ssh.args(
        server
            .port
            .iter()
            .flat_map(|port| ["-p".to_owned(), port.to_string()]),
    );
    let user = server.user.as_ref();
    let host = server.host.trim_matches(['[', ']']);
    ssh.arg(user.map_or(host.to_owned(), |user| format!("{user}@{host}")));
    ssh.arg(format!("git-lfs-authenticate {path} download"));
    let output = ssh.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = with_timeout(async { output.await.map_err(|cause| cause.to_string()) });
    serde_json::from_slice(&output.await.ok()?.stdout).ok()
}
