//! The routes for people. Each makes its calls, and hands the replies to a view.

use crate::app::{App, Visitor};
use crate::problem::Result;
use crate::views::{self, Viewer, heals::Search};
use axum::Router;
use axum::extract::{Form, Path, Query, State};
use axum::response::{Html, Redirect};
use axum::routing::{get, post};
use healhost_base::Error;
use healhost_controller::api::{Answer, Api, HealDetails, HealFilter, Output, Page, Verdict};
use healhost_domain::Outcome;
use maud::Markup;
use serde::Deserialize;
use std::sync::Arc;

const PATCHES_PER_PAGE: u32 = 10;
const ROWS_PER_PAGE: u32 = 50;
const RECENT_HEALS: u32 = 10;

type Shown = Result<Html<String>>;

#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    q: String,
    after: Option<String>,
}

#[derive(Deserialize)]
struct WhichVm {
    vm: Option<String>,
}

#[derive(Deserialize)]
struct AnswerForm {
    verdict: Verdict,
    sha256: String,
    measured_by: String,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct RetryForm {
    hint: String,
}

#[derive(Deserialize)]
struct PauseForm {
    repo: Option<String>,
    reason: Option<String>,
}

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/", get(waiting))
        .route("/heals", get(heals))
        .route("/heals/{id}", get(heal))
        .route("/heals/{id}/live", get(live))
        .route("/heals/{id}/output", get(output))
        .route("/heals/{id}/decision", post(decide))
        .route("/heals/{id}/retry", post(retry))
        .route("/heals/{id}/cancel", post(cancel))
        .route("/repos", get(repos))
        .route("/repos/{*name}", get(repo))
        .route("/jobs/{*name}", get(jobs))
        .route("/host", get(host))
        .route("/pause", post(pause))
        .route("/resume", post(resume))
        .route("/audit", get(audit))
        .route("/account", get(account))
}

async fn waiting(visitor: Visitor, Query(listing): Query<Listing>) -> Shown {
    let waiting = visitor
        .api
        .waiting(page(listing.after, PATCHES_PER_PAGE))
        .await?;
    show(views::waiting::page(&(&visitor).into(), &waiting))
}

async fn heals(visitor: Visitor, Query(search): Query<Search>) -> Shown {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let filter = HealFilter {
        repo: given(&search.repo),
        outcome: Outcome::named(&search.outcome),
        text: given(&search.q),
    };
    let page = page(search.after.clone(), ROWS_PER_PAGE);
    let (heals, repos) = tokio::try_join!(
        visitor.api.find_heals(filter, page),
        visitor.api.repo_names()
    )?;
    show(views::heals::page(
        &(&visitor).into(),
        &search,
        &heals,
        &repos,
    ))
}

async fn heal(visitor: Visitor, Path(id): Path<String>) -> Shown {
    let (details, output) = with_live_output(&visitor, id).await?;
    show(views::heal::page(
        &(&visitor).into(),
        &details,
        output.as_ref(),
    ))
}

async fn live(visitor: Visitor, Path(id): Path<String>) -> Shown {
    let (details, output) = with_live_output(&visitor, id).await?;
    show(views::heal::live(&details, output.as_ref()))
}

/// The output is that of the latest VM of a running heal, or why it is not shown.
async fn with_live_output(
    visitor: &Visitor,
    id: String,
) -> Result<(HealDetails, Option<std::result::Result<Output, String>>)> {
    let details = visitor.api.heal_details(id.clone()).await?;
    if details.record.outcome.is_some() {
        return Ok((details, None));
    }
    let output = match visitor.api.output(id, None).await {
        Err(Error::NotFound(_)) => Err("no VM has printed anything yet".to_owned()),
        Err(Error::Forbidden(why)) => Err(why),
        output => Ok(output?),
    };
    Ok((details, Some(output)))
}

async fn output(visitor: Visitor, Path(id): Path<String>, Query(which): Query<WhichVm>) -> Shown {
    let output = visitor.api.output(id.clone(), which.vm).await?;
    show(views::heal::output_page(&(&visitor).into(), &id, &output))
}

async fn decide(
    visitor: Visitor,
    Path(id): Path<String>,
    Form(form): Form<AnswerForm>,
) -> Result<Redirect> {
    let answer = Answer {
        verdict: form.verdict,
        sha256: form.sha256,
        measured_by: Some(form.measured_by),
        reason: form.reason,
    };
    let decided = visitor.api.decide(id, answer).await?;
    Ok(Redirect::to(&views::heal_href(&decided.heal)))
}

async fn retry(
    visitor: Visitor,
    Path(id): Path<String>,
    Form(form): Form<RetryForm>,
) -> Result<Redirect> {
    let retried = visitor.api.retry(id, Some(form.hint)).await?;
    Ok(Redirect::to(&views::repo_href(
        &retried.repo.unwrap_or_default(),
    )))
}

async fn cancel(visitor: Visitor, Path(id): Path<String>) -> Result<Redirect> {
    let cancelled = visitor.api.cancel(id).await?;
    Ok(Redirect::to(&views::heal_href(&cancelled.heal)))
}

async fn repos(visitor: Visitor, Query(listing): Query<Listing>) -> Shown {
    let repos = visitor.api.repos().await?;
    show(views::repos::list(&(&visitor).into(), &listing.q, &repos))
}

async fn repo(visitor: Visitor, Path(name): Path<String>) -> Shown {
    let filter = HealFilter {
        repo: Some(name.clone()),
        ..HealFilter::default()
    };
    let heals = visitor.api.find_heals(filter, page(None, RECENT_HEALS));
    let (repo, heals) = tokio::try_join!(visitor.api.repo(name), heals)?;
    show(views::repos::page(&(&visitor).into(), &repo, &heals.items))
}

async fn jobs(State(app): State<Arc<App>>, visitor: Visitor, Path(name): Path<String>) -> Shown {
    let jobs = app.jobs(&visitor.api, name).await?;
    show(views::repos::jobs_page(&(&visitor).into(), &jobs))
}

async fn host(visitor: Visitor) -> Shown {
    let (status, trends) = tokio::try_join!(visitor.api.status(), visitor.api.trends())?;
    show(views::host::page(&(&visitor).into(), &status, &trends))
}

async fn pause(visitor: Visitor, Form(form): Form<PauseForm>) -> Result<Redirect> {
    let reason = form.reason.filter(|it| !it.trim().is_empty());
    visitor.api.pause(form.repo.clone(), reason).await?;
    Ok(after_pause(form.repo))
}

async fn resume(visitor: Visitor, Form(form): Form<PauseForm>) -> Result<Redirect> {
    visitor.api.resume(form.repo.clone()).await?;
    Ok(after_pause(form.repo))
}

fn after_pause(repo: Option<String>) -> Redirect {
    Redirect::to(&repo.map_or("/host".to_owned(), |name| views::repo_href(&name)))
}

async fn audit(visitor: Visitor, Query(listing): Query<Listing>) -> Shown {
    let events = visitor
        .api
        .audit_events(listing.q.clone(), page(listing.after, ROWS_PER_PAGE));
    show(views::audit::page(
        &(&visitor).into(),
        &listing.q,
        &events.await?,
    ))
}

async fn account(visitor: Visitor) -> Shown {
    show(views::account_page(&Viewer::from(&visitor)))
}

fn page(after: Option<String>, limit: u32) -> Page {
    Page { after, limit }
}

fn show(markup: Markup) -> Shown {
    Ok(Html(markup.into_string()))
}
