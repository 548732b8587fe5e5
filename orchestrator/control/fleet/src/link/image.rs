//! Gives a worker the controller's image.

use super::Link;
use crate::message::Request;
use crate::streams;
use async_nats::jetstream::object_store::ObjectMetadata;
use healhost_base::{Context, Error, Result};
use healhost_sandbox::{Image, Sandbox};
use std::time::Duration;
use tokio::io::AsyncReadExt;

const CHUNK_BYTES: usize = 512 << 10;
const SLOWEST_BYTES_PER_SEC: u64 = 256 << 10;

impl Link {
    /// The worker's copy of `own`, if it has one. `sandbox` is the worker's.
    pub async fn find_image(&self, sandbox: &Sandbox, own: &Image) -> Option<Image> {
        for name in [&own.manifest.received_name(), &own.manifest.name] {
            if let Ok(mut image) = sandbox.open_image(name).await
                && image.manifest.digest() == own.manifest.digest()
            {
                // The digest does not cover the name, which goes into the proof.
                image.manifest.clone_from(&own.manifest);
                return Some(image);
            }
        }
        None
    }

    /// Sends `own` through the worker's blobs. The caller keeps other processes from doing the same.
    pub async fn send_image(&self, sandbox: &Sandbox, own: &Image) -> Result<Image> {
        let blobs = streams::blobs(&self.account).await?;
        let manifest = &own.manifest;
        let send = async {
            for (name, artefact) in &manifest.artefacts {
                let mut file = tokio::fs::File::from_std(own.read_artefact(name)?);
                for name in streams::pieces(&artefact.sha256, artefact.bytes) {
                    let metadata = ObjectMetadata {
                        name,
                        chunk_size: Some(CHUNK_BYTES),
                        ..ObjectMetadata::default()
                    };
                    let mut piece = (&mut file).take(streams::PIECE_BYTES);
                    (blobs.put(metadata, &mut piece).await).context("give the broker an image")?;
                }
            }
            let request = Request::FetchImage(manifest.clone());
            let limit = Duration::from_secs(600 + manifest.bytes() / SLOWEST_BYTES_PER_SEC);
            self.channel.ask::<()>(&request, limit).await
        };
        let sent = send.await;
        let _ = self.account.delete_object_store(streams::BLOBS).await;
        sent?;
        let lost = || Error::Internal(format!("the image {} did not arrive", manifest.name));
        self.find_image(sandbox, own).await.ok_or_else(lost)
    }
}
