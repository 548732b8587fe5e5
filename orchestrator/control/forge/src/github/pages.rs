//! Reads a page of a list with octocrab, and follows its link only within the API.

use crate::error::Result;
use crate::names;
use crate::rest::{Api, Call, CallResult, Fields, Page, PageSize, Reply};
use healhost_net::Endpoint;
use http_body_util::{BodyExt, Full};
use hyper::header::LINK;
use octocrab::FromResponse;
use serde::de::DeserializeOwned;

pub const SIZE: PageSize = PageSize {
    parameter: "per_page",
    items: 100,
};

/// Parses each item as a `Model`, and keeps a `T` of it.
pub async fn read<Model, T>(api: &impl Api, call: &Call<'_>) -> CallResult<Page<T>>
where
    Model: DeserializeOwned + Into<T>,
    T: Fields,
{
    let root = &api.client().api;
    api.fetch(call, |reply| parse::<Model, T>(reply, root, call))
        .await
}

async fn parse<Model, T>(reply: Reply, root: &Endpoint, call: &Call<'_>) -> Result<Page<T>>
where
    Model: DeserializeOwned + Into<T>,
{
    let body = Full::new(reply.body.clone()).map_err(|never| match never {});
    let mut response = hyper::Response::new(body);
    let link = reply.headers.get(LINK);
    if let Some(link) = link.filter(|link| link.to_str().is_ok_and(has_only_known_relations)) {
        response.headers_mut().insert(LINK, link.clone());
    }
    let page = octocrab::Page::<Model>::from_response(response).await;
    let page = page.map_err(|_| reply.malformed("a page of a list"))?;
    let next = page.next.map(|url| {
        let path = path_beneath(root, &url.to_string());
        path.ok_or_else(|| call.refused("its next page is on another server"))
    });
    Ok(Page {
        next: next.transpose()?,
        total: page.total_count.and_then(|total| total.try_into().ok()),
        items: page.items.into_iter().map(Into::into).collect(),
    })
}

/// Octocrab prints any other relation to stderr, where a server could make it quote a token.
fn has_only_known_relations(link: &str) -> bool {
    link.split([',', ';']).map(str::trim).all(|part| {
        let relation = part.strip_prefix("rel=").map(|name| name.trim_matches('"'));
        part.starts_with('<') || matches!(relation, Some("next" | "prev" | "first" | "last"))
    })
}

/// The URL's path beneath the API's root, if that is where it leads.
fn path_beneath(root: &Endpoint, url: &str) -> Option<String> {
    let (origin, target) = names::split_origin(url)?;
    let path = target.strip_prefix(&root.path)?;
    let is_ours = Endpoint::parse(origin).ok()?.has_origin_of(root) && path.starts_with('/');
    is_ours.then(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_link_is_followed_only_beneath_the_api() {
        let api = Endpoint::parse("https://git.invalid/api/v3").unwrap();
        let good = "https://GIT.invalid:443/api/v3/repositories/1?a=b,c";
        assert_eq!(path_beneath(&api, good).unwrap(), "/repositories/1?a=b,c");
        for bad in [
            "http://git.invalid/api/v3/a",
            "https://git.invalid:8443/api/v3/a",
            "https://git.invalid@other.invalid/api/v3/a",
            "https://git.invalid.other.invalid/api/v3/a",
            "https://git.invalid/api/v33",
        ] {
            assert_eq!(path_beneath(&api, bad), None, "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_link_leads_to_another_host(url in r"(https://)?(a|b|é|[@:/#?\\.]){0,6}(/x)?") {
            let api = Endpoint::parse("https://a").unwrap();
            if path_beneath(&api, &url).is_some() {
                prop_assert!(url.starts_with("https://a/"), "{url}");
            }
        }
    }
}
