//! Gives a worker the controller's image.

use super::Link;
use crate::message::Request;
use crate::streams;
use async_nats::jetstream::object_store::ObjectMetadata;
use healhost_base::{Context, Error, Result};
use healhost_sandbox::{Image, Sandbox};
use std::time::Duration;

const CHUNK_BYTES: usize = 512 << 10;
const FETCH_TIMEOUT: Duration = Duration::from_secs(3600);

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
                let metadata = ObjectMetadata {
                    name: artefact.sha256.clone(),
                    chunk_size: Some(CHUNK_BYTES),
                    ..ObjectMetadata::default()
                };
                let mut file = tokio::fs::File::from_std(own.read_artefact(name)?);
                (blobs.put(metadata, &mut file).await).context("give the broker an image")?;
            }
            let request = Request::FetchImage(manifest.clone());
            self.channel.ask::<()>(&request, FETCH_TIMEOUT).await
        };
        let sent = send.await;
        let _ = self.account.delete_object_store(streams::BLOBS).await;
        sent?;
        let lost = || Error::Internal(format!("the image {} did not arrive", manifest.name));
        self.find_image(sandbox, own).await.ok_or_else(lost)
    }
}
