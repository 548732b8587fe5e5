//! Markup, made from the API's replies alone.
//!
//! Nearly all of its text came from a guest, a model or a forge. Maud escapes markup, `parts::text`
//! shows
//! control characters and those that reorder text, and the content policy backs both up.

pub mod audit;
mod charts;
mod frame;
pub mod heal;
pub mod heals;
pub mod host;
mod parts;
pub mod repos;
pub mod waiting;

pub use frame::{Viewer, account_page, error_page, sign_in_page};
pub use parts::{heal_href, href, repo_href};
