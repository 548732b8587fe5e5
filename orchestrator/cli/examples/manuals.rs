//! Writes the package's manual pages and shell completions below a directory that stands for
//! `/usr/share`.

use clap::Command;
use clap_complete::Shell;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs, io};

const COMPLETIONS: [(Shell, &str, &str); 3] = [
    (Shell::Bash, "bash-completion/completions", "healhost"),
    (Shell::Zsh, "zsh/vendor-completions", "_healhost"),
    (Shell::Fish, "fish/vendor_completions.d", "healhost.fish"),
];

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [share, date] = &arguments[..] else {
        eprintln!("usage: manuals DIRECTORY DATE");
        return ExitCode::from(2);
    };
    match write(Path::new(share), date) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("manuals: cannot write below {share}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn write(share: &Path, date: &str) -> io::Result<()> {
    let mut grammar = healhost_cli::grammar().disable_help_subcommand(true);
    let mut offered = visible(&grammar).version(env!("CARGO_PKG_VERSION"));
    for (shell, directory, name) in COMPLETIONS {
        fs::create_dir_all(share.join(directory))?;
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut offered, "healhost", &mut script);
        fs::write(share.join(directory).join(name), script)?;
    }
    let pages = share.join("man/man1");
    fs::create_dir_all(&pages)?;
    grammar.build();
    write_pages(&grammar, &pages, date)
}

fn write_pages(command: &Command, directory: &Path, date: &str) -> io::Result<()> {
    clap_mangen::Man::new(command.clone())
        .date(date)
        .source(concat!("healhost ", env!("CARGO_PKG_VERSION")))
        .manual("healhost manual")
        .generate_to(directory)?;
    shown(command).try_for_each(|command| write_pages(command, directory, date))
}

/// clap_complete offers hidden commands too, and clap cannot remove one. So this is a copy.
fn visible(command: &Command) -> Command {
    let arguments = command.get_arguments();
    Command::new(&*command.get_name().to_owned().leak())
        .about(command.get_about().cloned().unwrap_or_default())
        .args(arguments.cloned())
        .groups(command.get_groups().cloned())
        .subcommands(shown(command).map(visible))
}

fn shown(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|sub| !sub.is_hide_set())
}
