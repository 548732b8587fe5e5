//! The small pieces that pages are made of.

use healhost_base::text::harmless;
use healhost_domain::Outcome;
use jiff::Timestamp;
use maud::{Markup, html};

/// Anyone's text.
pub fn text(text: &str) -> Markup {
    html! { (harmless(text)) }
}

/// One of healhost's clauses as a sentence, with what it has in backticks as code.
pub fn sentence(clause: &str) -> Markup {
    let first_word = clause.split(' ').next().unwrap_or_default();
    let is_prose = first_word != "healhost" && first_word.bytes().all(|it| it.is_ascii_lowercase());
    let mut clause = clause.trim().to_owned();
    if let Some(first) = clause.get_mut(..1).filter(|_| is_prose) {
        first.make_ascii_uppercase();
    }
    if !clause.is_empty() && !clause.ends_with(['.', '…', '!', '?']) {
        clause.push('.');
    }
    if clause.matches('`').count() % 2 == 1 {
        return text(&clause);
    }
    html! {
        @for (index, part) in clause.split('`').enumerate() {
            @if index % 2 == 1 { code { (text(part)) } } @else { (text(part)) }
        }
    }
}

/// An outcome, or the state of a heal, an incident or an offer.
pub fn badge(state: &str) -> Markup {
    let tone = match state {
        "healed" | "green" | "approved" | "pushed" | "open" | "added" | "merged" | "ready" => {
            "good"
        }
        "needs-human" | "awaiting" | "waiting" | "flaky" | "paused" | "conflict" | "stopping" => {
            "warn"
        }
        "red" | "error" | "rejected" | "unverified" | "no-fix" | "failed" | "reverted" => "bad",
        "silent" | "other-version" => "bad",
        "running" => "live",
        _ => "plain",
    };
    html! { span class={ "badge " (tone) } { (text(state)) } }
}

pub fn outcome_badge(outcome: Option<Outcome>) -> Markup {
    badge(outcome.map_or("running", Outcome::name))
}

pub fn commit(id: &str) -> Markup {
    html! { code title=(harmless(id)) { (text(id.get(..10).unwrap_or(id))) } }
}

/// The script shows it in the reader's own time zone.
pub fn time(seconds: i64) -> Markup {
    let time = Timestamp::from_second(seconds).unwrap_or_default();
    html! { time datetime=(time) { (time.strftime("%Y-%m-%d %H:%M UTC")) } }
}

pub fn recorded_time(text: &str) -> Markup {
    time(text.parse().map_or(0, Timestamp::as_second))
}

pub fn duration(milliseconds: i64) -> String {
    match milliseconds / 1000 {
        ..1 => format!("{milliseconds} ms"),
        seconds @ ..120 => format!("{seconds}.{} s", milliseconds % 1000 / 100),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}

/// With a comma between thousands.
pub fn number(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", self::number(number / 1000), number % 1000),
    }
}

/// From millionths of the currency of the model's prices.
pub fn cost(millionths: u64) -> String {
    format!(
        "{}.{:04}",
        number(millionths / 1_000_000),
        millionths % 1_000_000 / 100
    )
}

/// A path with a query. Empty values are left out.
pub fn href<'a>(path: &str, query: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = query.into_iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(pairs)
        .finish();
    if query.is_empty() {
        path.to_owned()
    } else {
        format!("{path}?{query}")
    }
}

pub fn heal_href(id: &str) -> String {
    format!("/heals/{id}")
}

pub fn repo_href(name: &str) -> String {
    format!("/repos/{name}")
}

pub fn heal_link(id: &str) -> Markup {
    html! { a.id href=(heal_href(id)) { (text(id)) } }
}

pub fn notice(tone: &str, content: Markup) -> Markup {
    html! { div class={ "notice " (tone) } { (content) } }
}

pub fn empty(title: &str, advice: Markup) -> Markup {
    html! { div.empty { p.title { (title) } p { (advice) } } }
}

pub fn card(title: &str, content: Markup) -> Markup {
    html! { section.card { h2 { (title) } (content) } }
}

/// Output, which the keyboard can scroll.
pub fn output(printed: &str) -> Markup {
    html! { pre.output tabindex="0" { (text(printed)) } }
}

/// On a narrow screen each row becomes a block, whose cells show their `data-label`.
pub fn table(headings: &[&str], rows: Markup) -> Markup {
    html! {
        table.rows {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody { (rows) }
        }
    }
}

/// Links to the first page, unless this is it, and to the next.
pub fn pager(first: Option<String>, next: Option<String>) -> Markup {
    html! {
        @if first.is_some() || next.is_some() {
            nav.pager aria-label="Pages" {
                @if let Some(first) = first { a.button href=(first) { "Back to the newest" } }
                @if let Some(next) = next { a.button href=(next) rel="next" { "Further back" } }
            }
        }
    }
}

pub fn search_box(label: &str, value: &str) -> Markup {
    html! { label.grow { span { (label) } input type="search" name="q" value=(value); } }
}
