//! Follows a trail entry by entry, and stops at the first thing that is wrong.

use super::{Finding, GivenHead, Summary};
use crate::format::{
    Checkpoint, Columns, EVENT_TYPE, Entry, Event, Head, RowHasher, Seal, Signed, Tip,
};
use crate::signing::Keyring;
use healhost_base::sha256_of_file;
use healhost_domain::State;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::Path;

type Checked = Result<(), Finding>;

/// A seal whose rows are still coming.
struct OpenSeal {
    seq: i64,
    heal: String,
    seal: Seal,
    rows: BTreeMap<String, RowHasher>,
}

pub struct Walk<'a> {
    pub keys: &'a Keyring,
    given: Option<&'a Head>,
    /// The state directory, if its patches and proofs are to be checked.
    files: Option<&'a Path>,
    checkpoint: Option<String>,
    kept: VecDeque<Head>,
    last: Head,
    seal: Option<OpenSeal>,
    fixers: RowHasher,
    /// The state that each heal's last event gives it.
    pub heals: HashMap<String, String>,
    pub summary: Summary,
}

impl<'a> Walk<'a> {
    pub fn new(keys: &'a Keyring, given: Option<&'a Head>, files: Option<&'a Path>) -> Self {
        let mut walk = Self {
            keys,
            given,
            files,
            checkpoint: None,
            kept: VecDeque::new(),
            last: Head::default(),
            seal: None,
            fixers: RowHasher::default(),
            heals: HashMap::new(),
            summary: Summary::default(),
        };
        walk.summary.given_head = (given == Some(&walk.last)).then_some(GivenHead::Found);
        walk
    }

    /// The number of the event that must come next.
    pub fn expected(&self) -> i64 {
        let next = self.last.seq.saturating_add(1);
        self.kept.front().map_or(next, |kept| kept.seq)
    }

    pub fn take(&mut self, entry: Entry) -> Checked {
        if self.summary.head.is_some() {
            return Err(Finding::new("something follows the head"));
        }
        if !matches!(entry, Entry::Row { .. }) {
            self.close_seal()?;
        }
        match entry {
            Entry::Checkpoint(signed) => self.checkpoint(&signed),
            Entry::Event(event) => self.event(&event),
            Entry::Row { table, columns } => self.row(table, columns),
            Entry::Fixer { columns } => {
                self.fixers.add(columns);
                Ok(())
            }
            Entry::Head(signed) => self.head(&signed),
        }
    }

    pub fn end(&mut self) -> Checked {
        self.close_seal()?;
        let next = self.expected();
        if self.summary.head.is_none() {
            let what = "may be missing: the trail stops before it, with no signed head";
            return Err(Finding::at(next, what));
        }
        match (self.given, &self.summary.given_head) {
            (Some(given), None) if given.seq >= next => Err(Finding::at(
                next,
                format!("is missing: the given head is at event {}", given.seq),
            )),
            (Some(given), None) if given.seq == 0 => {
                Err(Finding::new("the given head is not that of an empty trail"))
            }
            (Some(_), None) => {
                self.summary.given_head = Some(GivenHead::Pruned);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn checkpoint(&mut self, signed: &Signed) -> Checked {
        if self.checkpoint.is_some() || self.summary.events > 0 {
            return Err(Finding::new("a checkpoint is out of place"));
        }
        let Checkpoint { last, kept } = signed.open(self.keys).map_err(Finding::new)?;
        self.compare_with_given(&last)?;
        self.summary.pruned_through = Some(last.seq);
        (self.checkpoint, self.last, self.kept) = (Some(signed.digest()), last, kept.into());
        Ok(())
    }

    fn event(&mut self, event: &Event) -> Checked {
        let seq = self.expected();
        let hash = event.hash();
        if event.text("hash") != Some(&hash) {
            return Err(Finding::at(seq, "was altered: its hash does not match"));
        }
        (self
            .keys
            .check_exactly(EVENT_TYPE, hash.as_bytes(), &event.signature()))
        .map_err(|why| Finding::at(seq, format!("cannot be trusted: {why}")))?;
        if event.seq() != Some(seq) {
            let found = event.seq().unwrap_or_default();
            let what = format!("is missing: event {found} is in its place");
            return Err(Finding::at(seq, what));
        }
        let here = Head { seq, hash };
        let is_linked = match self.kept.pop_front() {
            Some(kept) => kept == here,
            None => {
                let before = std::mem::replace(&mut self.last, here.clone());
                event.text("previous") == Some(&before.hash)
            }
        };
        if !is_linked {
            return Err(Finding::at(seq, "belongs to another chain"));
        }
        self.compare_with_given(&here)?;
        self.summary.events += 1;
        self.summary.signed_later += u64::from(event.text("signed_at").is_some());
        (event.text("heal")).map_or(Ok(()), |heal| self.follow_heal(seq, heal, event))
    }

    fn follow_heal(&mut self, seq: i64, heal: &str, event: &Event) -> Checked {
        let state = event.text("state").unwrap_or_default().to_owned();
        // Recovery would end a heal that someone put in the ledger, and so sign an event of it.
        if !self.heals.contains_key(heal) && state != State::Admitted.name() {
            let what = format!("is about heal {heal}, which was never admitted");
            return Err(Finding::at(seq, what));
        }
        self.heals.insert(heal.to_owned(), state);
        if let Some(seal) = event.text("seal") {
            let seal = serde_json::from_str(seal)
                .map_err(|why| Finding::at(seq, format!("has an unreadable seal: {why}")))?;
            let heal = heal.to_owned();
            let rows = BTreeMap::new();
            self.seal = Some(OpenSeal {
                seq,
                heal,
                seal,
                rows,
            });
        }
        Ok(())
    }

    fn row(&mut self, table: String, columns: Columns) -> Checked {
        match &mut self.seal {
            Some(open) if open.seal.rows.contains_key(&table) => {
                open.rows.entry(table).or_default().add(columns);
                Ok(())
            }
            Some(open) => Err(open.broken(&format!("rows were added to {table}"))),
            None => Err(Finding::at(
                self.expected(),
                "is missing: a sealed row is in its place",
            )),
        }
    }

    pub fn close_seal(&mut self) -> Checked {
        let Some(mut open) = self.seal.take() else {
            return Ok(());
        };
        for (table, digest) in &open.seal.rows {
            if open.rows.remove(table).unwrap_or_default().finish() != *digest {
                return Err(open.broken(&format!("rows in {table} were altered, added or removed")));
            }
        }
        if let Some(root) = self.files {
            for (file, digest) in &open.seal.files {
                if !crate::layout::is_output(file) {
                    return Err(open.broken(&format!("file {file} is no heal's")));
                }
                match sha256_of_file(&root.join(file)) {
                    Ok(found) if found == *digest => self.summary.files += 1,
                    Ok(_) => return Err(open.broken(&format!("file {file} was altered"))),
                    Err(why) => return Err(open.broken(&format!("file {file} is lost: {why}"))),
                }
            }
        }
        self.summary.sealed_heals += 1;
        Ok(())
    }

    fn head(&mut self, signed: &Signed) -> Checked {
        let tip: Tip = signed.open(self.keys).map_err(Finding::new)?;
        let next = self.expected();
        let end = tip.head.seq;
        if end >= next {
            let what = format!("is missing: the signed head is at event {end}");
            return Err(Finding::at(next, what));
        } else if end < self.last.seq {
            return Err(Finding::at(end + 1, "comes after the signed head"));
        } else if tip.head != self.last {
            return Err(Finding::at(end, "is not the one in the signed head"));
        } else if tip.checkpoint != self.checkpoint {
            return Err(Finding::new("the checkpoint is not the one in the head"));
        } else if tip.fixers != std::mem::take(&mut self.fixers).finish() {
            return Err(Finding::new("the rows in fixers were altered"));
        }
        self.summary.head = Some(tip.head.to_string());
        Ok(())
    }

    fn compare_with_given(&mut self, here: &Head) -> Checked {
        match self.given.filter(|given| given.seq == here.seq) {
            Some(given) if given != here => {
                let what = "is not the one in the given head: it, or one before it, was replaced";
                return Err(Finding::at(here.seq, what));
            }
            Some(_) => self.summary.given_head = Some(GivenHead::Found),
            None => {}
        }
        Ok(())
    }
}

impl OpenSeal {
    fn broken(&self, what: &str) -> Finding {
        Finding::at(self.seq, format!("sealed heal {}, whose {what}", self.heal))
    }
}
