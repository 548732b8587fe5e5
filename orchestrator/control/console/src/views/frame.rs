//! What surrounds every page, and the pages that are little more than that.

use super::parts::{card, href, notice, sentence, text};
use crate::app::Visitor;
use crate::assets;
use axum::http::StatusCode;
use healhost_controller::api::{Caller, Rights};
use maud::{DOCTYPE, Markup, html};

/// Who a page is for.
pub struct Viewer<'a> {
    pub caller: &'a Caller,
    csrf: &'a str,
    lacks_rights: bool,
}

/// The part of the navigation that a page belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Waiting,
    Heals,
    Repos,
    Host,
    Audit,
    None,
}

impl<'a> From<&'a Visitor> for Viewer<'a> {
    fn from(visitor: &'a Visitor) -> Self {
        Self {
            caller: &visitor.api.caller,
            csrf: visitor.csrf.as_deref().unwrap_or_default(),
            lacks_rights: visitor.lacks_rights,
        }
    }
}

impl Viewer<'_> {
    /// A form that changes something.
    pub fn form(&self, action: &str, fields: Markup) -> Markup {
        html! {
            form method="post" action=(action) {
                input type="hidden" name="csrf" value=(self.csrf);
                (fields)
            }
        }
    }

    pub fn page(&self, section: Section, title: &str, content: Markup) -> Markup {
        let mut links = vec![
            (Section::Waiting, "/", "Waiting"),
            (Section::Heals, "/heals", "Heals"),
            (Section::Repos, "/repos", "Repositories"),
        ];
        if self.caller.sees_host() {
            links.extend([
                (Section::Host, "/host", "Host"),
                (Section::Audit, "/audit", "Audit"),
            ]);
        }
        let bar = html! {
            nav aria-label="Main" {
                @for (own, path, name) in links {
                    a href=(path) aria-current=[(own == section).then_some("page")] { (name) }
                }
            }
            a.who href="/account" { (text(&self.caller.person.name)) }
        };
        let partial = "the forge did not answer for every repository, so some of yours may be \
                       missing for a few minutes";
        let content = html! {
            @if self.lacks_rights { (notice("warn", sentence(partial))) }
            (content)
        };
        document(title, bar, content)
    }
}

fn document(title: &str, bar: Markup, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (text(title)) " · healhost" }
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="stylesheet" href=(assets::url("console.css"));
                script defer src=(assets::url("console.js")) {}
            }
            body {
                header.bar {
                    a.skip href="#content" { "Skip to the content" }
                    a.brand href="/" { img src=(assets::url("icon.svg")) alt="" width="22" height="22"; "healhost" }
                    (bar)
                }
                main #content { (content) }
            }
        }
    }
}

/// `providers` are hosts. `next` is the page to come back to.
pub fn sign_in_page(providers: &[&str], next: &str) -> Markup {
    let content = html! {
        div.card.narrow {
            h1 { "Sign in" }
            @if providers.is_empty() {
                p { "Nobody can sign in here with an account. On the host, run "
                    code { "healhost console" } " and open the link that it prints." }
            } @else {
                p { "Review and approve fixes for the repositories that you work on." }
            }
            @for (index, host) in providers.iter().enumerate() {
                a.button.primary href=(href(&format!("/sign-in/with/{index}"), [("next", next)])) {
                    "Sign in with " (host)
                }
            }
        }
    };
    document("Sign in", html! {}, content)
}

pub fn account_page(viewer: &Viewer) -> Markup {
    let Caller { person, rights } = viewer.caller;
    let role = match rights {
        Rights::Operator => "Operator: you see everything, and can decide and pause everywhere.",
        Rights::Auditor => "Auditor: you see everything, and can change nothing.",
        Rights::Repos(_) => {
            "Member: you see the repositories that you may read on the forge, and \
                             decide where you may write."
        }
    };
    let facts = html! {
        dl.facts {
            dt { "Role" } dd { (role) }
            @if let Some(id) = &person.id {
                dt { "Stable id" }
                dd { code { (text(id)) } p.hint { "The ledger records this with your decisions. \
                    It is also what names you as an operator or auditor in the configuration." } }
            }
            dt { "API" } dd { a href="/api/v1/openapi.json" { "OpenAPI description" } }
        }
        (viewer.form("/sign-out", html! { button { "Sign out" } }))
    };
    let content =
        html! { header.title { h1 { (text(&person.name)) } } (card("Your account", facts)) };
    viewer.page(Section::None, "Your account", content)
}

pub fn error_page(viewer: Option<&Viewer>, status: StatusCode, message: &str) -> Markup {
    let (title, advice) = match status.as_u16() {
        401 => ("Nothing was changed", "Your session has ended."),
        403 => ("Not allowed", ""),
        404 => (
            "Not found",
            "It may not exist, or you may have no access to it on the forge.",
        ),
        409 => (
            "Nothing was changed",
            "Go back and reload the page to see how things stand now.",
        ),
        429 => ("Slow down", ""),
        500.. => ("Something went wrong", ""),
        _ => ("That request cannot be read", ""),
    };
    let content = html! {
        div.card.narrow {
            h1 { (title) }
            p { (sentence(message)) " " (advice) }
            a.button href="/" { "Go to the start" }
        }
    };
    match viewer {
        Some(viewer) => viewer.page(Section::None, title, content),
        None => document(title, html! {}, content),
    }
}
