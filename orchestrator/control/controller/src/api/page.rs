//! Lists come in pages, so that a front end need not take more than it shows.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which part of a list is wanted.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Page {
    /// The id of the last item that the caller has. Without it, the page is the first.
    pub after: Option<String>,
    pub limit: u32,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PageOf{T}")]
pub struct Paged<T> {
    pub items: Vec<T>,
    /// The next page's `after`. The last page has none.
    pub next: Option<String>,
}

impl Page {
    /// How many items to read: one more than fit, to learn whether another page follows.
    pub(super) fn lookahead(&self) -> u32 {
        self.limit.max(1).saturating_add(1)
    }

    /// Makes the page from the items that follow `after`.
    pub(super) fn fill<T>(&self, mut items: Vec<T>, id: impl Fn(&T) -> Option<String>) -> Paged<T> {
        let size = self.lookahead() as usize - 1;
        let has_more = items.len() > size;
        items.truncate(size);
        let next = items.last().filter(|_| has_more).and_then(id);
        Paged { items, next }
    }
}

impl<T> Default for Paged<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            next: None,
        }
    }
}
