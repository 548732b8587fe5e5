//! Context pull, the fixer's risks and the second opinion, in one heal with real VMs.

use crate::harness::{CHECK, FIX, Host, KEY, sample};
use healhost_scripted_model::{Reply, Server};
use serde_json::json;

const TOKEN: &str = "planted-for-the-log-store";

#[test]
fn a_fixer_with_no_model_pulls_context_and_a_second_opinion_holds_its_patch() {
    let host = Host::new();
    let logs = Server::start(|_| Reply::status(200, format!("add subtracts, says {TOKEN}")));
    let refutation = json!({"verdict": "refuted", "findings": ["calc.sh overflows"]});
    let critic = Server::start(move |_| Reply::text(refutation.to_string()));
    std::fs::write(host.path("logs.key"), TOKEN).unwrap();
    // The first fixer spends a call, and mends nothing.
    host.configure(&format!(
        r#"[[fixer]]
name = 'idle'
run = '$HEALHOST_CONTEXT logs minutes=1; exit 1'
[[fixer]]
name = 'mend'
run = '''
$HEALHOST_CONTEXT logs minutes=99 || true
$HEALHOST_CONTEXT logs minutes=5 | grep 'add subtracts' && {FIX}
$HEALHOST_CONTEXT logs minutes=5 || true
echo '{{"risks": ["No test has negative numbers"]}}' >$HEALHOST_RESULT_FILE'''
[[repo]]
name = 'sample'
url = '{}'
[second_opinion]
name = 'critic'
url = '{}/v1'
[context]
calls = 2
[[context.query]]
name = 'logs'
description = 'Recent errors.'
repos = ['sample']
url = '{}/logs?since=${{minutes}}m'
parameters.minutes = {{ type = 'integer', min = 1, max = 60 }}
credential = [{{ secret_file = 'logs.key' }}]"#,
        sample().name(),
        critic.url(),
        logs.url()
    ));
    let ended = host.heal(CHECK, &["--fixer", "idle", "--fixer", "mend"]);
    let ended = (ended.expect("needs-human")).because("refutes the patch: \"calc.sh overflows\"");

    let asked: Vec<_> = logs.requests().into_iter().map(|sent| sent.path).collect();
    assert_eq!(asked, ["/logs?since=1m", "/logs?since=5m"]);
    let count = |kind| {
        host.query(&format!("SELECT detail FROM events WHERE kind = '{kind}'"))
            .len()
    };
    assert_eq!(["context", "refused", "opinion"].map(count), [2, 2, 1]);
    assert!(!ended.json.to_string().contains("subtracts"));
    let fix_logs = ended.log("fix").concat();
    assert!(fix_logs.contains("says [redacted]") && !fix_logs.contains(TOKEN));

    let [review] = critic.requests().try_into().unwrap();
    assert!(review.text().contains("FAIL: add") && review.text().contains("$1 + $2"));
    assert!(review.headers.iter().all(|(_, value)| !value.contains(KEY)));
    assert_eq!(ended.json["tokens"], critic.counted());
    let evidence = ended.json["evidence"].to_string();
    assert!(evidence.contains("negative numbers") && evidence.contains("calc.sh overflows"));
}
