//! A heal's use of one worker for one layer. It lasts until the layer is dropped, or a fault.

use super::FleetRunner;
use crate::heal::Step;
use crate::heal::job::Wanted;
use crate::heal::prepare::Layer;
use crate::heal::vm::VmRunner;
use healhost_base::{Error, Result};
use healhost_domain::Outcome;
use healhost_fleet::Link;
use healhost_sandbox::{Image, Sandbox};
use std::rc::Rc;
use std::time::Duration;
use tokio::sync::OnceCell;

/// Each part is made when it is first needed. The layer is dropped first.
pub struct WorkerAttempt<'a> {
    pub worker: String,
    layer: OnceCell<(Layer, VmRunner<'a>)>,
    link: OnceCell<Link>,
}

impl WorkerAttempt<'_> {
    pub fn has_layer(&self) -> bool {
        self.layer.initialized() && self.ending().is_none()
    }

    /// Why its link has ended, if it has.
    pub fn ending(&self) -> Option<&str> {
        self.link.get()?.ending()
    }
}

impl<'a> FleetRunner<'a> {
    /// The attempt on `worker`. It is a new one if the last has ended.
    pub fn attempt(&self, worker: &str) -> Rc<WorkerAttempt<'a>> {
        let mut attempts = self.attempts.borrow_mut();
        if let Some(attempt) = attempts.get(worker).filter(|it| it.ending().is_none()) {
            return attempt.clone();
        }
        let attempt = Rc::new(WorkerAttempt {
            worker: worker.to_owned(),
            layer: OnceCell::new(),
            link: OnceCell::new(),
        });
        attempts.insert(worker.to_owned(), attempt.clone());
        attempt
    }

    pub async fn link<'b>(&self, attempt: &'b WorkerAttempt<'a>) -> Result<&'b Link> {
        let (host, workers) = (self.backend.host, self.backend.workers);
        let open = async || {
            let number = host
                .state
                .ledger
                .begin_attempt(host.heal, &attempt.worker)?;
            let lease = Duration::from_secs(workers.config.lease);
            workers.fleet.link(&attempt.worker, number, lease).await
        };
        attempt.link.get_or_try_init(open).await
    }

    pub async fn layer<'b>(
        &self,
        attempt: &'b WorkerAttempt<'a>,
    ) -> Step<&'b (Layer, VmRunner<'a>)> {
        let host = self.backend.host;
        let open = async || {
            host.progress
                .note(&format!("getting the layer on {}", attempt.worker));
            let link = self.link(attempt).await?;
            let sandbox = link.sandbox(self.request.machine).await?;
            // Commands for one worker's guests are run in another's.
            if sandbox.fixer_command() != host.vms.sandbox.fixer_command() {
                let why = "its programs are not built as the controller's are";
                return Err(Error::Internal(why.into()).into());
            }
            let image = self.image_on(link, &sandbox).await?;
            let digests = sandbox.digests(&image)?;
            self.backend
                .digests
                .borrow_mut()
                .insert(attempt.worker.clone(), digests);
            // The rules know only the first worker's edition, but any may have been at fault.
            let editions = &self.backend.editions;
            let own = editions.borrow().get(&attempt.worker).copied();
            let wanted = Wanted {
                unfit: self.wanted.unfit.map(|first| own.unwrap_or(first)),
                ..self.wanted.clone()
            };
            let opening = host.layer_in(sandbox, image, self.request, self.input, &wanted);
            let (layer, runner) = Box::pin(opening).await?;
            (editions.borrow_mut()).extend(layer.edition.map(|it| (attempt.worker.clone(), it)));
            self.layers.borrow_mut().push(layer.clone());
            Ok((layer, runner))
        };
        attempt.layer.get_or_try_init(open).await
    }

    /// The layer has been built once already, so a failure to do so here is held against the worker,
    /// unless setup has failed on another too.
    pub async fn runner<'b>(&self, attempt: &'b WorkerAttempt<'a>) -> Result<&'b VmRunner<'a>> {
        let stop = match self.layer(attempt).await {
            Ok((_, runner)) => return Ok(runner),
            Err(stop) => stop,
        };
        let mut failed_on = self.setup_failed_on.borrow_mut();
        if stop.outcome == Outcome::Environment {
            failed_on.insert(attempt.worker.clone());
            if failed_on.len() > 1 {
                return Err(Error::Declined(stop.reason));
            }
        }
        Err(Error::Internal(stop.reason))
    }

    async fn image_on(&self, link: &Link, sandbox: &Sandbox) -> Result<Image> {
        if let Some(image) = link.find_image(sandbox, &self.image).await {
            return Ok(image);
        }
        let (host, worker) = (self.backend.host, link.worker());
        let _turn = self
            .backend
            .workers
            .store
            .claim_in_turn(&format!("blobs-{worker}"))
            .await?;
        if let Some(image) = link.find_image(sandbox, &self.image).await {
            return Ok(image);
        }
        (host.progress).note(&format!(
            "sending the image {} to {worker}",
            self.request.image
        ));
        link.send_image(sandbox, &self.image).await
    }
}
