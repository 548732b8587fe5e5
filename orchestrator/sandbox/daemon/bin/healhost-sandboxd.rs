//! The root program that starts VMs.

fn main() -> std::process::ExitCode {
    healhost_sandboxd::main()
}
