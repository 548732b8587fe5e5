//! Structured stack frames, written as Python writes them, which is a form that correlation reads.

use super::field::{Condition, Field, Path};
use crate::intake::caps;
use healhost_base::text::one_line;
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `list` and `file`")]
pub struct Frames {
    /// The first that is an array. The other paths start from one of its items.
    list: Vec<Path>,
    file: Field,
    line: Option<Field>,
    function: Option<Field>,
    #[serde(default)]
    innermost_first: bool,
    /// The frames that are the first to go when there is no room for all.
    #[serde(default)]
    library: Vec<Condition>,
}

impl Frames {
    /// At most `room` characters: each line after a line break, and the innermost last.
    pub fn lines(&self, alert: &Value, mut room: usize) -> String {
        let list = (self.list.iter()).find_map(|path| path.find(alert)?.as_array());
        let mut outwards: Vec<_> = list.into_iter().flatten().collect();
        if !self.innermost_first {
            outwards.reverse();
        }
        let is_library = |frame| Condition::any(&self.library, frame);
        let lines = outwards.into_iter();
        let lines = lines.filter_map(|frame| Some((self.line(frame)?, is_library(frame))));
        let mut lines: Vec<_> = lines.enumerate().collect();
        lines.sort_by_key(|(depth, (_, is_library))| *depth > 0 && *is_library);
        let fits = |(depth, (line, _)): (usize, (String, bool))| {
            room = room.checked_sub(line.chars().count())?;
            Some((depth, line))
        };
        let mut kept: Vec<_> = lines.into_iter().map_while(fits).collect();
        kept.sort_unstable();
        kept.into_iter().rev().map(|(_, line)| line).collect()
    }

    /// Values are sanitised, so that none can close the quotes or the line and forge another frame.
    fn line(&self, frame: &Value) -> Option<String> {
        let text = |field: &Option<Field>| field.as_ref()?.text(frame);
        let sanitised = |text: String, cap| one_line(&text, cap).replace('"', "'");
        let file = sanitised(self.file.text(frame)?, caps::PATH);
        let line = text(&self.line).and_then(|line| line.parse::<u32>().ok());
        let function = text(&self.function).map(|name| sanitised(name, caps::NAME));
        let line = line.unwrap_or(0);
        let function = function.as_deref().unwrap_or("?");
        Some(format!("\n  File \"{file}\", line {line}, in {function}"))
    }
}
