//! Local accounts, from `/etc/passwd`, where systemd's sysusers puts them.

use crate::text::one_line;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
}

impl Account {
    /// Takes a name or a numeric id. An id need not be in `/etc/passwd`.
    pub fn named(name: &str) -> Option<Self> {
        match name.parse() {
            Ok(uid) => Some(Self::of(uid)),
            Err(_) => Self::find(|account| account.name == name),
        }
    }

    /// It owns no file, and neither service answers it.
    pub fn nobody() -> Self {
        Self::named("nobody").unwrap_or_else(|| Self::of(65_534))
    }

    pub fn of(uid: u32) -> Self {
        let name = "a user".to_owned();
        let gid = uid;
        Self::find(|account| account.uid == uid).unwrap_or(Self { name, uid, gid })
    }

    fn find(is_it: impl FnMut(&Self) -> bool) -> Option<Self> {
        let accounts = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
        let parse = |line: &str| match line.split(':').collect::<Vec<_>>()[..] {
            [name, _, uid, gid, ..] => Some(Self {
                name: name.to_owned(),
                uid: uid.parse().ok()?,
                gid: gid.parse().ok()?,
            }),
            _ => None,
        };
        accounts.lines().filter_map(parse).find(is_it)
    }
}

impl std::fmt::Display for Account {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} (uid {})", self.name, self.uid)
    }
}

/// Who runs this command. The kernel's login id survives `sudo`, and no variable can change it.
pub fn caller() -> String {
    let login = std::fs::read_to_string("/proc/self/loginuid").ok();
    let login = login
        .and_then(|id| id.trim().parse().ok())
        .filter(|id| *id != u32::MAX);
    let account = Account::of(login.unwrap_or(rustix::process::getuid().as_raw()));
    let Account { name, uid, .. } = &account;
    match std::env::var("SUDO_USER").ok().filter(|user| user != name) {
        Some(user) => format!("{name} (uid {uid}, SUDO_USER={})", one_line(&user, 64)),
        None => account.to_string(),
    }
}
