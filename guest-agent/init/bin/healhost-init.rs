//! The guest agent. `healhost` packs it into each VM's initramfs.

fn main() -> std::process::ExitCode {
    healhost_init::main()
}
