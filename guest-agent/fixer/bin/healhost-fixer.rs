//! The built-in fixers, the detectors and the job runner. `healhost` packs them into each VM's
//! initramfs.

fn main() -> std::process::ExitCode {
    let mut arguments = std::env::args_os().skip(1).peekable();
    if arguments.next_if_eq("detect").is_some() {
        healhost_detector::main(arguments)
    } else if arguments.next_if_eq("job").is_some() {
        healhost_runner::main(arguments)
    } else {
        healhost_fixer::main()
    }
}
