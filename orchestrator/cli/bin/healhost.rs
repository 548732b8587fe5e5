//! The command line.

fn main() -> std::process::ExitCode {
    healhost_cli::main()
}
