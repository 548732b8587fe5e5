//! The shell parser: any text parses into steps that are in order and hold their words, and any
//! text that is quoted parses back to itself.
#![no_main]

use healhost_shell::{Step, parse, quote};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let script = String::from_utf8_lossy(input);
    let steps = parse(&script);
    assert!(steps.is_sorted_by(|a, b| a.span.end <= b.span.start));
    for step in &steps {
        assert!(script.get(step.span.clone()).is_some());
        for word in step.command().iter().flat_map(|command| &command.words) {
            assert!(step.span.start <= word.span.start && word.span.end <= step.span.end);
        }
    }

    let steps = parse(&format!("echo {}", quote(&script)));
    let commands = steps.iter().filter_map(Step::command);
    let words = commands.flat_map(|command| &command.words);
    assert!(words.map(|word| word.start()).eq(["echo", &script]));
});
