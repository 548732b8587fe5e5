//! `healhost console`: the console on loopback, for whoever ran the command.

use crate::output::Output;
use clap::Args;
use futures_util::future::BoxFuture;
use healhost_base::interrupt::Interrupt;
use healhost_base::text::one_line;
use healhost_base::{Context, Result};
use healhost_console::Backend;
use healhost_controller::api::{Caller, Request, Response};
use healhost_controller::control::Client;
use healhost_controller::subprocess::{Call, ConfigSource};
use serde_json::json;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Args)]
pub struct ConsoleOptions {
    /// The port to listen on, such as one that SSH forwards [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

/// Who answers the console's calls.
pub enum Answerer {
    Service(Client),
    /// Subprocesses of this process.
    Subprocesses(Box<ConfigSource>),
}

struct Local {
    answerer: Answerer,
    root: PathBuf,
    caller: Caller,
}

impl Backend for Local {
    fn call(&self, call: Call) -> BoxFuture<'_, Result<Response>> {
        match &self.answerer {
            Answerer::Subprocesses(config_source) => Box::pin(config_source.call(&self.root, call)),
            Answerer::Service(service) => {
                let service = service.clone();
                let answer =
                    tokio::task::spawn_blocking(move || service.call_blocking(call.request));
                Box::pin(async { answer.await.context("finish the call")? })
            }
        }
    }

    /// No `serve` may be running, so what is approved is published from here.
    fn follow_up(&self, repo: String) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Err(why) = self.ask(Request::PublishApproved { repo }).await {
                tracing::error!("{}", one_line(&why.to_string(), 1000));
            }
        })
    }
}

impl Local {
    async fn ask(&self, request: Request) -> Result<Response> {
        let caller = self.caller.clone();
        self.call(Call { caller, request }).await
    }
}

/// Runs until a signal comes. `caller` is who ran the command.
pub async fn run(
    options: &ConsoleOptions,
    answerer: Answerer,
    (root, caller): (PathBuf, String),
    output: Output<'_>,
) -> Result<()> {
    let mut interrupt = Interrupt::listen()?;
    let local = Local {
        answerer,
        root: root.clone(),
        caller: Caller::operator(&caller),
    };
    // Whoever may not read the ledger hears it now, and not in the browser.
    local.ask(Request::Fixers {}).await?;
    let opened = healhost_console::open_local(options.port, caller, Arc::new(local), root);
    let (listener, link) = opened.await?;
    let port = listener.address.port();
    output.print(&json!({"url": link}), format!("{link}\n"))?;
    tracing::info!(
        "open that link within ten minutes; it works once. From another machine, first run \
         `ssh -L {port}:127.0.0.1:{port} HOST`. Ctrl-C ends the console"
    );
    interrupt.next().await;
    Ok(())
}
