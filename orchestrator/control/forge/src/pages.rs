//! Lists that come in pages. GitHub links to the next one, and Gitea often does not.

use super::api::{Call, Shape};
use super::error::Outcome;
use super::{Forge, names};
use healhost_net::transport::Endpoint;

pub trait Page: Shape {
    type Item;
    /// The items, and the length of the whole list if the page gives it.
    fn open(self) -> (Vec<Self::Item>, Option<usize>);
}

impl<T: Shape> Page for Vec<T> {
    type Item = T;
    fn open(self) -> (Vec<T>, Option<usize>) {
        (self, None)
    }
}

impl Forge {
    /// The list's first `most` items.
    pub(super) async fn list<P: Page>(
        &self,
        call: &Call<'_>,
        most: usize,
    ) -> Outcome<Vec<P::Item>> {
        self.list_until::<P>(call, most, |_| false).await
    }

    /// The same, ending with the first page that has an item for which `is_enough`.
    pub(super) async fn list_until<P: Page>(
        &self,
        call: &Call<'_>,
        most: usize,
        is_enough: impl Fn(&P::Item) -> bool,
    ) -> Outcome<Vec<P::Item>> {
        let (key, size) = match self.is_gitea() {
            true => ("limit", 50),
            false => ("per_page", 100),
        };
        let joint = if call.path.contains('?') { '&' } else { '?' };
        let first = format!("{}{joint}{key}={size}", call.path);
        let numbered = |number: usize| format!("{first}&page={number}");
        let (mut call, mut all) = (call.clone(), Vec::new());
        call.path = numbered(1);
        // A server may be set to give shorter pages.
        for number in 2..=most.div_ceil(10) + 1 {
            let page = self.fetch::<P>(&call).await?;
            let (items, total) = page.value.open();
            let (is_full, is_last) = (items.len() >= size, items.is_empty());
            let is_last = is_last || items.iter().any(&is_enough);
            all.extend(items);
            let next = page.link.as_deref().and_then(next_link);
            call.path = match (next, page.total.or(total)) {
                _ if is_last || all.len() >= most => break,
                (Some(url), _) if !self.is_gitea() => beneath(self.wire.endpoint(), url)
                    .ok_or_else(|| call.refused("its next page is on another server"))?,
                (_, Some(total)) if all.len() < total => numbered(number),
                // A full page keeps its ETag, and so its cached link, when a page is added after it.
                _ if is_full => numbered(number),
                _ => break,
            };
        }
        all.truncate(most);
        Ok(all)
    }
}

fn next_link(header: &str) -> Option<&str> {
    header.split('<').find_map(|link| {
        let (url, parameters) = link.split_once('>')?;
        parameters.contains("rel=\"next\"").then_some(url)
    })
}

/// The URL's path beneath the API's root, if that is where it leads.
fn beneath(api: &Endpoint, url: &str) -> Option<String> {
    let (origin, target) = names::split_origin(url)?;
    let path = target.strip_prefix(&api.path)?;
    let is_ours = Endpoint::parse(origin).ok()?.has_origin_of(api) && path.starts_with('/');
    is_ours.then(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_link_is_followed_only_beneath_the_api() {
        let api = Endpoint::parse("https://git.invalid/api/v3").unwrap();
        let header = r#"<https://a/1>; rel="prev", <https://GIT.invalid:443/api/v3/repositories/1?a=b,c>; rel="next""#;
        assert_eq!(
            beneath(&api, next_link(header).unwrap()).unwrap(),
            "/repositories/1?a=b,c"
        );
        for bad in [
            "http://git.invalid/api/v3/a",
            "https://git.invalid:8443/api/v3/a",
            "https://git.invalid@other.invalid/api/v3/a",
            "https://git.invalid.other.invalid/api/v3/a",
            "https://git.invalid/api/v33",
        ] {
            assert_eq!(beneath(&api, bad), None, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_header_leads_to_another_host(
            header in r#"(<|<https://)(a|b|é|[@:/#?\\.]){0,6}(/x)?>; rel="next".{0,4}"#,
        ) {
            let api = Endpoint::parse("https://a").unwrap();
            if let Some(url) = next_link(&header).filter(|url| beneath(&api, url).is_some()) {
                prop_assert!(url.starts_with("https://a/"), "{url}");
            }
        }
    }
}
