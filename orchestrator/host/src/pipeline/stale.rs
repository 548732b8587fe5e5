//! Whether the layer is still right for a patch, although setup ran without that patch.

use super::{Heal, Prepared, Step};
use crate::candidate::Candidate;

impl Heal<'_> {
    /// A doubt, if the candidate changes a file that the layer was built from.
    pub(super) async fn stale_input(
        &self,
        _prepared: &Prepared,
        candidate: &Candidate,
    ) -> Step<Option<String>> {
        let path = candidate.changed(|path| self.input.layer_inputs.contains(path));
        Ok(path.map(|path| {
            format!("the patch changes {path:?}, and setup was not run again with that")
        }))
    }
}
