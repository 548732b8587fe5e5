//! The names of the files in a state directory.

pub const HEALS: &str = "heals";
pub const MIRRORS: &str = "mirrors";
pub const RECORDINGS: &str = "recordings";
pub const PATCH: &str = "fix.patch";
pub const PROOF: &str = "proof.json";

/// Where a heal's logs, patch and proof go, below the state directory.
pub fn outputs(id: &str) -> String {
    format!("{HEALS}/{id}")
}

/// Where all that a VM prints goes, below the state directory.
pub fn vm_log(heal: &str, vm: &str, role: &str) -> String {
    format!("{}/{vm}-{role}.log", outputs(heal))
}

/// Whether a path below the state directory is that of a file in some heal's directory.
pub fn is_output(path: &str) -> bool {
    let steps: Vec<_> = path.split('/').collect();
    matches!(steps[..], [HEALS, id, name] if is_plain_name(id) && is_plain_name(name))
}

/// Whether it is that of a VM's log. A VM's id starts with its heal's.
pub fn is_log(path: &str) -> bool {
    let steps: Vec<_> = path.split('/').collect();
    matches!(steps[..], [HEALS, id, name] if name.starts_with(id) && name.ends_with(".log"))
}

pub fn is_plain_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    !name.is_empty() && !name.starts_with('.') && name.bytes().all(is_plain)
}

/// As healhost makes them.
pub fn is_heal_id(text: &str) -> bool {
    text.len() == 12 && (text.bytes()).all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
