//! `healhost list` and `healhost offers`.

use crate::output::Output;
use crate::report;
use clap::Args;
use healhost_base::Result;
use healhost_controller::api::{Api, Page, Paged};

/// How many rows a table has, unless the operator says.
const TABLE_ROWS: u32 = 100;

#[derive(Args)]
pub struct Paging {
    /// The most to list [default: 100, or all with --json]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// List all
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Start after the one with this id
    #[arg(long, value_name = "ID")]
    after: Option<String>,
}

pub async fn heals(paging: Paging, api: &impl Api, output: Output<'_>) -> Result<()> {
    let heals = paging
        .gather(output, async |page| api.heals(page).await)
        .await?;
    output.print(&heals.items, report::heals(&heals.items) + &footer(&heals))
}

pub async fn offers(paging: Paging, api: &impl Api, output: Output<'_>) -> Result<()> {
    let mut problem = None;
    let fetch = async |page| {
        let list = api.offers(page).await?;
        problem = list.problem;
        Ok(list.offers)
    };
    let offers = paging.gather(output, fetch).await?;
    let rows = offers.items.iter().map(|offer| {
        [
            &offer.id,
            &offer.repo,
            &offer.base_branch,
            &offer.state,
            &offer.reason,
        ]
        .map(String::clone)
    });
    let table = report::table(["ID", "REPO", "BASE", "STATE", "DETAIL"], rows);
    output.print(&offers.items, table + &footer(&offers))?;
    problem.map_or(Ok(()), Err)
}

impl Paging {
    /// Fetches pages until it has as many as were asked for. JSON is whole unless a limit is given,
    /// since a script would not notice that it had been cut.
    async fn gather<T>(
        self,
        output: Output<'_>,
        mut fetch: impl AsyncFnMut(Page) -> Result<Paged<T>>,
    ) -> Result<Paged<T>> {
        let is_whole = self.all || output.json;
        let mut limit = self
            .limit
            .unwrap_or(if is_whole { u32::MAX } else { TABLE_ROWS });
        let mut items = Vec::new();
        let mut after = self.after;
        loop {
            let page = fetch(Page { after, limit }).await?;
            limit = limit.saturating_sub(page.items.len().try_into().unwrap_or(u32::MAX));
            items.extend(page.items);
            after = page.next;
            if after.is_none() || limit == 0 {
                return Ok(Paged { items, next: after });
            }
        }
    }
}

fn footer<T>(list: &Paged<T>) -> String {
    let more = |id| format!("there are more; add --all, or --after {id}\n");
    list.next.as_ref().map(more).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use healhost_pipeline::progress::Progress;

    /// Pages of the numbers below 250, with at most 60 on each.
    async fn numbers(page: Page) -> Result<Paged<u32>> {
        let start = page.after.map_or(0, |id| id.parse::<u32>().unwrap() + 1);
        let end = 250.min(start + page.limit.min(60));
        Ok(Paged {
            items: (start..end).collect(),
            next: (end < 250).then(|| (end - 1).to_string()),
        })
    }

    #[tokio::test]
    async fn a_table_is_cut_and_says_so_but_json_is_whole_unless_it_is_given_a_limit() {
        for (json, all, limit, count) in [
            (false, false, None, 100),
            (false, true, None, 250),
            (true, false, None, 250),
            (true, false, Some(61), 61),
        ] {
            let progress = &Progress::default();
            let paging = Paging {
                limit,
                all,
                after: None,
            };
            let list = paging
                .gather(Output { json, progress }, numbers)
                .await
                .unwrap();
            assert_eq!(list.items, Vec::from_iter(0..count));
            assert_eq!(footer(&list).is_empty(), count == 250);
        }
    }
}
