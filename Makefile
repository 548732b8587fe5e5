# VMs need root. Cargo builds as you, and only what it built runs under sudo.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env env "PATH=$$PATH")
AS_ROOT := CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER='$(if $(SUDO),sudo --preserve-env,env)'
TARGET := $(or $(CARGO_TARGET_DIR),target)
PYTHON_TOOLS := $(abspath $(TARGET))/python
export HEALHOST_TEST_PYTHON := $(PYTHON_TOOLS)/bin/python
BENCH_RESULTS := $(abspath $(TARGET))/criterion

PACKAGES := build-essential ca-certificates curl debian-archive-keyring e2fsprogs erofs-utils git \
	mmdebstrap nftables openssh-client openssl procps qemu-system-x86 unzip xz-utils zstd
SCRIPTS = $(shell grep -rlE '^\#!.*/(env )?(ba)?sh' .ci kernel-config orchestrator rootfs scripts systemd \
	tests/agents tests/appliance tests/kernel tests/lab tests/native-job)
HOOKS := orchestrator/control/pipeline/src/heal/vm/hooks
PYTHON := $(HOOKS)/healhost_hook.py rootfs/addons/lock-wheels scripts/check-root-program scripts/sbom \
	tests/test-forges/forge_server tests/test-forges/github_server tests/test-forges/gitlab_server \
	tests/test-forges/relay

PROFILE := release

CARGO_TEST := cargo test --locked --workspace
# The test targets that `cargo test` leaves out, since they need root, VMs, servers or time.
SUITES := fixers forges forge e2e evidence jobs layers unattended fleet package appliance real agents kernel
# The end-to-end suite that `make test-lab` runs.
SUITE := e2e

.PHONY: demo deb check test test-all test-evidence test-jobs test-layers test-forge test-fleet test-package test-agents \
	test-real test-lab test-kernel test-appliance soak fuzz bench bench-fleet lint packages python-tools forges \
	promtool alertmanager schemathesis browser docker-registry nats cargo-deny

demo: packages
	cargo build --locked
	$(SUDO) $(TARGET)/debug/healhost demo --ci

deb:
	@$(SUDO) scripts/install-packages build-essential python3
	@scripts/build-deb $(PROFILE)

# The fast loop. It needs no root and no VM. Many tests wait for a time-out, so several run at once.
check:
	cargo fmt --all --check
	scripts/check-root-program
	$(CARGO_TEST) --tests --quiet -- --test-threads 6

test: packages python-tools forges promtool check
	$(AS_ROOT) $(CARGO_TEST) --tests --quiet -- --ignored
	$(CARGO_TEST) --test fixers --test forges --test forge
	$(AS_ROOT) $(CARGO_TEST) --test e2e -- $(TESTS)
	@echo "SKIPPED, to save time: the other suites of make test-all"

test-all: test test-evidence test-jobs test-layers test-forge test-fleet test-package lint soak test-real test-agents \
	test-kernel test-appliance
	for suite in e2e evidence layers; do $(MAKE) test-lab SUITE=$$suite || exit; done
	$(MAKE) test-lab SUITE=fleet TESTS=a_lone_worker

# What a verdict rests on: test results, flakes, sabotage and regression tests.
test-evidence: packages
	$(AS_ROOT) $(CARGO_TEST) --test evidence -- $(TESTS)

# CI jobs: workflows, verdicts, toolchains and containers.
test-jobs: packages docker-registry
	@$(SUDO) scripts/install-packages skopeo umoci
	$(AS_ROOT) $(CARGO_TEST) --test jobs -- $(TESTS)

# What a VM starts from: layers, the gateway, submodules, LFS and the pool.
test-layers: packages
	$(AS_ROOT) $(CARGO_TEST) --test layers -- $(TESTS)

# Unattended healing, against Gitea and the test servers for GitHub and GitLab.
test-forge: packages python-tools forges promtool alertmanager schemathesis browser
	$(AS_ROOT) $(CARGO_TEST) --test unattended -- $(TESTS)

# A controller, a real broker and workers, each host in a network namespace of its own.
test-fleet: packages python-tools forges nats
	$(AS_ROOT) $(CARGO_TEST) --test fleet -- $(TESTS)

# The real agent CLIs and a real llama.cpp server. The first run downloads and builds them.
test-agents: packages python-tools
	$(AS_ROOT) $(CARGO_TEST) --test agents -- $(TESTS)

# Tests that need other images than the default, or are large. The first run builds the images.
test-real: packages
	$(AS_ROOT) $(CARGO_TEST) --test real -- $(TESTS)

# An end-to-end suite, on the firecracker and jailer on PATH, in an emulated host with KVM.
test-lab: packages nats
	$(SUDO) tests/lab/e2e "$(TARGET)/debug" \
		"$$($(CARGO_TEST) --test $(SUITE) --no-run --message-format json | \
			sed -n 's/.*"executable":"\([^"]*deps\/$(SUITE)-[^"]*\)".*/\1/p')" $(TESTS)

# The minimal kernel, on QEMU and then on Firecracker in that host. The first run compiles it.
test-kernel: packages
	$(AS_ROOT) $(CARGO_TEST) --test kernel
	$(SUDO) tests/kernel/lab "$(TARGET)/debug" \
		"$$($(CARGO_TEST) --test kernel --no-run --message-format json | \
			sed -n 's/.*"executable":"\([^"]*deps\/kernel-[^"]*\)".*/\1/p')"

# The Debian package's files.
test-package: packages python-tools
	@$(SUDO) scripts/install-packages lintian
	package=$$(scripts/build-deb dev) && HEALHOST_TEST_DEB=$$package $(AS_ROOT) \
		$(CARGO_TEST) --test package -- $(TESTS)

# The package, installed in that host under systemd.
test-appliance: packages python-tools forges nats
	@$(SUDO) scripts/install-packages socat
	package=$$(scripts/build-deb dev) && HEALHOST_TEST_DEB=$$package $(AS_ROOT) \
		$(CARGO_TEST) --test appliance -- --test-threads 1 $(TESTS)

# The tests that the other suites ignore, since each takes minutes.
soak: packages python-tools forges nats
	$(AS_ROOT) $(CARGO_TEST) --test e2e --test evidence --test jobs --test unattended -- --ignored
	$(AS_ROOT) $(CARGO_TEST) --test fleet -- --ignored chaos::

# The fleet's two figures in docs/reference/performance.md.
bench-fleet: packages nats
	$(AS_ROOT) $(CARGO_TEST) --test fleet -- --ignored --nocapture --test-threads 1 bench::

fuzz:
	scripts/fuzz $(SECONDS)

# BENCH_ARGS go to criterion. Its results are handed back, so that `cargo clean` can remove them.
bench: packages
	CRITERION_HOME="$(BENCH_RESULTS)" $(AS_ROOT) cargo bench --locked --workspace --features benches \
		$(foreach name,$(or $(BENCHES),'*'),--bench $(name)) -- $(BENCH_ARGS); status=$$?; \
		[ ! -d "$(BENCH_RESULTS)" ] || $(SUDO) chown -R "$$(id -u):$$(id -g)" "$(BENCH_RESULTS)"; exit $$status

lint: python-tools cargo-deny
	@$(SUDO) scripts/install-packages rubocop shellcheck
	@command -v npm >/dev/null || $(SUDO) scripts/install-packages npm
	cargo fmt --all --check
	cargo clippy --locked --workspace --features benches --all-targets -- -D warnings
	cargo clippy --locked --workspace --features benches $(addprefix --test ,$(SUITES)) -- -D warnings
	"$(TARGET)/cargo-deny/bin/cargo-deny" --locked check licenses sources bans
	shellcheck $(SCRIPTS)
	rubocop --lint --cache false $(HOOKS)/hook.rb
	npx --yes oxlint@1.99.0 --deny-warnings $(HOOKS)/hook.cjs orchestrator/control/console/assets/console.js
	"$(PYTHON_TOOLS)/bin/ruff" check --no-cache . $(PYTHON)
	"$(PYTHON_TOOLS)/bin/ruff" format --no-cache --check . $(PYTHON)
	"$(PYTHON_TOOLS)/bin/mypy" --strict --scripts-are-modules --cache-dir /dev/null $(PYTHON)

packages:
	@$(SUDO) scripts/install-packages $(PACKAGES)
	@command -v npm >/dev/null || $(SUDO) scripts/install-packages npm

python-tools:
	@$(SUDO) scripts/install-packages python3-venv
	@scripts/python-tools "$(PYTHON_TOOLS)"

forges: python-tools
	@command -v npm >/dev/null || $(SUDO) scripts/install-packages npm
	@scripts/get-forges "$(TARGET)/forges"

promtool: packages
	@scripts/get-promtool "$(TARGET)/promtool"

alertmanager: packages
	@scripts/get-alertmanager "$(TARGET)/alertmanager"

schemathesis: python-tools
	@$(SUDO) scripts/install-packages curl jq
	@scripts/get-schemathesis "$(TARGET)/schemathesis"

browser: packages
	@$(SUDO) scripts/install-packages chromium chromium-driver
	@scripts/get-axe "$(TARGET)/axe"

# It is only unpacked, since installing it would start a registry that is open to the network.
docker-registry: packages
	@[ -d "$(TARGET)/docker-registry/usr" ] || { mkdir -p "$(TARGET)/docker-registry" && \
		cd "$(TARGET)/docker-registry" && apt-get download -qq docker-registry && dpkg-deb -x ./*.deb .; }

nats: packages
	@$(SUDO) scripts/install-packages iproute2
	@scripts/get-nats "$(TARGET)/nats"

cargo-deny:
	@[ -x "$(TARGET)/cargo-deny/bin/cargo-deny" ] || \
		micromamba create --quiet --yes --prefix "$(abspath $(TARGET))/cargo-deny" --channel conda-forge cargo-deny=0.19.0
