//! The package gateway, while it is open to one VM.

use super::{Builder, VmHost, Workspace};
use healhost_base::Result;
use healhost_gateway::{Gateway, Recorder};
use std::sync::Arc;

/// Dropping it still records what it did.
pub struct OpenGateway<'a> {
    host: &'a VmHost<'a>,
    vm: String,
    pub gateway: Gateway,
}

impl Builder<'_> {
    pub fn open_gateway(
        &self,
        workspace: &Workspace<'_>,
        recorder: Option<Arc<Recorder>>,
    ) -> Result<OpenGateway<'_>> {
        let listener = workspace.vm.open_port(healhost_gateway::PORT)?;
        Ok(OpenGateway {
            host: self.host,
            vm: workspace.vm.id().to_owned(),
            gateway: Gateway::start(listener, self.request.gateway.clone(), recorder)?,
        })
    }
}

impl OpenGateway<'_> {
    /// Returns whether anything was fetched since the last call.
    pub fn record(&self) -> Result<bool> {
        let entries = self.gateway.take_entries();
        (self.host.state.ledger).add_fetches(self.host.heal, &self.vm, &entries)?;
        Ok(!entries.fetches.is_empty())
    }
}

impl Drop for OpenGateway<'_> {
    fn drop(&mut self) {
        // The heal is ending for another reason, which a second fault should not hide.
        let _ = self.record();
    }
}
