//! Finds the archive's one linux/amd64 image, in Docker's `manifest.json` or OCI's `index.json`.

use super::invalid;
use super::members::{Members, blob};
use serde::Deserialize;
use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

const PLATFORM: &str = "linux/amd64";
const MAX_MANIFESTS: usize = 256;
const MAX_LAYERS: usize = 256;

pub struct Container {
    /// The digest of its configuration, which `docker images` shows.
    pub id: String,
    pub env: Vec<String>,
    pub layers: Vec<Layer>,
}

pub struct Layer {
    pub file: PathBuf,
    /// The digest of its uncompressed form.
    pub diff_id: String,
}

/// The names of one image's members, as `manifest.json` has them.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    config: String,
    layers: Vec<String>,
}

/// An OCI index, or an image's manifest.
#[derive(Deserialize)]
struct Node {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    platform: Option<Platform>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Configuration {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Execution>,
    rootfs: Layers,
}

#[derive(Deserialize)]
struct Execution {
    #[serde(rename = "Env")]
    env: Option<Vec<String>>,
}

#[derive(Deserialize, Default)]
struct Layers {
    diff_ids: Vec<String>,
}

/// The image for our platform, and the platforms of the rest.
struct Search<'a> {
    members: &'a Members,
    found: Option<Container>,
    others: BTreeSet<String>,
}

pub fn choose(members: &Members) -> io::Result<Container> {
    let mut search = Search {
        members,
        found: None,
        others: BTreeSet::new(),
    };
    let is_docker = members.has("manifest.json");
    let is_oci = members.has("index.json");
    if !is_docker && !is_oci {
        return Err(invalid(
            "it has neither manifest.json nor index.json; make it with `docker save`, \
             not `docker export`",
        ));
    }
    // Docker writes both. Its first index.json listed no layers, but its manifest.json lists
    // only one platform.
    if is_docker {
        let listings: Vec<_> = members.document("manifest.json")?;
        require_few(listings.len())?;
        for listing in listings {
            search.consider(listing)?;
        }
    }
    if is_oci && search.found.is_none() {
        search.walk_index()?;
    }
    search.found.ok_or_else(|| {
        let others = Vec::from_iter(search.others);
        invalid(format!(
            "it has no image for {PLATFORM}, only for {others:?}"
        ))
    })
}

impl Search<'_> {
    fn walk_index(&mut self) -> io::Result<()> {
        let mut pending = vec!["index.json".to_owned()];
        let mut count = 0;
        while let Some(name) = pending.pop() {
            let node: Node = self.members.document(&name)?;
            for child in node.manifests.unwrap_or_default() {
                count += 1;
                require_few(count)?;
                // Other platforms' blobs are often left out.
                if child.platform.is_none_or(|platform| self.fits(&platform)) {
                    pending.push(blob(&child.digest)?);
                }
            }
            if let Some(config) = node.config {
                let layers = node.layers.iter().flatten();
                self.consider(Listing {
                    config: blob(&config.digest)?,
                    layers: layers
                        .map(|layer| blob(&layer.digest))
                        .collect::<io::Result<_>>()?,
                })?;
            }
        }
        Ok(())
    }

    fn consider(&mut self, listing: Listing) -> io::Result<()> {
        let configuration: Configuration = self.members.document(&listing.config)?;
        if !self.fits(&configuration.platform) {
            return Ok(());
        }
        let diff_ids = configuration.rootfs.diff_ids;
        let listed = listing.layers.len();
        let pinned = diff_ids.len();
        if listed != pinned || listed > MAX_LAYERS {
            return Err(invalid(format!(
                "its manifest has {listed} layers and its configuration {pinned}; \
                 they must have the same, and at most {MAX_LAYERS}"
            )));
        }
        let layers = listing.layers.iter().zip(diff_ids).map(|(name, diff_id)| {
            let file = self.members.get(name)?.file.clone();
            Ok(Layer { file, diff_id })
        });
        let container = Container {
            id: self.members.get(&listing.config)?.digest.clone(),
            env: configuration
                .config
                .and_then(|run| run.env)
                .unwrap_or_default(),
            layers: layers.collect::<io::Result<_>>()?,
        };
        if self
            .found
            .as_ref()
            .is_some_and(|first| first.id != container.id)
        {
            return Err(invalid(format!(
                "it has several images for {PLATFORM}; save only one"
            )));
        }
        self.found = Some(container);
        Ok(())
    }

    fn fits(&mut self, platform: &Platform) -> bool {
        let mut name = format!("{}/{}", platform.os, platform.architecture);
        // A higher level of amd64 needs instructions that a guest may lack.
        match platform.variant.as_deref() {
            None | Some("" | "v1") => {}
            Some(variant) => name += &format!("/{variant}"),
        }
        let fits = name == PLATFORM;
        if !fits {
            self.others.insert(name.chars().take(40).collect());
        }
        fits
    }
}

fn require_few(manifests: usize) -> io::Result<()> {
    match manifests {
        ..=MAX_MANIFESTS => Ok(()),
        _ => Err(invalid(format!("it has over {MAX_MANIFESTS} manifests"))),
    }
}
