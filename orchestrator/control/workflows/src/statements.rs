//! Cuts a script into statements that can run apart, each with its text as written.
//!
//! A block, a pipeline or a subshell stays in one piece.

use healhost_shell::{Command, Separator, Step, StepKind, parse};
use std::ops::Range;

/// Commands whose failure before `&&` is a choice, not an error.
const CONDITIONS: [&str; 6] = ["[", "[[", "test", "command", "which", "grep"];

pub struct Word {
    /// Without its quotes.
    pub value: String,
    /// Its place in the statement's text.
    pub span: Range<usize>,
}

pub struct Statement {
    pub text: String,
    /// The words of each command in it. A subshell counts as a command of one word.
    pub commands: Vec<Vec<Word>>,
    /// The file that its first command writes to, with `>` or `>>`.
    pub stdout: Option<String>,
    /// One command, with no operator or control flow.
    pub is_simple: bool,
    /// It defines a function.
    pub is_function: bool,
}

pub fn statements(script: &str) -> Vec<Statement> {
    let steps = parse(script);
    let continues = |step: &Step, next: &Step| match step.separator {
        _ if step.open_blocks > 0 || is_parameter_list(step) => true,
        Separator::Sequence => false,
        Separator::Background => !script[step.span.end..next.span.start].contains('\n'),
        _ => true,
    };
    let mut statements = Vec::new();
    for list in steps.chunk_by(continues) {
        let can_split = can_split_at_and(list);
        let is_cut =
            |step: &Step| can_split && step.separator == Separator::And && step.open_blocks == 0;
        statements.extend(
            list.split_inclusive(is_cut)
                .filter_map(|steps| statement(script, steps)),
        );
    }
    statements
}

/// Whether `a && b` means the same as `a` and then `b`, in a script that stops at an error.
fn can_split_at_and(list: &[Step]) -> bool {
    let commands = || list.iter().filter_map(Step::command);
    let is_condition = |command: &Command| CONDITIONS.contains(&command.name());
    let mut words = commands().flat_map(|command| &command.words);
    let is_joined = |step: &Step| {
        step.has_here_document || matches!(step.separator, Separator::Or | Separator::Background)
    };
    !(list.iter().any(is_joined)
        || commands().next().is_some_and(is_condition)
        || words.any(|word| matches!(&*word.text, "[" | "[[")))
}

fn statement(script: &str, steps: &[Step]) -> Option<Statement> {
    let first = steps.first()?;
    let start = first.span.start;
    let word = |value: &str, span: &Range<usize>| Word {
        value: value.to_owned(),
        span: span.start - start..span.end - start,
    };
    let words_of = |step: &Step| match step.command().map(Command::without_keywords) {
        Some([]) | None => vec![word(&script[step.span.clone()], &step.span)],
        Some(words) => words.iter().map(|own| word(&own.text, &own.span)).collect(),
    };
    let command = first.command();
    let name = command.and_then(|command| command.without_keywords().first());
    Some(Statement {
        text: script[start..steps.last()?.span.end].to_owned(),
        commands: steps
            .iter()
            .filter(|step| !only_redirects(step) || steps.len() == 1)
            .map(words_of)
            .collect(),
        stdout: command.and_then(|command| Some(command.stdout.as_ref()?.text.clone())),
        is_simple: steps.len() == 1
            && name.is_some_and(|name| name.span.start == start)
            && first.separator != Separator::Background
            && !first.has_here_document,
        is_function: steps.get(1).is_some_and(is_parameter_list)
            || name.is_some_and(|name| name.text == "function"),
    })
}

/// Whether this is the `()` between a function's name and its body.
fn is_parameter_list(step: &Step) -> bool {
    matches!(&step.kind, StepKind::Subshell(inner) if inner.is_empty())
}

fn only_redirects(step: &Step) -> bool {
    step.command()
        .is_some_and(|command| command.words.is_empty())
}

#[cfg(test)]
mod tests {
    use super::statements;

    #[test]
    fn only_what_can_run_apart_is_cut_apart() {
        for pieces in [
            &["a", "b | c", "(d; e) > f"][..],
            &["if a; then\nb && c\nfi", "d"],
            &[
                "case $a in\nb) c;;\nesac",
                "f() {\ng\n}",
                "h()\n{ i; }",
                "j",
            ],
            &["a && b || c", "test a && b", "a & b", "a && b &", "c"],
            &["cat <<E && b\nc\nE", "d"],
        ] {
            let cut = statements(&pieces.join("\n"));
            assert_eq!(Vec::from_iter(cut.iter().map(|it| &it.text)), pieces);
        }
        let cut = statements("a &&\n  b; c # d");
        assert_eq!(
            Vec::from_iter(cut.iter().map(|it| &it.text)),
            ["a", "b", "c"]
        );
    }

    #[test]
    fn a_simple_statement_is_one_command_that_runs_in_the_foreground() {
        assert!(statements("A=$(b; c) d 2>&1 >e")[0].is_simple);
        for script in [
            "a | b",
            "! a",
            "a &",
            "(a)",
            "a <<E\nE",
            "while a",
            "a() { b; }",
        ] {
            assert!(!statements(script)[0].is_simple, "{script}");
        }
    }
}
