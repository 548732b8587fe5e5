//! The visual detector, with a real Chromium. It is slow under emulation, so it runs three times.

use crate::harness::Repo;
use crate::harness::host_with;
use std::fs;

const PAGE: &str = r#"
echo '<body style="margin: 0"><p style="background: navy; color: white">Pay now</p>' >index.html
git add -A && git commit -qm 'Add the page'
"#;
const CONFIGURED: &str = r#"
[[repo]]
name = "site"
[[repo.check]]
name = "home"
[repo.check.visual]
serve = "python3 -m http.server --bind 127.0.0.1 8000"
url = "http://127.0.0.1:8000/"
file = "home.png"
width = 160
height = 80
wait = 600
"#;

#[test]
fn a_visual_regression_is_detected_and_healed() {
    let host = host_with("default+chromium");
    let config = fs::read_to_string(host.path("config.toml")).unwrap();
    fs::write(host.path("config.toml"), config + CONFIGURED).unwrap();
    let repo = Repo::sample(&host.path("site"));
    repo.run(PAGE);
    let recorded = host.run(&["record", repo.name()]).expect("recorded");
    recorded.because("drawn at 160x80");

    repo.run("sed -i s/white/navy/ index.html; git add -A; git commit -qm 'Restyle'");
    let fixer = ["--fixer-cmd", "git checkout HEAD~ index.html"];
    let healed = host.heal_in(&repo, "home", &fixer).expect("healed");
    assert_eq!(healed.patched(), ["index.html"]);
    assert_eq!(healed.each("denied", "to"), [""; 0]);
    let same = "/ matches home.png: 0 pixels differ, a share of 0.00000 (`tolerance` is 0.0001)";
    healed.assert_logged("verify", same);

    let start = format!("{}/{}", healed.field("logs"), healed.vm("reproduce"));
    let pictures = ["screenshot", "difference"].map(|name| format!("{start}-{name}.png"));
    assert_eq!(healed.json["pictures"], serde_json::json!(pictures));
    for picture in pictures {
        assert!(fs::read(picture).unwrap().starts_with(b"\x89PNG"));
    }
}
