//! Writes a proposal as TOML or JSON. No text can leave its string or comment, or steer a terminal.

use super::{Check, Proposal};
use healhost_base::text::{one_line, plain};

const WIDTH: usize = 100;

impl Proposal {
    pub fn to_toml(&self) -> String {
        let name = &self.name;
        let commit = &self.commit;
        let mut page = Page("\n".to_owned());
        if self.is_empty() {
            page.comment(&format!(
                "No check can be proposed for {name} at {commit}: no workflow or manifest has one \
                 that healhost can run. Write one by hand."
            ));
        } else {
            page.comment(&format!(
                "Proposed for {name} at {commit}. Nothing was run."
            ));
            if self.jobs.is_empty() {
                page.comment("The commands come from the repository: read them first.");
            }
            page.0 += "[[repo]]\n";
            page.string("name", name);
            page.string("url", &self.url);
        }
        if !self.jobs.is_empty() {
            page.0 += "\n";
            page.comment("These jobs need no more than that. `healhost init --try` runs them.");
        }
        for job in &self.jobs {
            page.comment(&format!("- {}: {}", job.workflow, job.name));
        }
        for check in &self.checks {
            page.check(check, &self.hosts);
        }
        if !self.skipped.is_empty() {
            page.0 += "\n";
        }
        for skipped in &self.skipped {
            page.comment(&format!("Skipped {}: {}.", skipped.source, skipped.reason));
        }
        page.0
    }

    /// All in ASCII, since JSON itself lets some control characters through.
    pub fn to_json(&self) -> serde_json::Result<String> {
        let mut json = String::new();
        for unit in serde_json::to_string(self)?.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ b' '..=b'~') => json.push(byte.into()),
                _ => json += &format!("\\u{unit:04x}"),
            }
        }
        Ok(json + "\n")
    }
}

struct Page(String);

impl Page {
    fn check(&mut self, check: &Check, hosts: &[String]) {
        self.0 += "\n";
        self.comment(&format!("From {}.", check.source));
        for note in &check.notes {
            self.comment(&format!("- {note}."));
        }
        self.0 += "[[repo.check]]\n";
        self.string("name", &check.name);
        if let Some(directory) = &check.directory {
            self.string("directory", directory);
        }
        self.string("image", &check.image);
        if !check.setup.is_empty() {
            let hosts: Vec<_> = hosts.iter().map(|host| quoted(host)).collect();
            self.comment("Setup reaches only the hosts that you allow; the first heal names them.");
            self.0 += &format!("# allow_hosts = [{}]\n", hosts.join(", "));
        }
        self.list("setup", &check.setup);
        self.list("build", &check.build);
        self.string("run", &check.run);
    }

    fn comment(&mut self, text: &str) {
        let mut line = "#".to_owned();
        for word in plain(&one_line(text, 1000)).split_whitespace() {
            if line.len() + word.len() >= WIDTH && line.len() > 3 {
                self.0 += &(std::mem::replace(&mut line, "#  ".to_owned()) + "\n");
            }
            line = line + " " + word;
        }
        self.0 += &(line + "\n");
    }

    fn string(&mut self, key: &str, value: &str) {
        self.0 += &format!("{key} = {}\n", string(value));
    }

    fn list(&mut self, key: &str, values: &[String]) {
        let values: Vec<_> = values.iter().map(|value| string(value)).collect();
        let line = format!("{key} = [{}]", values.join(", "));
        if line.len() > WIDTH || line.contains('\n') {
            self.0 += &format!("{key} = [\n    {},\n]\n", values.join(",\n    "));
        } else if !values.is_empty() {
            self.0 += &(line + "\n");
        }
    }
}

/// The most readable TOML string that holds `text` exactly. A script keeps its lines only if a
/// reviewer could not mistake one of them for the end of the string.
fn string(text: &str) -> String {
    let is_visible = text.chars().all(|c| matches!(c, ' '..='~' | '\n'));
    if is_visible && text.contains('\n') && !text.contains("''") && !text.ends_with('\'') {
        format!("'''\n{text}'''")
    } else if is_visible && text.contains(['"', '\\']) && !text.contains(['\'', '\n']) {
        format!("'{text}'")
    } else {
        quoted(text)
    }
}

/// Escapes all but ASCII, so that the reviewer sees each character that the shell will.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '"' | '\\' => format!("\\{character}"),
        '\n' => "\\n".to_owned(),
        ' '..='~' => character.to_string(),
        '\0'..='\u{ffff}' => format!("\\u{:04X}", u32::from(character)),
        _ => format!("\\U{:08X}", u32::from(character)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
