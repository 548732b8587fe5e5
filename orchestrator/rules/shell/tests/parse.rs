//! What the parser makes of scripts, valid or not.

use healhost_shell::{Part, Separator, Step, StepKind, parse, quote};
use proptest::prelude::*;

/// Each command's words, with ` ; ` between commands.
fn commands(script: &str) -> String {
    let steps = parse(script);
    let commands = steps
        .iter()
        .filter_map(Step::command)
        .map(|command| Vec::from_iter(command.words.iter().map(|word| &*word.text)).join(" "));
    Vec::from_iter(commands).join(" ; ")
}

#[test]
fn every_branch_counts_as_run() {
    for (script, expected) in [
        ("if ! a; then b; else\nc\nfi", "a ; b ; c ; fi"),
        ("while a; do b; done", "while a ; b ; done"),
        (
            "case $x in\na) b;;\nif) c;;\nesac",
            "case $x in ; b ; c ; esac",
        ),
        ("a 2>&1 &>log <in | b # c", "a ; b"),
        ("a=(b c) 'if' \"$(d 'e')\"\\ f", "a=(b c) if $(d 'e') f"),
    ] {
        assert_eq!(commands(script), expected);
        assert_eq!(parse(script).last().map(|step| step.open_blocks), Some(0));
    }
}

#[test]
fn a_line_may_break_after_an_operator() {
    use Separator::{And, Background, None, Or, Pipe, Sequence};
    let steps = parse("a &&\n(b) ||\nc |& d &\ne; f");
    let separators = Vec::from_iter(steps.iter().map(|step| step.separator));
    assert_eq!(separators, [And, Or, Pipe, Background, Sequence, None]);
}

#[test]
fn a_here_document_holds_no_commands_and_a_shift_starts_none() {
    let script = "a <<-'E'\nb\n E\n\tE\n((x << 2))\nc";
    assert_eq!(commands(script), "a ; c");
    assert_eq!(
        &script[parse(script)[0].span.clone()],
        "a <<-'E'\nb\n E\n\tE"
    );
}

#[test]
fn deep_or_long_text_is_parsed_in_bounded_stack_and_linear_time() {
    for piece in [
        "(", "$(", "${a", "\"$(", "a=(", "while ", "1", "<<a ", "a\n", "{ ",
    ] {
        parse(&piece.repeat(100_000));
    }
}

/// Text made of what the shell gives a meaning to.
fn text() -> impl Strategy<Value = String> {
    let pieces = " ¦ ¦\n¦\r¦\t¦'¦\"¦`¦\\¦$¦$(¦${¦(¦)¦{ ¦}¦;¦|¦&¦<¦<<¦>¦=¦#¦^¦!¦\0¦é¦1¦a¦if ¦fi";
    let piece = prop::sample::select(Vec::from_iter(pieces.split('¦')));
    prop::collection::vec(piece, 0..30).prop_map(|pieces| pieces.concat())
}

fn assert_spans(script: &str, steps: &[Step]) {
    assert!(steps.is_sorted_by(|a, b| a.span.end <= b.span.start));
    for step in steps {
        assert!(script.get(step.span.clone()).is_some());
        if let StepKind::Subshell(inner) = &step.kind {
            assert_spans(script, inner);
        }
        for word in step.command().iter().flat_map(|command| &command.words) {
            assert!(step.span.start <= word.span.start && word.span.end <= step.span.end);
            for part in &word.parts {
                if let Part::Substitution(inner) = part {
                    assert_spans(script, inner);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 4096,
        ..ProptestConfig::default()
    })]

    #[test]
    fn steps_are_in_order_and_hold_their_words(script in text()) {
        assert_spans(&script, &parse(&script));
    }

    #[test]
    fn a_quoted_text_is_one_word(text in text()) {
        let steps = parse(&format!("echo {}", quote(&text)));
        let words = steps.iter().filter_map(Step::command).flat_map(|command| &command.words);
        prop_assert_eq!(Vec::from_iter(words.map(|word| word.start())), ["echo", &text]);
    }
}
