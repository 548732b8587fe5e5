use healhost_base::text::{harmless, one_line};
use healhost_ci_logs::excerpt::Excerpt;
use healhost_domain::{Outcome, State};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

fn every_state() -> Vec<State> {
    let ended = Outcome::ALL.map(State::Done);
    State::RUNNING.into_iter().chain(ended).collect()
}

#[test]
fn states_survive_being_stored_by_name() {
    for state in every_state() {
        let outcome = state.outcome().map(Outcome::name);
        assert_eq!(State::named(state.name(), outcome), Some(state));
        assert_eq!(
            serde_json::json!(state.outcome()),
            serde_json::json!(outcome)
        );
    }
    assert_eq!(State::named("done", None), None);
    assert_eq!(State::named("fix", Some("healed")), None);
}

#[test]
fn any_running_heal_can_fail_and_no_ended_heal_moves() {
    for state in every_state() {
        let can_move = every_state().into_iter().any(|next| state.may_become(next));
        assert_eq!(can_move, state.outcome().is_none());
        assert_eq!(state.may_become(State::Done(Outcome::Error)), can_move);
    }
}

#[test]
fn colour_is_dropped_and_other_escapes_are_defused() {
    assert_eq!(one_line("\x1b[1;31mred\x1b[0m\n\x1b]0;x", 80), "red  ]0;x");
    assert_eq!(harmless("a\tb\r\n\x1b"), "a\tb\\r\n\\u{1b}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2048,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_walk_to_healed_passes_reproduce_gate_and_verify(
        choices in prop::collection::vec(any::<Index>(), 24),
    ) {
        let mut walk = vec![State::Admitted];
        for choice in choices {
            let here = walk[walk.len() - 1];
            let mut moves = every_state();
            moves.retain(|next| here.may_become(*next));
            moves.retain(|next| next.outcome().is_none_or(|end| end == Outcome::Healed));
            if !moves.is_empty() {
                walk.push(*choice.get(&moves));
            }
        }
        if let [start @ .., State::Done(_)] = &walk[..] {
            prop_assert!(start.starts_with(&[State::Admitted, State::Prepare, State::Reproduce]));
            prop_assert!(start.ends_with(&[State::Gate, State::Verify, State::Publish]));
        }
    }

    #[test]
    fn one_line_is_short_and_has_no_controls(text in "(?s)(.|\x1b\\[){0,60}", max in 1..40usize) {
        let line = one_line(&text, max);
        prop_assert!(line.chars().count() <= max && !line.contains(char::is_control));
    }

    #[test]
    fn an_excerpt_keeps_both_ends_and_counts_the_rest(
        pieces in prop::collection::vec("[a-z]{0,30}", 0..8),
        half in 1..40usize,
    ) {
        let mut excerpt = Excerpt::new(2 * half);
        pieces.iter().for_each(|piece| excerpt.push(piece.as_bytes()));
        let all = pieces.concat();
        let expected = match all.len().checked_sub(2 * half) {
            None | Some(0) => all,
            Some(cut) => format!("{}\n[{cut} bytes cut]\n{}", &all[..half], &all[half + cut..]),
        };
        prop_assert_eq!(excerpt.into_text(), expected);
    }
}
