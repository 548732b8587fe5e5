//! The headers that an operator may add to a query.

use hyper::header::{self, HeaderName};

/// healhost sets these, because they decide a request's routing and framing, and its answer's encoding.
const OWN_HEADERS: [HeaderName; 5] = [
    header::HOST,
    header::CONNECTION,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::ACCEPT_ENCODING,
];

pub fn header_name(name: &str) -> Result<HeaderName, String> {
    match name.parse() {
        Ok(name) if OWN_HEADERS.contains(&name) => Err(format!("healhost sets the header {name}")),
        Ok(name) => Ok(name),
        Err(_) => Err(format!("{name:?} is no header name")),
    }
}
