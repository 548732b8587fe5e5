# VMs need root. Cargo builds as you, and only what it built runs under sudo.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env env "PATH=$$PATH")
AS_ROOT := CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER='$(if $(SUDO),sudo --preserve-env,env)'
TARGET := $(or $(CARGO_TARGET_DIR),target)
PYTHON_TOOLS := $(abspath $(TARGET))/python
BENCH_RESULTS := $(abspath $(TARGET))/criterion

PACKAGES := build-essential ca-certificates debian-archive-keyring e2fsprogs erofs-utils git \
	mmdebstrap nftables openssh-client openssl procps qemu-system-x86 xz-utils zstd
SCRIPTS = $(shell grep -rlE '^\#!.*bash' .ci kernel-config orchestrator rootfs scripts systemd \
	tests/agents tests/appliance tests/kernel tests/lab) \
	$(wildcard systemd/debian/p*)
HOOKS := orchestrator/control/pipeline/src/heal/vm/hooks
PYTHON := $(HOOKS)/healhost_hook.py rootfs/addons/lock-wheels scripts/sbom tests/test-forges/github_server

PROFILE := release
# Each of these tests builds several layers, or makes several heals.
LAYERED := layers::a_branchs layers::a_cached layers::a_later layers::a_patch \
	git::submodules::granted git::lfs::lfs_files checks::a_named_check_runs \
	pool::a_warm_up bench::a_real_workload offers_no_floor counsel:: incidents::a_regression_fix \
	incidents::a_regression_test_is_seen layers::setup_ flakes::a_base_that flakes::promise_1 \
	gateway::another_check heals::a_command_that_cannot honest:: results::a_failing_subtest \
	results::a_report_over_the_limit_is_a_doubt_that_names_it recovery::an_intact \
	evidence::a_given_patch evidence::a_test_that_is_renamed sabotage::a_patch_that_hides

.PHONY: demo deb test test-layers test-forge test-agents test-real test-lab test-appliance soak bench lint \
	test-kernel packages python-tools forges promtool alertmanager schemathesis

demo: packages
	cargo build --locked
	$(SUDO) $(TARGET)/debug/healhost demo

deb:
	@$(SUDO) scripts/install-packages build-essential python3
	@scripts/build-deb $(PROFILE)

test: packages python-tools forges promtool
	HEALHOST_TEST_PYTHON="$(PYTHON_TOOLS)/bin/python" $(AS_ROOT) cargo test --locked --workspace -- \
		$(addprefix --skip ,$(LAYERED))
	$(MAKE) test-forge TESTS=becomes_one_draft
	@echo "SKIPPED, to save time: make test-layers, and the rest of make test-forge"

test-layers: packages
	$(AS_ROOT) cargo test --locked --workspace --test e2e -- $(LAYERED)

# Unattended healing, against Gitea and a GitHub test server.
test-forge: packages python-tools forges promtool alertmanager schemathesis
	$(AS_ROOT) cargo test --locked --workspace --test unattended -- $(TESTS)

# The real agent CLIs and a real llama.cpp server. The first run downloads and builds them.
test-agents: packages python-tools
	$(AS_ROOT) cargo test --locked --workspace --test agents -- $(TESTS)

# Tests that need other images than the default, or are large. The first run builds the images.
test-real: packages
	$(AS_ROOT) cargo test --locked --workspace --test real -- $(TESTS)

# The same end-to-end tests, on the firecracker and jailer on PATH, in an emulated host with KVM.
test-lab: packages
	$(SUDO) tests/lab/e2e "$(TARGET)/debug" \
		"$$(cargo test --locked --workspace --test e2e --no-run --message-format json | \
			sed -n 's/.*"executable":"\([^"]*e2e-[^"]*\)".*/\1/p')" $(TESTS)

# The minimal kernel, on QEMU and then on Firecracker in that host. The first run compiles it.
test-kernel: packages
	$(AS_ROOT) cargo test --locked --workspace --test kernel
	$(SUDO) tests/kernel/lab "$(TARGET)/debug" \
		"$$(cargo test --locked --workspace --test kernel --no-run --message-format json | \
			sed -n 's/.*"executable":"\([^"]*deps\/kernel-[^"]*\)".*/\1/p')"

# The package: its files, then installed in that host, under systemd.
test-appliance: packages python-tools forges
	@$(SUDO) scripts/install-packages lintian socat
	package=$$(scripts/build-deb dev) && HEALHOST_TEST_DEB=$$package $(AS_ROOT) \
		cargo test --locked --workspace --test appliance -- --test-threads 1 $(TESTS)

soak: packages
	$(AS_ROOT) cargo test --locked --workspace --test e2e -- --ignored

# BENCH_ARGS go to criterion. Its results are handed back, so that `cargo clean` can remove them.
bench: packages
	CRITERION_HOME="$(BENCH_RESULTS)" $(AS_ROOT) cargo bench --locked --workspace --features benches \
		$(foreach name,$(or $(BENCHES),'*'),--bench $(name)) -- $(BENCH_ARGS); status=$$?; \
		[ ! -d "$(BENCH_RESULTS)" ] || $(SUDO) chown -R "$$(id -u):$$(id -g)" "$(BENCH_RESULTS)"; exit $$status

lint: python-tools
	@$(SUDO) scripts/install-packages rubocop shellcheck
	@command -v npm >/dev/null || $(SUDO) scripts/install-packages npm
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --test agents --test unattended --test real \
		--test appliance --test kernel --features benches -- -D warnings
	shellcheck $(SCRIPTS)
	rubocop --lint --cache false $(HOOKS)/hook.rb
	npx --yes oxlint@1.99.0 --deny-warnings $(HOOKS)/hook.cjs
	"$(PYTHON_TOOLS)/bin/ruff" check --no-cache . $(PYTHON)
	"$(PYTHON_TOOLS)/bin/ruff" format --no-cache --check . $(PYTHON)
	"$(PYTHON_TOOLS)/bin/mypy" --strict --scripts-are-modules --cache-dir /dev/null $(PYTHON)

packages:
	@$(SUDO) scripts/install-packages $(PACKAGES)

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
