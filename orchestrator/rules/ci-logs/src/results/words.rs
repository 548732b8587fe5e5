//! The pieces that runners' lines have in common.

use healhost_base::text::one_line;

const MAX_NAME: usize = 300;

/// A name that is safe to show, and the same from run to run.
pub(super) fn clean(name: &str) -> String {
    let mut pieces = name.trim().split("0x");
    let mut stable = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|c: char| c.is_ascii_hexdigit());
        // Shorter numbers are more likely a test's data than an address.
        let address = piece.len() - rest.len() >= 9;
        stable.extend(if address {
            ["0x…", rest]
        } else {
            ["0x", piece]
        });
    }
    one_line(&stable, MAX_NAME)
}

/// A count. It fits 32 bits, so that sums of a few cannot overflow.
pub(super) fn number(text: &str) -> Option<u64> {
    text.parse::<u32>().ok().map(u64::from)
}

/// The count that `text` starts with, and what follows the space after it.
pub(super) fn leading_number(text: &str) -> Option<(u64, &str)> {
    let (count, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let rest = rest.strip_prefix(' ')?;
    Some((number(count)?, rest))
}

/// The sum of the counts before any of `labels`, in a list such as `1 failed, 2 passed (3)`.
pub(super) fn before(list: &str, labels: &[&str]) -> u64 {
    let items = list.split([',', ';', '|', '(', ')']);
    items
        .filter_map(|item| leading_number(item.trim()))
        .filter(|(_, label)| labels.contains(label))
        .fold(0_u64, |sum, (count, _)| sum.saturating_add(count))
        .min(u32::MAX.into())
}

/// The count after `label`, in a list such as `Failures: 1, Errors: 0` or `failures=1, errors=2`.
pub(super) fn after(list: &str, label: &str) -> u64 {
    let mut items = list.split(',');
    let count = items.find_map(|item| number(item.trim().strip_prefix(label)?.trim()));
    count.unwrap_or(0)
}

/// `text` without a last part such as ` (12 ms)` or ` (0.01s)`, if it has one.
pub(super) fn untimed(text: &str) -> Option<&str> {
    let (name, time) = text.strip_suffix("s)")?.rsplit_once(" (")?;
    let figure = time.trim_end_matches([' ', 'm']);
    figure.parse::<f64>().is_ok().then_some(name)
}

/// Whether a test's title is a JavaScript file, which is how some runners report one that crashed.
pub(super) fn is_script(title: &str) -> bool {
    let endings = [".js", ".ts", ".jsx", ".tsx", ".mjs", ".cjs", ".mts", ".cts"];
    endings.iter().any(|end| title.ends_with(end))
}
