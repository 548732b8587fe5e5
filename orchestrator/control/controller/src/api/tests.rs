//! The calls on a real ledger, with each request and reply sent through JSON as the socket does.

use super::*;
use healhost_domain::Outcome;
use healhost_domain::watch::OfferState;
use healhost_staged_heals::{NAME, REPO, Stage};
use serde_json::{from_value, json};

struct OverJson(tempfile::TempDir);

impl Api for OverJson {
    async fn call(&self, request: Request) -> Result<Response> {
        let controller = Controller {
            config: &toml::from_str(&format!("repo = [{{name = '{NAME}'}}]")).unwrap(),
            root: &self.0.path().join("state"),
            caller: &Caller::operator("an operator"),
            progress: &Progress::default(),
        };
        let response = controller.call(from_value(json!(request)).unwrap()).await;
        from_value(json!(response)).unwrap()
    }
}

impl OverJson {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Each heal's patch awaits approval.
    fn with_heals(ids: &[&str]) -> Self {
        let api = Self::new();
        let state = StateDir::open(&api.0.path().join("state")).unwrap();
        for id in ids {
            let heal = state.ledger.stage(id, (REPO, id), id).fix("agent", "");
            heal.gate().heal(id).offer(OfferState::Awaiting, None);
        }
        api
    }
}

fn page(after: Option<String>, limit: u32) -> Page {
    Page { after, limit }
}

#[tokio::test]
async fn pages_of_any_size_hold_each_heal_and_each_offer_once() {
    let ids = ["a", "b", "c", "d"];
    let api = OverJson::with_heals(&ids);
    for limit in [0, 1, 2, 3, 4, u32::MAX] {
        let mut heals = api.heals(page(None, limit)).await.unwrap();
        while heals.next.is_some() {
            let more = api.heals(page(heals.next, limit)).await.unwrap();
            assert!(!more.items.is_empty());
            heals.items.extend(more.items);
            heals.next = more.next;
        }
        let found: Vec<_> = heals.items.into_iter().flat_map(|heal| heal.id).collect();
        assert_eq!(found, ["d", "c", "b", "a"], "{limit}");

        let mut offers = api.offers(page(None, limit)).await.unwrap().offers;
        while offers.next.is_some() {
            let more = api.offers(page(offers.next, limit)).await.unwrap().offers;
            offers.items.extend(more.items);
            offers.next = more.next;
        }
        let mut found: Vec<_> = offers.items.into_iter().map(|offer| offer.id).collect();
        found.sort();
        assert_eq!(found, ids, "{limit}");
    }
}

#[tokio::test]
async fn a_page_after_an_unknown_id_is_refused() {
    let api = OverJson::with_heals(&["a"]);
    assert!(api.heals(page(Some("z".into()), 1)).await.is_err());
    assert!(api.offers(page(Some("z".into()), 1)).await.is_err());
}

#[tokio::test]
async fn a_decision_and_a_pause_are_recorded_with_their_caller() {
    let api = OverJson::with_heals(&["a1", "a2"]);
    let refusal = api.decline("a".into(), None).await.unwrap_err();
    assert!(matches!(refusal, Error::InvalidInput(_)), "{refusal}");
    let offer = api.decline("a1".into(), None).await.unwrap();
    assert_eq!(offer.state, "declined");
    assert_eq!(offer.decided_by.as_deref(), Some("an operator"));

    let paused = api.pause(Some(NAME.to_uppercase()), Some("a drill".into()));
    assert_eq!(
        paused.await.unwrap().pauses[NAME],
        "paused by an operator: a drill"
    );
    assert!(
        api.resume(Some(NAME.into()))
            .await
            .unwrap()
            .pauses
            .is_empty()
    );
    assert!(api.pause(Some("other/repo".into()), None).await.is_err());
}

#[tokio::test]
async fn a_decision_on_an_offer_of_long_ago_is_refused_with_its_state() {
    let api = OverJson::with_heals(&["a"]);
    let state = StateDir::open(&api.0.path().join("state")).unwrap();
    let aged = state.ledger.amend(NAME, |repo, _| {
        repo.offers[0].state = OfferState::Superseded;
        repo.offers[0].changed_at = 0;
        Ok(())
    });
    aged.unwrap();
    let refusal = api.decline("a".into(), None).await.unwrap_err().to_string();
    assert!(refusal.contains("is superseded"), "{refusal}");
}

#[tokio::test]
async fn every_reading_survives_the_socket() {
    let api = OverJson::with_heals(&["a"]);
    let heal = api.heal("a".into()).await.unwrap();
    assert_eq!(heal.outcome, Some(Outcome::Healed));
    let patch = api.heal_details("a".into()).await.unwrap().patch.unwrap();
    assert!(patch.problem.is_some(), "a staged heal has no proof");
    assert_eq!(api.status().await.unwrap().today.outcomes["healed"], 1);
    assert_eq!(api.stats(None, None).await.unwrap().total.verified, 1);
    assert!(
        api.metrics()
            .await
            .unwrap()
            .to_string()
            .contains("healhost_")
    );
    assert!(api.fixers().await.unwrap().is_empty());
    assert!(api.triage().await.unwrap().sections.is_empty());
}

#[tokio::test]
async fn reading_creates_no_state_directory() {
    let api = OverJson::new();
    assert!(api.heals(page(None, 1)).await.unwrap().items.is_empty());
    assert!(api.offers(page(None, 1)).await.unwrap().problem.is_none());
    api.status().await.unwrap();
    api.triage().await.unwrap();
    assert!(api.heal("a".into()).await.is_err());
    assert!(!api.0.path().join("state").exists());
}
