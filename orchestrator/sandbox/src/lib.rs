//! MicroVMs: drivers, networks, images and snapshots.
