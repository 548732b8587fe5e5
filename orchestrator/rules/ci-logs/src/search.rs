//! Finds a byte in a line.

/// As `Iterator::position`, in a form that the compiler vectorises if `is_wanted` has no branch.
#[inline(always)]
pub(crate) fn position(bytes: &[u8], is_wanted: impl Fn(u8) -> bool) -> Option<usize> {
    const BLOCK: usize = size_of::<u128>();
    let Some(last) = bytes.len().checked_sub(BLOCK) else {
        return bytes.iter().position(|byte| is_wanted(*byte));
    };
    let block = |start: usize| &bytes[start..start + BLOCK];
    let mut start = 0;
    while !(block(start).iter()).fold(false, |any, byte| any | is_wanted(*byte)) {
        if start == last {
            return None;
        }
        // The last block overlaps the one before it.
        start = last.min(start + BLOCK);
    }
    let mut marks = [0; BLOCK];
    for (mark, byte) in marks.iter_mut().zip(block(start)) {
        *mark = if is_wanted(*byte) { u8::MAX } else { 0 };
    }
    Some(start + u128::from_le_bytes(marks).trailing_zeros() as usize / 8)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn a_search_by_blocks_finds_the_first_byte(bytes in prop::collection::vec(0..40_u8, 0..70)) {
            let first = bytes.iter().position(|byte| *byte == 0);
            prop_assert_eq!(super::position(&bytes, |byte| byte == 0), first);
        }
    }
}
