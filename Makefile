# VMs need root. Cargo builds as you, and only what it built runs under sudo.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo --preserve-env env "PATH=$$PATH")
AS_ROOT := CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER='$(if $(SUDO),sudo --preserve-env,env)'
TARGET := $(or $(CARGO_TARGET_DIR),target)

PACKAGES := build-essential ca-certificates debian-archive-keyring e2fsprogs erofs-utils git \
	mmdebstrap nftables procps qemu-system-x86 xz-utils zstd
SCRIPTS := .ci/run rootfs/build.sh scripts/install-packages $(addprefix tests/lab/,build-disk e2e inside run selftest)

.PHONY: demo test test-lab soak lint packages

demo: packages
	cargo build --locked
	$(SUDO) $(TARGET)/debug/healhost demo

test: packages
	$(AS_ROOT) cargo test --locked --workspace

# The same end-to-end tests, on the firecracker and jailer on PATH, in an emulated host with KVM.
test-lab: packages
	$(SUDO) tests/lab/e2e "$(TARGET)/debug" \
		"$$(cargo test --locked --workspace --test e2e --no-run --message-format json | \
			sed -n 's/.*"executable":"\([^"]*e2e-[^"]*\)".*/\1/p')" $(TESTS)

soak: packages
	$(AS_ROOT) cargo test --locked --workspace --test e2e -- --ignored

lint:
	@$(SUDO) scripts/install-packages shellcheck
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck $(SCRIPTS)

packages:
	@$(SUDO) scripts/install-packages $(PACKAGES)
