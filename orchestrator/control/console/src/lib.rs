//! The web console: pages for people, and the same API as JSON.
//!
//! ```text
//! guard      limits the rate, finds out who is asking, and refuses forged requests
//! pages      HTML routes ─┐
//! json       JSON routes ─┴▶ backend ─▶ the controller's API, which enforces what they may see
//! sign_in    the routes by which a session starts and ends
//! auth       sessions, tokens, identity providers, and rights on the forge
//! views      markup, from the API's replies alone
//! ```
#![forbid(unsafe_code)]

mod app;
mod assets;
mod auth;
mod backend;
mod downloads;
mod guard;
mod json;
mod pages;
mod problem;
mod sign_in;
#[cfg(test)]
mod tests;
mod views;

pub use backend::Backend;
pub use views::heal::standalone as heal_page;

use app::App;
use auth::Auth;
use axum::Router;
use futures_util::future::LocalBoxFuture;
use healhost_base::{Error, Result};
use healhost_controller::serve::Served;
use healhost_net::server::Listener;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// For one request, which may be an export of the whole audit trail.
const MAX_REQUEST_TIME: Duration = Duration::from_secs(600);

/// The console of `serve`, if the configuration asks for one. It sends nothing yet.
pub fn open(served: Served) -> LocalBoxFuture<'static, Result<Option<Listener>>> {
    Box::pin(async {
        let (source, root) = (served.config_source.clone(), served.root.clone());
        let console = &source.config().console;
        let Some(address) = console.listen else {
            return Ok(None);
        };
        let tls =
            healhost_config::server::tls("console", &console.tls_cert_file, &console.tls_key_file);
        let tls = tls.map_err(Error::InvalidInput)?;
        let auth = Auth::configured(source.config(), &root)?;
        let router = router(App::new(auth, Arc::new(served), root));
        Ok(Some(
            Listener::open(address, tls, router, MAX_REQUEST_TIME).await?,
        ))
    })
}

/// A console on loopback for one operator, and the link that lets them in once.
pub async fn open_local(
    port: u16,
    operator: String,
    backend: Arc<dyn Backend>,
    root: PathBuf,
) -> Result<(Listener, String)> {
    let (auth, code) = Auth::local(operator)?;
    let router = router(App::new(auth, backend, root));
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let listener = Listener::open(address, None, router, MAX_REQUEST_TIME).await?;
    let link = format!("http://{}/sign-in/link?code={code}", listener.address);
    Ok((listener, link))
}

fn router(app: App) -> Router {
    let app = Arc::new(app);
    let guarded = (pages::routes()
        .merge(json::routes())
        .merge(sign_in::routes()))
    .fallback(async || problem::Problem::no_page())
    .layer(axum::middleware::from_fn_with_state(
        app.clone(),
        guard::guard,
    ));
    (guarded.merge(assets::routes()).with_state(app))
        .layer(axum::middleware::map_response(guard::with_security_headers))
}
