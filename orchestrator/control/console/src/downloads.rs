//! Replies that are files: a patch, a proof and the audit trail.

use crate::app::{App, Visitor};
use crate::problem::{Problem, Result};
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use healhost_controller::api::{Api, Artifact, audit_export};
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use tokio::sync::mpsc;

pub const PATCH_TYPE: &str = "text/x-diff";
pub const PROOF_TYPE: &str = "application/json";
pub const TRAIL_TYPE: &str = "application/jsonl";

const CHUNK_BYTES: usize = 64 << 10;

pub async fn patch(visitor: Visitor, Path(id): Path<String>) -> Result<Response> {
    let patch = visitor.api.artifact(id, Artifact::Patch).await?;
    Ok(attachment("fix.patch", PATCH_TYPE, patch.into()))
}

pub async fn proof(visitor: Visitor, Path(id): Path<String>) -> Result<Response> {
    let proof = visitor.api.artifact(id, Artifact::Proof).await?;
    Ok(attachment("proof.json", PROOF_TYPE, proof.into()))
}

/// A fault on the way breaks the connection, so that a cut export does not pass for a whole one.
pub async fn audit_trail(State(app): State<Arc<App>>, visitor: Visitor) -> Result<Response> {
    let export = audit_export(&visitor.api.caller, &app.root)?;
    let busy = |_| Problem::new(StatusCode::TOO_MANY_REQUESTS, "another export is running");
    let turn = app.export_turn.clone().try_acquire_owned().map_err(busy)?;
    let (sender, mut chunks) = mpsc::channel(4);
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        if let Err(why) = export(BufWriter::with_capacity(
            CHUNK_BYTES,
            Chunks(sender.clone()),
        )) {
            tracing::error!("console: {why}");
            drop(sender.blocking_send(Err(io::Error::other(why))));
        }
    });
    let stream = futures_util::stream::poll_fn(move |context| chunks.poll_recv(context));
    Ok(attachment(
        "trail.jsonl",
        TRAIL_TYPE,
        Body::from_stream(stream),
    ))
}

fn attachment(name: &str, kind: &'static str, body: Body) -> Response {
    let disposition = [(
        CONTENT_DISPOSITION,
        format!("attachment; filename=\"{name}\""),
    )];
    ([(CONTENT_TYPE, kind)], disposition, body).into_response()
}

struct Chunks(mpsc::Sender<io::Result<Bytes>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(Bytes::copy_from_slice(bytes)));
        sent.map_or(Err(io::ErrorKind::BrokenPipe.into()), |()| Ok(bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
