//! What is hidden in a log, and what is refused in a command.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

use healhost_secrets::{MARK, assignment, scrub, secret_in};
use proptest::prelude::*;
use std::time::{Duration, Instant};

/// Each line has `¤` in a password's place.
const PLACES: &str = r#"
DB_PASS=¤
export MYSQL_PWD='¤'
PGPASSWORD=¤ psql -h db
TEST_DB_PASSWORD=¤
SECRET_KEY_BASE=¤
GITHUB_TOKEN_2="¤"
AWS_SECRET_ACCESS_KEY=¤
mvn -Dsonar.token=¤ verify
./gradlew -PsigningPassword=¤
echo //registry.test/:_authToken=¤ >.npmrc
mysql -h db -u root -p¤ shop
mysqldump --password=¤ shop
curl -fsSu deploy:¤ https://a.test/
curl --user 'deploy:¤' https://a.test/
docker login --password ¤
docker login -u ci -p ¤ registry.test
echo "¤" | docker login -u ci --password-stdin
sshpass -p '¤' ssh host
twine upload -u ci -p ¤ dist/*
redis-cli -h db -a ¤ ping
redis-server --requirepass ¤
sqlcmd -S db -U sa -P ¤
keytool -list -storepass ¤
tool --api-key ¤
tool --token ¤
openssl rsa -passin pass:¤
cargo login ¤
poetry config http-basic.own ci ¤
CREATE USER a IDENTIFIED BY '¤';
pip install -i https://ci:¤@packages.test/simple x
redis://:¤@cache:6379
app:¤@tcp(db:3306)/shop
jdbc:postgresql://db/shop?user=a&password=¤&ssl=true
Server=db;User Id=sa;Pwd=¤;Encrypt=true
AccountName=a;AccountKey=¤;EndpointSuffix=b
curl -H 'Authorization: Bearer ¤' a.test
curl -H "Authorization: token ¤" a.test
curl -H 'PRIVATE-TOKEN: ¤' a.test
  password: ¤
  token: ¤
curl https://a.test/?token=¤
db.password = ¤
{"clientSecret": "¤", "a": 1}
"{\"password\":\"¤\"}"
:password => '¤'
BUNDLE_GEMS__ACME__TEST=ci:¤ bundle install
bundle config gems.acme.test ci:¤
bundle config set --global https://gems.acme.test/ 'ci:¤'
composer config -g github-oauth.github.com ¤
Command '['mysql', '--password', '¤']' returned non-zero exit status 1.
['mysql', '-u', 'root', '-p¤']
['curl', '-s', '-u', 'ci:¤', 'a.test']
["docker","login","-p","¤"]
"sshpass" "-p" "¤" "ssh"
('DB_PASSWORD', '¤')
headers.set("apiKey", "¤")
{"name":"DB_PASSWORD","value":"¤"}
Variable(name='API_TOKEN', value='¤')
password: str = '¤'
password: Optional[str] = "¤"
const API_KEY: &'static str = "¤";
var password string = "¤"
<password>¤</password>
<add key="ClearTextPassword" value="¤" />"#;

fn placed(password: &str) -> impl Iterator<Item = String> {
    (PLACES.trim().lines()).map(move |line| line.replace('¤', password))
}

/// Asserts it of every text, and names all that fail.
#[track_caller]
fn assert_all<T: AsRef<str>>(texts: impl IntoIterator<Item = T>, holds: impl Fn(&str) -> bool) {
    let failing = texts.into_iter().filter(|text| !holds(text.as_ref()));
    let shown = |text: T| format!("{}  ⇒  {}", text.as_ref(), scrub(text.as_ref(), &[]));
    let failing: Vec<_> = failing.map(shown).collect();
    assert!(failing.is_empty(), "\n{}", failing.join("\n"));
}

/// Letters and digits that look generated, so that this file holds nothing like a real token.
fn generated(length: usize) -> String {
    let alphabet = "k7Qw2Zp9Xm4Rt8Vb3Nc6Hd5JfLgYs".chars();
    alphabet.cycle().take(length).collect()
}

#[test]
fn a_password_is_hidden_and_refused_wherever_it_stands() {
    for password in ["Xk4v9Qw2zR", "wombat71", "N0t@gain!Zed", &generated(40)] {
        let is_hidden = |text: &str| {
            let scrubbed = scrub(text, &[]);
            !scrubbed.contains(&password[..4])
                && !scrubbed.contains(&password[password.len() - 4..])
        };
        assert_all(placed(password), is_hidden);
        assert_all(placed(password), |text| secret_in(text, &[]).is_some());
    }
}

#[test]
fn a_generated_value_is_a_secret_after_weaker_clues_too() {
    let lines = [
        "MAILGUN_KEY=¤",
        "API_KEY_PROD=¤",
        "USE_AUTH=¤",
        "NEO4J_AUTH=neo4j/¤",
        "BUNDLE_GITHUB__COM=¤:x-oauth-basic",
        "postgres://app:¤@localhost/shop",
        "- name: DB_PASSWORD\n  value: ¤",
        "machine a.test login ci password ¤",
        "aws configure set aws_secret_access_key ¤",
        "https://a.test/blob?sv=1&sig=¤",
        "https://¤@a.test/repo.git",
        "https://¤:x-oauth-basic@a.test/repo.git",
        "https://ci:ab/¤@a.test/",
    ];
    let lines = lines.map(|line| line.replace('¤', &generated(32)));
    assert_all(&lines, |text| !scrub(text, &[]).contains("Qw2"));
    assert_all(&lines, |text| secret_in(text, &[]).is_some());
}

#[test]
fn the_tokens_of_many_services_are_known_with_no_name_beside_them() {
    let hex = |length| "9f3b07c1e5a2d864".repeat(4)[..length].to_owned();
    let tokens = [
        format!("sk_live_{}", generated(24)),
        format!("sk_test_{}", generated(24)),
        format!("dop_v1_{}", hex(64)),
        format!("shpat_{}", hex(32)),
        format!("rubygems_{}", hex(48)),
        format!("glrt-{}", generated(30)),
        format!("SG.{}.{}", generated(22), generated(43)),
        format!("hvs.{}", generated(95)),
        format!("lin_api_{}", generated(40)),
        format!("ghp_{}", generated(25)),
        format!("npm_{}", generated(36)),
    ];
    for token in tokens {
        assert_eq!(
            scrub(&format!("got ({token}), sorry"), &[]),
            "got ([redacted]), sorry"
        );
        assert_eq!(
            secret_in(&format!("run {token}"), &[]),
            Some("a token"),
            "{token}"
        );
    }
}

#[test]
fn ordinary_lines_of_a_log_stay_whole() {
    let log = r#"token = lexer.next()
    let token = self.tokens[0].clone();
    password = request.form["password"]
    password = new_password
    def login(user: str, password: str) -> Token:
    password: String,
    password: str = None
    password: str | None = read_password()
    token: str = 'identifier'
    fields = ['password', 'password_confirmation', 'token', 'utf8-1']
    required = ("DB_PASSWORD", "S3_BUCKET")
    errors = [('password', 'is too short')]
    login('password', user2.secret)
    parser.add_argument('--password', required=True)
['mysql', '--password', '--verbose', '-p', 'shop']
['docker', 'run', '-u', '1000:1000', '-p', '8080:80']
{"name":"TOKEN_FILE","value":"token.v2"}
error: unexpected argument '--password' found
bundle config mirror.https://rubygems.org http://localhost:9292
BUNDLE_BUILD__PG=--with-pg-config=a:b BUNDLE_WITHOUT=development:test
    secret: Option<Vec<u8>>,
    check(token=lexer.next(), key=str.lower)
E   assert {'token': 'identifier'} == {'token': 'number'}
SyntaxError: Unexpected token '<<<<<<<'
--- PASS: TestParseToken2 (0.00s)
--- PASS: TestUrl/a1b2c3d4e5 (0.00s)
stash_key: linux-9f3b07c1e5a2d864
PASS src/auth/password.test.ts
tests/test_password.py::test_reset_password PASSED
FAILED tests/test_secret.py::test_token[utf8-1] - KeyError: 'password'
test_reset_password: AssertionError
src/token.rs:120345:12: error: mismatched types
test auth::password::hashes ... ok
error: password: required
12 passed, pass=1234567, max_tokens=200000, tokenizer=bert-base
PWD=/home/runner/work/shop
TOKEN_FILE=/run/secrets/token
GITHUB_TOKEN: ***
token: ${{ secrets.GITHUB_TOKEN }}
key: Linux-node-9f3b07c1e5a2d8649f3b07c1e5a2d864
CACHE_KEY=9f3b07c1e5a2d8649f3b07c1e5a2d864
NETLIFY_COMMIT=9f3b07c1e5a2d8649f3b07c1e5a2d8649f3b07c1
npm_config_update_notifier=false
docker run -u 1000:1000 -p 8080:80 docker://node:18@sha256:9f3b07c1
mkdir -p build/out && mysql -u root -p shop"#;
    assert_all(log.lines(), |line| scrub(line, &[]) == line);
}

#[test]
fn references_and_throwaway_values_are_not_refused() {
    for value in [
        "$TOKEN",
        "${DB_PASSWORD}",
        "$(cat /run/key)",
        "test",
        "postgres",
        "password",
        "changeme",
        "secret123",
        "dummy-value",
        "not-a-real-key",
        "mysecretpassword",
        "P@ssw0rd",
        "django-insecure-for-ci",
        "0123456789abcdef0123456789abcdef",
        "xxxxxxxxxxxxxxxxxxxx",
    ] {
        assert_all(placed(value), |text| secret_in(text, &[]).is_none());
    }
    let commands = r#"pytest -k password tests/test_v2_api.py
pytest --no-password tests/unit/v2
go test -run TestToken ./... -p 1
mkdir -p build/x86_64 && cp -a a1 b2
DATABASE_URL=postgres://shop:shop@localhost/test pytest
DATABASE_URL=mysql://app:wordpress@127.0.0.1:3306/test pytest
git checkout 9f3b07c1e5a2d8649f3b07c1e5a2d8649f3b07c1
pip install git+ssh://git@a.test/a.git@9f3b07c1e5a2d8649f3b07c1e5a2d8649f3b07c1
pip install a --hash=sha256:9f3b07c1e5a2d8649f3b07c1e5a2d8649f3b07c1e5a2d8649f3b07c1e5a2d864
gpg --recv-keys 9F3B07C1E5A2D8649F3B07C1E5A2D8649F3B07C1
docker run -u www-data:www-data --secret id=npm,src=.npmrc a
grep -r -- '-----BEGIN PRIVATE KEY-----' src
AWS_ACCESS_KEY_ID=AKIAIOSFODNN7EXAMPLE STRIPE_KEY=sk_test_xxxxxxxxxxxxxxxxxxxxxxxx npm test
OPENAI_API_KEY=sk-test-key-for-the-unit-tests SSH_KEY=~/.ssh/id_ed25519 make
TOKENIZERS_PARALLELISM=false PASSWORD_HASHER=argon2id TOKEN_TTL=3600 make
USE_AUTH=kerberos5 PROXY_AUTH=oauth2 pytest
NEO4J_AUTH=neo4j/password BASIC_AUTH=admin:letmein pytest
SECRET_KEY=onlyusedwhiletesting JWT_SECRET=ThisIsASecretForJwt pytest
sh -c 'DB_PASSWORD=$TOKEN API_KEY=$K8S_S3_KEY SECRET=$secret2 DB_PASS=$e2e_s3_pass make'
sh -c "DB_PASSWORD='$password' make"
psql postgres://app:hunter2@localhost/x postgres://app:hunter2@[::1]/x
DSN='app:hunter2@tcp(127.0.0.1:3306)/x' go test
SECRET_KEY=$(openssl rand -hex 32) pytest"#;
    assert_all(commands.lines(), |text| secret_in(text, &[]).is_none());
}

#[test]
fn a_weak_password_is_refused_only_if_it_opens_another_machine() {
    assert!(secret_in("curl https://ci:swordfish@packages.acme.test/", &[]).is_some());
    assert!(secret_in("psql postgres://ci:swordfish@localhost/", &[]).is_none());
    for command in [
        "PGPASSWORD=swordfish psql -h ¤",
        "PGHOST=¤ PGPASSWORD=swordfish make",
        "mysql --host=¤ -pswordfish",
        "psql postgres://ci:swordfish@¤/",
    ] {
        let to = |host| command.replace('¤', host);
        let remote = ["db.acme.test", "10.1.2.3", "localhost.acme.test"];
        assert_all(remote.map(to), |text| secret_in(text, &[]).is_some());
        let local = ["localhost", "127.0.0.1", "db", "/tmp/pg.d"];
        assert_all(local.map(to), |text| secret_in(text, &[]).is_none());
    }
}

#[test]
fn a_dollar_sign_does_not_make_a_password_a_reference() {
    let generated = ["Xk9$ABCq2w7z", "$uperS3cr3tXq9"];
    let anywhere = generated.into_iter().flat_map(placed);
    let quoted = ["$ummer2031", "w0mbat$HILL", "k7$(Qw2Zp"].map(|password| {
        let variable = assignment("DB_PASSWORD", password);
        assert!(secret_in(&variable, &[]).is_some(), "{password}");
        format!("sshpass -p '{password}' ssh host")
    });
    assert_all(anywhere.chain(quoted), |text| {
        secret_in(text, &[]).is_some() && !scrub(text, &[]).contains('$')
    });
}

#[test]
fn a_long_passphrase_is_refused() {
    assert!(secret_in("DB_PASSWORD=thegreatestwombatalive", &[]).is_some());
}

#[test]
fn a_line_that_is_full_of_clues_is_scrubbed_quickly() {
    for piece in [
        "key=",
        "token ",
        "://a:",
        "mysql ",
        "login -u ",
        "echo a ",
        "ghp_",
        "pass:'",
        "'-u', ",
        "psql ",
    ] {
        let (line, began) = (piece.repeat(20_000), Instant::now());
        scrub(&line, &[]);
        assert!(began.elapsed() < Duration::from_secs(10), "{piece}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_loses_a_known_secret_and_is_otherwise_changed_only_by_marks(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "password", "_KEY", "=", ":", " ", "\n", "'", "\"", "\\", "é", "\u{1f980}", "://", "@",
            "-u ", "mysql -p", "Xk4v9Qw2zR", "hush-hush", ";", "ghp_", "$", "Cookie", "'-u', ", "'-p",
        ]), 0..14),
    ) {
        let text = pieces.concat();
        secret_in(&text, &[]);
        let scrubbed = scrub(&text, &["hush-hush".to_owned()]);
        prop_assert!(!scrubbed.contains("hush-hush"));
        let mut rest = &*text;
        for kept in scrubbed.split(MARK) {
            rest = rest.split_once(kept).unwrap().1;
        }
    }
}
