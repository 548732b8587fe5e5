//! What `gc` removes, and what it never does.

use super::*;
use crate::maintenance::retention::{Holding, excess};
use healhost_domain::watch::Offer;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

const C: &str = "cccccccccccc";

impl Site {
    /// Each has a log of 700 KiB, and the oldest is on offer.
    fn with_three() -> Self {
        let site = Self::empty();
        [A, B, C].iter().for_each(|id| site.heal(id, 700 << 10));
        let offer = Offer {
            id: A.to_owned(),
            ..Offer::default()
        };
        let offered = site.open().ledger.amend("a/b", |repo_state, _| {
            repo_state.offers.push(offer);
            Ok(())
        });
        offered.map(|()| site).unwrap()
    }

    fn gc(&self, table: &str, days_later: i64, is_dry_run: bool) -> Expired {
        let run = Run {
            now: Timestamp::now() + SignedDuration::from_hours(24 * days_later),
            budget_hours: 24,
            is_dry_run,
        };
        let config: RetentionConfig = toml::from_str(table).unwrap();
        config.apply(&self.root, &run).unwrap()
    }

    fn has_logs(&self) -> [bool; 3] {
        [A, B, C].map(|id| self.log(id).exists())
    }
}

#[test]
fn logs_go_by_size_and_by_age_and_only_if_asked() {
    let site = Site::with_three();
    site.gc("", 9999, false);
    site.gc("logs_days = 30", 29, false);
    assert_eq!(site.gc("logs_mib = 0", 0, true).logs, [B, C]);
    assert_eq!(site.has_logs(), [true; 3]);
    assert_eq!(site.gc("logs_mib = 2", 0, false).log_bytes, 700 << 10);
    assert_eq!(site.has_logs(), [true, false, true]);
    site.gc("logs_days = 30", 31, false);
    assert_eq!(site.has_logs(), [true, false, false]);
    assert_eq!(sound_heals(&site.root), [A, B, C]);
}

#[test]
fn heals_go_by_size_and_by_age_but_not_while_on_offer() {
    let site = Site::with_three();
    site.gc("heals_mib = 0", 0, false);
    site.gc("heals_days = 30", 29, false);
    assert_eq!(site.gc("heals_days = 30", 31, true).heals, [B, C]);
    assert_eq!(site.gc("heals_mib = 2", 1, false).heals, [B]);
    assert_eq!(site.gc("heals_days = 30", 31, false).heals, [C]);
    assert_eq!(sound_heals(&site.root), [A]);
    assert_eq!(site.has_logs(), [true, false, false]);
}

#[test]
fn a_trail_that_does_not_verify_is_not_pruned() {
    let site = Site::with(A);
    let ledger = rusqlite::Connection::open(site.root.join("ledger.db")).unwrap();
    ledger
        .execute("UPDATE heals SET base = 'other'", [])
        .unwrap();
    assert!(site.gc("heals_days = 1", 2, false).problem.is_some());
    assert!(site.log(A).exists());
}

#[test]
fn a_directory_of_no_heal_goes_if_it_is_healhosts_and_empty_or_old() {
    let (site, starting) = (Site::with(A), "dddddddddddd");
    let _claim = site.open().claim_heal(starting).unwrap();
    for name in [B, &format!("{C}/full"), starting, "stranger"] {
        fs::create_dir_all(site.root.join(outputs(name))).unwrap();
    }
    assert_eq!(site.gc("", 9999, false).strays, [outputs(B)]);
    assert_eq!(site.gc("heals_days = 1", 2, false).strays, [outputs(C)]);
    assert_eq!(fs::read_dir(site.root.join("heals")).unwrap().count(), 2);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_more_goes_than_the_limit_needs_and_nothing_in_use(
        sizes in prop::collection::vec((0..3u64 << 20, any::<bool>()), 0..12),
        mib in 0..20u32,
    ) {
        let holding = |&(bytes, is_in_use)| Holding {
            id: String::new(),
            at: Timestamp::UNIX_EPOCH,
            files: vec![(PathBuf::new(), bytes)],
            is_in_use,
        };
        let all: Vec<_> = sizes.iter().map(holding).collect();
        let (going, most) = (excess(&all, None, Some(mib)), u64::from(mib) << 20);
        let freed: u64 = going.iter().map(|heal| heal.bytes()).sum();
        let left = all.iter().map(Holding::bytes).sum::<u64>() - freed;
        prop_assert!(going.iter().all(|heal| !heal.is_in_use));
        prop_assert!(left <= most || going.len() == all.iter().filter(|heal| !heal.is_in_use).count());
        prop_assert!(going.last().is_none_or(|last| left + last.bytes() > most));
    }
}
