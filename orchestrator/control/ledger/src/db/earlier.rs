//! What other heals of the same check recorded.

use super::Ledger;
use healhost_base::Result;

impl Ledger {
    /// Each event of this kind in the other heals of the same repository and check, as its
    /// heal and its detail, newest first. The fingerprint is not compared, since one heal can have
    /// that of CI's log and the next that of its own run.
    pub fn events_of_same_check(&self, id: &str, kind: &str) -> Result<Vec<(String, String)>> {
        let query = "SELECT other.id, events.detail FROM heals AS own \
                     JOIN heals AS other ON other.id != own.id AND other.repo = own.repo \
                       AND other.command = own.command \
                     JOIN events ON events.heal = other.id \
                     WHERE own.id = ?1 AND events.kind = ?2 ORDER BY events.seq DESC";
        self.select(query, [id, kind], |row| row.try_into())
    }
}
