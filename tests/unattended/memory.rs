//! What a heal is told of those before it, and what `stats` makes of them.

use crate::harness::FIX;
use crate::site::{DIRECT, LOG, Site, text};
use serde_json::json;

#[test]
fn a_failure_that_returns_after_its_fix_was_merged_is_a_regression_and_its_pack_says_so() {
    let site = Site::github();
    assert_eq!(
        site.host.run(&["stats"]).expect_status(0).json["total"]["verified_rate"],
        json!(null)
    );
    let rules = "[admission]\ncooldown = 0";
    site.configure(FIX, DIRECT, rules);
    site.tick();
    let first = text(&site.heals()[0]["id"]);
    site.forge.merge(&site.repo, site.only_pull().number);
    site.commit("main", "main", "sed -i 's/$1 + $2/$1 - $2/' src/calc.sh");
    site.fail("main", LOG);

    let told = [
        format!("a regression: the fix of heal {first} was merged"),
        "its patch was merged; it changed src/calc.sh. The fixer mend".to_owned(),
    ];
    let [headline, account] = told
        .each_ref()
        .map(|words| format!("grep -qF \"{words}\" $INCIDENT_PACK"));
    site.configure(&format!("{headline} && {account} && {FIX}"), "", rules);
    site.offer();
    assert_eq!(site.outcomes(), ["healed", "healed"]);
    site.assert_recorded(&told[0]);

    let stats = site
        .host
        .run(&["stats", "--repo", &site.repo, "--since", "1d"])
        .json;
    let (fixer, failure) = (&stats["fixers"][0], &stats["fingerprints"][0]);
    assert_eq!(fixer["name"], "mend");
    for row in [&stats["repos"][0], fixer, failure] {
        let counts = ["heals", "verified", "merged", "open"].map(|name| row[name].clone());
        let rates = ["verified_rate", "merged_rate", "reverted_rate"].map(|name| row[name].clone());
        assert_eq!(
            json!([counts, rates]),
            json!([[2, 2, 1, 1], [1.0, 1.0, 0.0]]),
            "{row}"
        );
    }
    assert_eq!([&failure["recurrences"], &failure["regressions"]], [1, 1]);
}
