//! Go, Ruby and Java, each with its real toolchain and a registry on loopback that speaks TLS.

#[path = "../../orchestrator/control/gateway/tests/gateway/registry.rs"]
mod registry;

use crate::harness::Host;
use registry::{CA, Registry, ok};
use std::fs;
use std::process::Command;

/// Runs `steps`, in which `REGISTRY` is the registry's URL, and finds `texts` in the offline log.
fn passes_offline(steps: &str, texts: &[&str]) {
    let host = Host::for_jobs("");
    let files = host.path("registry");
    let mut writer = Command::new("python3");
    writer.args(["-c", include_str!("packages.py")]).arg(&files);
    assert!(writer.status().unwrap().success());
    let registry = Registry::start(move |head, _| {
        let path = &head.split(' ').nth(1).unwrap()[1..];
        match fs::read(files.join(path)) {
            Ok(_) if head.starts_with("HEAD") => ok("", ""),
            Ok(file) => ok("", file),
            Err(_) => "HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n".into(),
        }
    });
    fs::write(host.path("company.pem"), CA.pem()).unwrap();
    host.configure(&format!(
        "[evidence]\nruns = 1\n[jobs]\nvcpus = 1\nmemory_mib = 2048
        [gateway]\nallow_registries = true\nallow_hosts = ['{}']\nca_file = 'company.pem'",
        registry.host
    ));
    let steps = steps.replace("REGISTRY", &format!("https://{}", registry.host));
    let repo = host.sample_with(&format!(
        "\n  test:\n    runs-on: ubuntu-latest\n    steps:{steps}"
    ));
    let ended = host.heal_job(&repo, "test", &["--as-of", "2025-06-01"]);
    let log = ended.expect("already-green").log("reproduce").join("\n");
    assert!(!registry.heads().concat().contains("1.1.0.zip"));
    for text in texts {
        assert!(log.contains(text), "no {text:?} in {log}");
    }
}

#[test]
#[ignore = "it takes minutes under emulation"]
fn go_has_the_version_of_go_mod_and_the_latest_module_of_its_time() {
    passes_offline(
        r#"
      - run: printf 'module a\ngo 1.21\n' >go.mod; echo 'package a' >a.go
      - {uses: actions/setup-go@v5, with: {go-version-file: go.mod}}
      - run: go version; GOPROXY=REGISTRY/go GOSUMDB=off go install go.test/loud@latest; loud
      - {uses: golangci/golangci-lint-action@v6, with: {version: latest, args: --verbose}}
"#,
        &[
            "go version go1.21.",
            "go loud 1.0.0",
            "[errcheck gosimple govet",
        ],
    );
}

#[test]
#[ignore = "it takes minutes under emulation"]
fn ruby_has_the_version_of_its_file_and_builds_the_gems_of_its_time() {
    passes_offline(
        r#"
      - run: echo 3.3 >.ruby-version; echo 'source "REGISTRY/ruby"; gem "loud"' >Gemfile
      - {uses: ruby/setup-ruby@v1, with: {bundler-cache: true}}
      - run: ruby --version; bundle exec loud; loud | tr a-z A-Z
"#,
        &["ruby 3.3.", "ruby loud 1.0.0", "RUBY LOUD 1.0.0"],
    );
}

#[test]
#[ignore = "it takes minutes under emulation"]
fn maven_runs_on_the_jobs_java_and_trusts_the_recording() {
    passes_offline(
        r#"
      - {uses: actions/setup-java@v4, with: {distribution: temurin, java-version: 11}}
      - run: |
          echo '<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId>
            <parent><groupId>test</groupId><artifactId>loud</artifactId><version>1.0.0</version></parent>
            <repositories><repository><id>central</id><url>REGISTRY/maven</url></repository></repositories>
          </project>' >pom.xml
          mvn --batch-mode --show-version validate
"#,
        &[
            "Java version: 11.",
            "Downloaded from central",
            "BUILD SUCCESS",
        ],
    );
}
