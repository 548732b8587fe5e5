//! The units of a fleet. The lab is the controller, the broker and the one worker.

use crate::appliance::with;
use serde_json::Value;

const WORKER: &str = "healhost-worker.service";
const BROKER: &str = "healhost-broker.service";

#[test]
fn the_manuals_commands_set_up_a_worker_that_sees_no_key_and_heals_on_firecracker() {
    with(|host| {
        host.lab.run(&format!(
            "install /var/tmp/nats-server /usr/local/bin
healhost fleet init 127.0.0.1 && systemctl enable --now {BROKER}
within 60 bash -c ': >/dev/tcp/127.0.0.1/4222'
healhost fleet enrol lab
install -m 600 lab.json /etc/healhost/worker.json; rm lab.json
systemctl enable --now {WORKER}
within 120 bash -c 'healhost status | grep -q \"^lab  *ready\"'"
        ));
        let findings = host.healhost("doctor");
        let mut levels = findings.as_array().unwrap().iter().map(|it| &it["level"]);
        assert!(levels.all(|level| level != "failure"), "{findings:#}");

        host.turn_red("fleet");
        let id = host.offer("fleet");
        host.healhost(&format!("decline {id}"));
        let heal = host.healhost(&format!("show {id}"));
        assert_eq!(heal["outcome"], "needs-human", "{}", heal["reason"]);
        let is_on_the_worker = |vm: &Value| vm["worker"] == "lab" && vm["vmm"] == "firecracker";
        assert!(heal["vms"].as_array().unwrap().iter().all(is_on_the_worker));
        assert_eq!(host.lab.run("find $STATE ! -user healhost"), "");

        for unit in [WORKER, BROKER] {
            let pid = host.pid(unit);
            let readable = host.lab.run(&format!(
                "for file in $STATE/keys/host.pem $STATE/fleet/authority.json /etc/healhost/token \
                    /run/credentials/healhost.service/etc_token /etc/passwd; do
                    ! nsenter -t {pid} -m -S $(stat -c %u /proc/{pid}) -G 65534 test -r $file || echo $file
                done"
            ));
            assert_eq!(readable, "/etc/passwd", "{unit}");
            let report = host.lab.run(&format!("systemd-analyze security {unit}"));
            let verdict = report.rsplit(": ").next().unwrap();
            let score: f64 = verdict.split(' ').next().unwrap().parse().unwrap();
            println!("{unit}: {score}");
            assert!(score <= 2.0, "{report}");
        }
        host.lab.run(&format!(
            "healhost fleet disband; systemctl disable --now {WORKER} {BROKER}
rm /etc/healhost/worker.json"
        ));
    });
}
