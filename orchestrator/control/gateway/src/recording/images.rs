//! Pulls a container image, and stores it as a tar file of an OCI layout. No layer is opened.

use super::{Recorder, in_background};
use crate::hosts::Origin;
use crate::state::State;
use futures_util::TryStreamExt;
use healhost_base::sha256;
use healhost_domain::downloads::Fetch;
use healhost_jobs::recording::Image;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::manifest::{
    IMAGE_CONFIG_MEDIA_TYPE, IMAGE_DOCKER_LAYER_GZIP_MEDIA_TYPE, IMAGE_LAYER_GZIP_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE, OciDescriptor, OciImageManifest,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::json;
use std::fmt::Display;
use std::io;
use std::sync::Arc;
use tempfile::NamedTempFile;
use tokio_rustls::rustls::crypto::aws_lc_rs;

impl Recorder {
    pub(super) async fn image(&self, name: &str, state: &Arc<State>) -> Result<Image, String> {
        let mut reference: Reference = name.parse().map_err(text)?;
        let config = &state.rules.config;
        let mirror = config.image_mirrors.get(reference.registry());
        if let Some(mirror) = mirror {
            reference.set_mirror_registry(mirror.clone());
        }
        let origin = Origin::parse(true, reference.resolve_registry())?;
        // A registry sends its client on to any host for tokens and layers, so it must be one that
        // the operator trusts with that.
        let registry = reference.registry();
        if mirror.is_none() && !config.image_registries.iter().any(|it| it == registry) {
            return Err(format!("{registry} is not in gateway.image_registries"));
        }
        let client = client(&origin, state)?;
        let pulled = client.pull_image_manifest(&reference, &RegistryAuth::Anonymous);
        let (manifest, digest) = pulled.await.map_err(text)?;
        let archive = match self.store.recall(&digest) {
            Some(archive) => archive,
            None => {
                let mut blobs = Vec::new();
                for blob in [&manifest.config].into_iter().chain(&manifest.layers) {
                    blobs.push(self.pull(&client, &reference, blob, state).await?);
                }
                let (store, key) = (self.store.clone(), digest.clone());
                let pack = move || {
                    let file = store.new_file().map_err(io::Error::other)?;
                    let archive = store.add(write_layout(manifest, &blobs, file)?);
                    let archive = archive.map_err(io::Error::other)?;
                    store.remember(&key, &archive).map_err(io::Error::other)?;
                    Ok(archive)
                };
                in_background(pack).await?
            }
        };
        let name = name.to_owned();
        let image = Image {
            name,
            digest,
            archive,
        };
        self.recording().images.push(image.clone());
        Ok(image)
    }

    async fn pull(
        &self,
        client: &Client,
        image: &Reference,
        blob: &OciDescriptor,
        state: &Arc<State>,
    ) -> Result<(NamedTempFile, String), String> {
        state.journal.reserve().map_err(text)?;
        // By digest alone, since a descriptor may also name any URL to fetch it from.
        let stream = client.pull_blob_stream(image, blob.digest.as_str()).await;
        let counting = state.clone();
        let pieces = stream.map_err(text)?.map_err(text).and_then(move |piece| {
            let counted = counting.journal.spend(piece.len() as u64);
            std::future::ready(counted.map(|()| Frame::data(piece)))
        });
        let body = StreamBody::new(pieces).boxed_unsync();
        let (file, digest) = self.store.download(body).await.map_err(text)?;
        let (registry, repository) = (image.resolve_registry(), image.repository());
        state.journal.fetched(Fetch {
            method: "GET".to_owned(),
            url: format!("oci://{registry}/{repository}@{}", blob.digest),
            status: Some(200),
            bytes: file.as_file().metadata().map_err(text)?.len(),
            sha256: Some(digest.clone()),
            error: None,
        });
        if blob.digest != format!("sha256:{digest}") {
            return Err(format!("a layer does not match its digest {}", blob.digest));
        }
        Ok((file, digest))
    }
}

fn client(registry: &Origin, state: &State) -> Result<Client, String> {
    // It fails only if the process has chosen already.
    let _ = aws_lc_rs::default_provider().install_default();
    let authorities = state.rules.config.ca_file.iter().map(|path| {
        let data = std::fs::read(path).map_err(text)?;
        let encoding = CertificateEncoding::Pem;
        Ok(Certificate { encoding, data })
    });
    let config = ClientConfig {
        // As in Docker, a registry on loopback needs no TLS.
        protocol: match registry.host.is_loopback() {
            true => ClientProtocol::Http,
            false => ClientProtocol::Https,
        },
        extra_root_certificates: authorities.collect::<Result<_, String>>()?,
        read_timeout: Some(state.rules.timeout()),
        connect_timeout: Some(state.rules.timeout()),
        ..ClientConfig::default()
    };
    Client::try_from(config).map_err(text)
}

/// `blobs` are the configuration and then the layers, each with its SHA-256.
fn write_layout(
    mut manifest: OciImageManifest,
    blobs: &[(NamedTempFile, String)],
    out: NamedTempFile,
) -> io::Result<NamedTempFile> {
    // Docker's formats differ from OCI's only in their names.
    manifest.media_type = Some(OCI_IMAGE_MEDIA_TYPE.to_owned());
    manifest.config.media_type = IMAGE_CONFIG_MEDIA_TYPE.to_owned();
    for layer in &mut manifest.layers {
        if layer.media_type == IMAGE_DOCKER_LAYER_GZIP_MEDIA_TYPE {
            layer.media_type = IMAGE_LAYER_GZIP_MEDIA_TYPE.to_owned();
        }
    }
    let manifest = serde_json::to_string(&manifest)?;
    let digest = sha256(manifest.as_bytes());
    let index = json!({"schemaVersion": 2, "manifests": [{
        "mediaType": OCI_IMAGE_MEDIA_TYPE,
        "digest": format!("sha256:{digest}"),
        "size": manifest.len(),
        "annotations": {"org.opencontainers.image.ref.name": "image"},
    }]});
    let mut archive = tar::Builder::new(out);
    archive.mode(tar::HeaderMode::Deterministic);
    for (path, text) in [
        ("oci-layout", r#"{"imageLayoutVersion":"1.0.0"}"#),
        ("index.json", &index.to_string()),
        (&format!("blobs/sha256/{digest}"), &manifest),
    ] {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, path, text.as_bytes())?;
    }
    archive.append_path_with_name(blobs[0].0.path(), "config.json")?;
    for (file, digest) in blobs {
        archive.append_path_with_name(file.path(), format!("blobs/sha256/{digest}"))?;
    }
    archive.into_inner()
}

fn text(error: impl Display) -> String {
    error.to_string()
}
