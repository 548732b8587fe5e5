//! The built-in fixers and the detectors. `healhost` packs them into each VM's initramfs.

fn main() -> std::process::ExitCode {
    let mut arguments = std::env::args_os().skip(1).peekable();
    match arguments.next_if_eq("detect") {
        Some(_) => healhost_detector::main(arguments),
        None => healhost_fixer::main(),
    }
}
