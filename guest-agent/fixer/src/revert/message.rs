//! What a commit's message says that the commit does.

use std::collections::HashSet;

use super::definition::is_listed;

/// A clause that starts with one of these claims no change of behaviour.
const TIDYING: &str = "tidy tidied tidying refactor refactored refactoring cleanup reformat \
    reformatted reindent reword simplify cosmetic doc docs docstring docstrings document \
    documentation typo typos spelling readme changelog";
/// So does one with these, unless it goes on as "Format prices" or "Clean the input" do.
const TIDYING_ALONE: &str = "clean format formatting style whitespace indentation comment comments \
    lint fmt rustfmt gofmt black prettier";
const AFTER_TIDYING: &str = "up code fix fixes in with";
/// Words that say nothing of which code a commit changes.
const FILLER: &str = "a add added adds all also an and apply are bug but cargo change changed \
    changes correct feat fix fixed fixes for from improve into its make minor more new not now only \
    run small some that the this update updated updates use when with";

pub struct Message {
    clauses: Vec<Clause>,
    pub body: Stems,
}

/// One part of the subject, such as either half of "Tidy the cart and add refunds".
pub struct Clause {
    pub is_tidying: bool,
    pub stems: Stems,
}

pub type Stems = HashSet<String>;

impl Message {
    /// Reads a commit object, whose message follows its headers.
    pub fn of_commit(object: &[u8]) -> Message {
        let object = String::from_utf8_lossy(object);
        Message::parse(object.split_once("\n\n").map_or("", |(_, text)| text))
    }

    pub fn parse(text: &str) -> Message {
        // A forge puts a pull request's title below the line that announces its merge.
        let merged = text
            .strip_prefix("Merge ")
            .and_then(|it| it.split_once("\n\n"));
        let text = merged.map_or(text, |(_, title)| title);
        let (subject, body) = text.split_once('\n').unwrap_or((text, ""));
        // A label, as in "docs(cart): …" or "cart: …", is for the whole subject.
        let (label, subject) = match subject.split_once(": ") {
            Some((label, rest)) if !label.contains(' ') => (label, rest),
            _ => ("", subject),
        };
        let kind = label.split('(').next().unwrap_or_default();
        let subject = subject.replace(" and ", ",").replace(". ", ",");
        let clauses = subject.split([',', ';', '&', '+']).map(|clause| Clause {
            is_tidying: !kind.ends_with('!')
                && kind != "feat"
                && (is_tidying(kind) || is_tidying(clause)),
            stems: &stems(clause) | &stems(label),
        });
        Message {
            clauses: clauses.collect(),
            body: stems(body),
        }
    }

    pub fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.clauses.iter()
    }
}

fn is_tidying(clause: &str) -> bool {
    let clause = clause.to_lowercase();
    let words = clause.split(|c: char| !c.is_alphanumeric());
    let mut words = words.filter(|word| !word.is_empty());
    let Some(word) = words.find(|word| !is_listed(FILLER, word) && *word != "code") else {
        return false;
    };
    let mut rest = words.filter(|word| *word != "the");
    is_listed(TIDYING, word)
        || is_listed(TIDYING_ALONE, word)
            && rest.next().is_none_or(|it| is_listed(AFTER_TIDYING, it))
}

/// The telling words of prose or code, in a form that "prices", `unit_price` and `Pricing` share.
pub fn stems(text: &str) -> Stems {
    let mut spaced = String::new();
    let mut is_after_lower_case = false;
    for c in text.chars() {
        spaced.extend((is_after_lower_case && c.is_uppercase()).then_some(' '));
        spaced.extend(c.to_lowercase());
        is_after_lower_case = c.is_lowercase();
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric());
    let telling = words.filter(|word| {
        (word.len() >= 3 || word.parse().is_ok_and(|it: u8| it >= 10)) && !is_listed(FILLER, word)
    });
    let stem = |word: &str| {
        let endings = ["ation", "ing", "ies", "ed", "es", "s", "e", "y"];
        let mut shorter = endings.iter().filter_map(|it| word.strip_suffix(it));
        let stem = shorter.find(|it| it.len() >= 3).unwrap_or(word);
        stem.trim_end_matches('s').chars().take(5).collect()
    };
    telling.map(stem).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only_tidies(subject: &str) -> bool {
        Message::parse(subject).clauses().all(|it| it.is_tidying)
    }

    #[test]
    fn a_subject_is_tidying_only_if_all_of_it_is() {
        for subject in [
            "Tidy up",
            "Fix a typo in the cart",
            "docs(cart): explain rounding and tax",
            "cart: clean up",
            "Format with black",
            "Refactor the cart, update comments",
        ] {
            assert!(only_tidies(subject), "{subject}");
        }
        for subject in [
            "",
            "change",
            "Format prices as cents",
            "Clean the user's input",
            "Tidy up and refuse empty passwords",
            "feat: document uploads",
            "refactor!: drop the old units",
        ] {
            assert!(!only_tidies(subject), "{subject}");
        }
    }

    #[test]
    fn prose_and_code_share_their_stems() {
        assert_eq!(stems("Validation of the prices"), stems("validatePricing"));
    }
}
