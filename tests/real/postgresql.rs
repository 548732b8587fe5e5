//! PostgreSQL as a service, configured as the manual shows it.

use crate::harness::host_with;
use crate::harness::{Repo, shell};

const PROJECT: &str = r#"
mkdir sql
echo 'SELECT sum(price - quantity) FROM items' >sql/total.sql
cat >check.sh <<'END'
psql -qc 'CREATE TABLE IF NOT EXISTS items (price int, quantity int); INSERT INTO items VALUES (3, 4)'
echo "rows: $(psql -Atc 'SELECT count(*) FROM items')"
[ "$(psql -At <sql/total.sql)" = 12 ]
END
git add -A; git commit -qm 'Total an order'
"#;

#[test]
fn a_test_that_needs_postgresql_is_healed_and_the_fixers_rows_are_absent_in_verify() {
    let host = host_with("default+postgresql");
    let repo = Repo::sample(&host.path("shop"));
    repo.run(PROJECT);
    shell(
        &host.path(""),
        r#"cat >>config.toml <<'END'
[[repo]]
name = "shop"
[[repo.check]]
name = "tests"
image = "default+postgresql"
run = "bash check.sh"
env = { PGHOST = "127.0.0.1", PGUSER = "postgres" }
[[repo.check.service]]
name = "db"
setup = "initdb -D ~/db -A trust -U postgres --no-sync"
run = "postgres -D ~/db -k /tmp -F"
ready = "pg_isready"
END"#,
    );
    let fixer = "bash check.sh || true; bash check.sh || true; sed -i 's/ - / * /' sql/total.sql";
    let ended = host
        .run(&["heal", repo.name(), "--fixer-cmd", fixer])
        .expect("healed");
    ended.assert_logged("fix", "rows: 2");
    ended.assert_logged("verify", "rows: 1");
}
