//! Where a fixer reaches the host's server for the operator's queries.

/// The variable that holds the server's base URL.
pub const URL_VARIABLE: &str = "HEALHOST_CONTEXT_URL";
pub const ROUTE: &str = "/v1/context";
