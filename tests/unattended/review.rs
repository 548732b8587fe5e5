//! A second opinion, across a crash and a base that moves.

use crate::harness::{FIX, Started, wait_for};
use crate::site::{DIRECT, Site};
use healhost_scripted_model::{Reply, Server};
use rustix::process::Signal;
use serde_json::json;

#[test]
fn a_resumed_patch_gets_its_second_opinion_and_an_approved_one_keeps_it() {
    let critic = Server::start(|request| {
        let finding = ["", "calc.sh overflows", "other words"][request.index.min(2)];
        match request.index {
            0 => Reply::hang(),
            _ => Reply::text(json!({"verdict": "refuted", "findings": [finding]}).to_string()),
        }
    });
    let (site, url) = (Site::github(), critic.url());
    let table = format!("[second_opinion]\nname = 'critic'\nurl = '{url}/v1'");
    site.configure(FIX, DIRECT, &table);
    let tick = Started::new(site.host.command(&["tick"]));
    wait_for("the question", || critic.requests().pop());
    tick.signal(Signal::KILL);
    assert_eq!(tick.wait().status, None);

    let id = site.offer();
    assert_eq!(site.pulls(), []);
    site.commit("main", "main", "sed -i '1i # Moved.' src/calc.sh");
    site.approve(&id, "open");
    assert_eq!(site.outcomes(), ["error", "needs-human", "needs-human"]);
    assert_eq!(critic.requests().len(), 2);
    assert!(site.only_pull().body.contains("calc.sh overflows"));
}
