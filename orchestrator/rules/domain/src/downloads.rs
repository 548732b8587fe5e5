//! What a VM downloaded through the package gateway, and what it was refused.

/// A request that was sent, or was to be sent, to a registry.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Fetch {
    pub method: String,
    /// With no user, password or query.
    pub url: String,
    /// Absent if the registry did not answer.
    pub status: Option<u16>,
    pub bytes: u64,
    /// Of the body as it was sent. Absent unless all of it came.
    pub sha256: Option<String>,
    pub error: Option<String>,
}

#[derive(Debug, Default)]
pub struct Entries {
    pub fetches: Vec<Fetch>,
    /// Each `host:port` that was not admitted.
    pub denied: Vec<String>,
    /// Each other request that was refused, and why.
    pub refused: Vec<String>,
}
