//! Local accounts, from `/etc/passwd`, where systemd's sysusers puts them.

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
}

impl Account {
    /// An id needs no entry.
    pub fn named(name: &str) -> Option<Self> {
        match name.parse() {
            Ok(uid) => Some(Self::of(uid)),
            Err(_) => Self::find(|account| account.name == name),
        }
    }

    pub fn of(uid: u32) -> Self {
        let (name, gid) = ("a user".to_owned(), uid);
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
