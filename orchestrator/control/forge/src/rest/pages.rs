//! Lists that come in pages: which page to ask for next, and when to stop.

use super::call::Call;
use super::client::Reply;
use crate::error::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A server can be set to give shorter pages than were asked for. Below this, a list is cut short.
const MIN_PAGE_ITEMS: usize = 10;

#[derive(Clone, Copy)]
pub struct PageSize {
    /// The query parameter that asks for it.
    pub parameter: &'static str,
    pub items: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The length of the whole list.
    pub total: Option<usize>,
    /// The next page's path beneath the API's root.
    pub next: Option<String>,
}

/// A page whose items are a field of an object.
#[derive(Deserialize)]
struct Wrapped<T> {
    total_count: Option<usize>,
    #[serde(alias = "statuses", alias = "workflow_runs", alias = "jobs")]
    #[serde(alias = "check_runs")]
    items: Option<Vec<T>>,
}

impl<T: DeserializeOwned> Page<T> {
    /// Reads a page without its links, so the next one is asked for by number.
    pub fn parse(reply: &Reply) -> Result<Self> {
        let wrapped = if reply.body.trim_ascii_start().starts_with(b"[") {
            Wrapped {
                total_count: None,
                items: reply.json()?,
            }
        } else {
            reply.json()?
        };
        Ok(Self {
            items: wrapped.items.unwrap_or_default(),
            total: reply.header("x-total-count").or(wrapped.total_count),
            next: None,
        })
    }
}

/// Collects the first items of a list. Make each [`Pages::next_call`], and [`Pages::add`] its page.
pub struct Pages<'a, T> {
    pub items: Vec<T>,
    /// Its path lacks only the page's number.
    call: Call<'a>,
    next_path: Option<String>,
    pages_read: usize,
    /// The items read so far, with those that the caller has taken out.
    items_read: usize,
    page_items: usize,
    max_items: usize,
}

impl<'a, T> Pages<'a, T> {
    pub fn new(call: &Call<'a>, size: PageSize, max_items: usize) -> Self {
        let mut call = call.clone();
        let separator = if call.path.contains('?') { '&' } else { '?' };
        call.path += &format!("{separator}{}={}&page=", size.parameter, size.items);
        Self {
            items: Vec::new(),
            next_path: Some(format!("{}1", call.path)),
            call,
            pages_read: 0,
            items_read: 0,
            page_items: size.items,
            max_items,
        }
    }

    pub fn next_call(&mut self) -> Option<Call<'a>> {
        let mut call = self.call.clone();
        call.path = self.next_path.take()?;
        Some(call)
    }

    pub fn is_full(&self) -> bool {
        self.items_read == self.max_items
    }

    pub fn add(&mut self, page: Page<T>) {
        let count = page.items.len();
        let wanted = count.min(self.max_items - self.items_read);
        self.items.extend(page.items.into_iter().take(wanted));
        self.items_read += wanted;
        self.pages_read += 1;
        let max_pages = self.max_items.div_ceil(MIN_PAGE_ITEMS);
        if count == 0 || self.is_full() || self.pages_read >= max_pages {
            return;
        }
        // A full page keeps its ETag when a page is added after it, so its cached link may be stale.
        let may_go_on =
            count >= self.page_items || page.total.is_some_and(|total| self.items_read < total);
        let numbered = || format!("{}{}", self.call.path, self.pages_read + 1);
        self.next_path = page.next.or_else(|| may_go_on.then(numbered));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_list_is_read_in_order_up_to_its_limit_whatever_the_servers_page_size(
            length in 0..300_usize, served in 10..=50_usize, max in 1..300_usize, has_total: bool,
        ) {
            let all: Vec<_> = (0..length).collect();
            let call = Call::new("a/b", "/list".into(), "list").unwrap();
            let mut pages = Pages::new(&call, PageSize { parameter: "limit", items: 50 }, max);
            while let Some(call) = pages.next_call() {
                let number: usize = call.path.rsplit('=').next().unwrap().parse().unwrap();
                pages.add(Page {
                    items: all.chunks(served).nth(number - 1).unwrap_or_default().to_vec(),
                    total: has_total.then_some(length),
                    next: (!has_total).then(|| format!("/list?page={}", number + 1)),
                });
            }
            prop_assert_eq!(&pages.items, &all[..length.min(max)]);
        }
    }
}
