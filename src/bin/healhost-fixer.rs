//! The built-in fixers. `healhost` packs them into each VM's initramfs.

fn main() -> std::process::ExitCode {
    healhost_fixer::main()
}
