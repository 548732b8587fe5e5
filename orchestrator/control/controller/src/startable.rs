//! Whether the unit could start with a configuration.
//!
//! `reload` and `doctor` read with root's rights, and would otherwise pass files that stop the
//! service at its next start, which may be months away.

use healhost_base::account::Account;
use healhost_base::privilege::is_open_to;
use healhost_config::Config;
use std::path::Path;

/// Why the service would be unable to read its configuration, or a file that this names.
pub fn out_of_reach(config: &Config, account: &Account) -> Option<String> {
    let file = &config.origin.path;
    let user = &account.name;
    let home = file.parent()?;
    if !is_open_to(account, file) {
        return Some(format!(
            "{user} cannot read {file:?}; give it mode 0644, and its directory 0755"
        ));
    }
    // systemd copies that directory for the service, but follows no link in it.
    let is_copied = |path: &Path| {
        let inside = path.strip_prefix(home).ok().zip(home.canonicalize().ok());
        inside.is_some_and(|(inside, home)| {
            path.canonicalize()
                .is_ok_and(|real| real == home.join(inside))
        })
    };
    let mut located = Config::located(&config.origin).ok()?;
    let mut files = located.files().into_iter();
    let lost = files.find(|file| {
        file.path.exists() && !is_copied(file.path) && !is_open_to(account, file.path)
    })?;
    Some(format!(
        "{user} cannot read {} {:?}; put the file itself, not a link, below {home:?}",
        lost.key, lost.path
    ))
}
