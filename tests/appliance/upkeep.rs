//! What an administrator does to a host that is at work.

use crate::appliance::{INSTALL, MAIN, SANDBOX, with};

const STATES: &str = "property healhost ActiveState; property healhost-sandbox ActiveState";

#[test]
fn an_upgrade_returns_at_once_and_restarts_both_services_after_the_heal() {
    with(|host| {
        let held = host.hold("upgrade");
        // dpkg takes the same steps for the same version as for a later one.
        host.lab.run(&format!("timeout 300 {INSTALL}"));
        assert_eq!(host.lab.run(STATES), "deactivating\nactive");
        host.release(&held);
        host.lab.run("within 600 is healhost active");
        host.conclude(&held, "healed");
        for (unit, name) in [(MAIN, "healhost"), (SANDBOX, "healhost-sandboxd")] {
            let pid = host.pid(unit);
            let is_new = format!("[[ /proc/{pid}/exe -ef /usr/libexec/healhost/{name} ]]");
            host.lab.run(&is_new);
        }
    });
}

#[test]
fn a_stop_lets_the_heal_finish() {
    with(|host| {
        let held = host.hold("stop");
        (host.lab).run("systemctl stop --no-block healhost healhost-sandbox; sleep 5");
        assert_eq!(host.lab.run(STATES), "deactivating\nactive");
        host.release(&held);
        host.lab.run("within 600 is healhost-sandbox inactive");
        assert_eq!(host.lab.run(STATES), "inactive\ninactive");
        host.lab.run("has_patch stop; systemctl start healhost");
        host.conclude(&held, "healed");
    });
}

#[test]
fn a_reload_takes_good_keys_and_settings_and_keeps_them_when_the_next_are_bad() {
    with(|host| {
        let (held, main) = (host.hold("reload"), host.pid(MAIN));
        let reload = "systemctl reload healhost";
        host.lab.run("mv /etc/healhost/{token,rotated}");
        host.configure("rotated", "publish.author_name = 'reloaded'");
        host.lab.run(reload);

        host.configure("rotated", "publish.author_nmae = 'misspelt'");
        host.lab.attempt(reload).expect_status(1);
        host.configure("empty", "publish.author_name = 'refused'");
        host.lab.run("install -m 600 /dev/null /etc/healhost/empty");
        host.lab.attempt(reload).expect_status(1);

        host.release(&held);
        let pull = host.conclude(&held, "healed");
        let author = ["log", "-1", "--format=%an", &pull.head];
        assert_eq!(host.forge.git(&host.repo, &author), "reloaded");
        assert_eq!(host.pid(MAIN), main);
        host.lab
            .run("rm /etc/healhost/empty; mv /etc/healhost/{rotated,token}");
        host.configure("token", "");
        host.lab.run(reload);
    });
}

#[test]
fn the_timer_runs_gc_which_reaches_the_baselines() {
    with(|host| {
        host.lab.run(
            "is healhost-gc.timer active
old=$SANDBOX/baselines/$(printf %064d 0) override=/run/systemd/system/healhost-gc.service.d
mkdir -p $old; head -c 1M /dev/zero >$old/memory
systemctl start healhost-gc; [[ -e $old ]]

mkdir $override
printf '[Service]\\nExecStart=\\nExecStart=healhost gc --max-mib 0\\n' >$override/all.conf
systemctl daemon-reload; systemctl start healhost-gc; [[ ! -e $old ]]
rm -r $override; systemctl daemon-reload",
        );
    });
}

#[test]
fn remove_and_purge_keep_the_ledger_and_the_keys() {
    with(|host| {
        host.lab.run("healhost pause; healhost resume");
        let keys = "sha256sum $STATE/keys/host.pem /etc/healhost/token";
        let (events, before) = (host.events(), host.lab.run(keys));
        for verb in ["remove", "purge"] {
            host.lab.run(&format!("dpkg --{verb} healhost"));
            assert_eq!(host.lab.run(STATES), "inactive\ninactive");
            assert_eq!(host.lab.run(keys), before);
        }
        let left = "find /etc /usr/{bin,libexec,lib/systemd} -name 'healhost*'";
        assert_eq!(host.lab.run(left), "/etc/healhost");

        host.lab.run(INSTALL);
        host.configure("token", "");
        host.lab.run("systemctl enable --now healhost");
        assert_eq!(host.healhost("audit verify")["verified"], true);
        assert!(!events.is_empty() && host.events().starts_with(&events));
    });
}

#[test]
fn installing_adopts_a_state_directory_that_root_wrote() {
    with(|host| {
        host.lab.run(&format!(
            "systemctl stop healhost healhost-sandbox
mv $STATE{{,.aside}}; mv $SANDBOX{{,.aside}}; cp -a /var/tmp/by-root $STATE
{INSTALL}"
        ));
        assert_eq!(host.lab.run("find $STATE ! -user healhost"), "");
        assert_eq!(host.lab.run("find $SANDBOX ! -user root"), "");
        host.lab
            .run("[[ -f $SANDBOX/images/default/manifest.json ]]");
        let audit = host.healhost("audit verify");
        assert!(audit["verified"] == true && audit["files"] == 2, "{audit}");
        host.lab.run(
            "systemctl stop healhost-sandbox; rm -r $STATE $SANDBOX
mv $STATE{.aside,}; mv $SANDBOX{.aside,}; systemctl start healhost",
        );
    });
}
