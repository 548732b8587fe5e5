//! Passes an image from the worker's blobs to its sandbox daemon, which checks every digest.

use crate::streams::{BLOBS, pieces};
use async_nats::jetstream;
use healhost_base::{Context, Result};
use healhost_sandbox::{Manifest, Relay};

pub async fn fetch(account: &jetstream::Context, relay: &Relay, manifest: Manifest) -> Result<()> {
    let action = format!("fetch the image {}", manifest.name);
    tracing::info!("fetching the image {}", manifest.name);
    let blobs = account.get_object_store(BLOBS).await.context(&action)?;
    let (image, mut sink) = relay.receive_image(manifest.clone())?;
    let write = async move {
        for artefact in manifest.artefacts.values() {
            for name in pieces(&artefact.sha256, artefact.bytes) {
                let mut blob = blobs.get(name).await.context(&action)?;
                tokio::io::copy(&mut blob, &mut sink)
                    .await
                    .context(&action)?;
            }
        }
        Ok(())
    };
    tokio::try_join!(image.store(), write).map(drop)
}
