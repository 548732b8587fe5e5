//! A recipe's files and commands, as the scripts that `rootfs/build.sh` runs inside the image.

use super::recipe::{Action, Recipe};
use healhost_base::{Context, Result};
use healhost_sandbox_host::program;
use std::borrow::Cow;
use std::fs;
use std::path::Path;
use std::process::Command;

/// Fills the new `directory`, which the scripts will see as `/mnt`.
pub fn write(recipe: &Recipe, directory: &Path) -> Result<()> {
    let mut exports = String::new();
    for (name, value) in &recipe.env {
        exports += &format!("export {name}={}\n", quoted(value)?);
    }
    for (index, step) in recipe.steps.iter().enumerate() {
        fs::create_dir_all(directory).context(format_args!("create {}", directory.display()))?;
        let number = format!("{index:06}");
        let path = directory.join(&number);
        let script = match &step.action {
            Action::Run(command) => format!("{exports}{command}\n"),
            // The copy to its place is made in the chroot, where links cannot lead to the host.
            Action::Copy { from, to } => {
                let mut copy = Command::new("cp");
                program::output(copy.args(["-RH", "--"]).arg(from).arg(&path), "")?;
                let to = quoted(to)?;
                format!(
                    "chmod -R a+rX,go-w /mnt/{number}\nmkdir -p \"$(dirname {to})\"\n\
                     cp -RT --remove-destination /mnt/{number} {to}\n"
                )
            }
        };
        fs::write(path.with_extension("sh"), script)
            .and_then(|()| fs::write(path.with_extension("name"), &step.name))
            .context(format_args!("write {}", step.name))?;
    }
    Ok(())
}

fn quoted(word: &str) -> Result<Cow<'_, str>> {
    shlex::try_quote(word).context("quote a word of the recipe")
}
