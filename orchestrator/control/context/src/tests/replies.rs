//! No secret of the host's comes back in a reply.

use super::super::query::Fetched;
use super::super::reply::Cleaner;
use super::*;
use proptest::prelude::*;

#[test]
fn a_credential_that_the_service_echoes_is_removed_in_each_form() {
    let rig = Rig::with("", ("", "username = 'me'"), |request| {
        let pair = request
            .header("authorization")
            .unwrap()
            .replace("Basic", "");
        let forms = [
            pair,
            SECRET.to_owned(),
            SECRET.replace('/', "%2F").replace('+', "%2B"),
            SECRET.replace('5', "\u{1b}[0m5").replace('p', "\u{1b}[0mp"),
            format!(
                "[\"{}\"]",
                SECRET.replace('5', "\\u0035").replace('p', "\\u0070")
            ),
            SECRET[..30].to_owned(),
        ];
        Reply::status(200, &forms[request.index])
    });
    let step = rig.step();
    for _ in 0..6 {
        let reply = step.expect("logs trace=1", 0, "[redacted]");
        let body = reply.lines().nth(1).unwrap();
        assert_eq!(body.trim_matches(['[', ']', '"', ' ']), "redacted");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_cut_leaves_the_start_of_a_secret(
        parts in prop::collection::vec(prop::sample::select(vec![SECRET, "é", " ", "xxxxxxx"]), 0..24),
        cap in 1..120usize,
    ) {
        let (cleaner, mut body) = (Cleaner::new(&[SECRET.to_owned()]), parts.concat().into_bytes());
        let is_cut = body.len() > cap + cleaner.margin();
        body.truncate(cap + cleaner.margin());
        let status = hyper::StatusCode::OK;
        let cleaned = cleaner.clean(&Fetched { status, body, is_cut }, cap);
        prop_assert!(cleaned.text.len() <= cap && !cleaned.text.contains('p'), "{}", cleaned.text);
    }
}
