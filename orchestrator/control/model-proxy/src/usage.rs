//! Reads a provider's token counts.

use super::Dialect;
use healhost_domain::budget::Usage;
use serde_json::Value;

/// `None` unless the counts are believable: some servers fill them with zeros.
pub fn read(dialect: Dialect, usage: &Value) -> Option<Usage> {
    let optional = |count: &Value| {
        if count.is_null() {
            Some(0)
        } else {
            count.as_u64()
        }
    };
    let [input, output, details] = match dialect {
        Dialect::Anthropic => {
            let usage = Usage {
                input: usage["input_tokens"].as_u64()?,
                cache_write: optional(&usage["cache_creation_input_tokens"])?,
                cache_read: optional(&usage["cache_read_input_tokens"])?,
                output: usage["output_tokens"].as_u64()?,
            };
            return (usage.all_input() > 0).then_some(usage);
        }
        Dialect::OpenaiChat => [
            "prompt_tokens",
            "completion_tokens",
            "prompt_tokens_details",
        ],
        Dialect::OpenaiResponses => ["input_tokens", "output_tokens", "input_tokens_details"],
    };
    // Here the cached tokens are part of the input.
    let input = usage[input].as_u64().filter(|input| *input > 0)?;
    let cache_read = optional(&usage[details]["cached_tokens"])?.min(input);
    let cache_write = optional(&usage[details]["cache_write_tokens"])?.min(input - cache_read);
    // Some servers count reasoning in the total alone.
    let beyond_input = optional(&usage["total_tokens"])?.saturating_sub(input);
    Some(Usage {
        input: input - cache_read - cache_write,
        cache_write,
        cache_read,
        output: usage[output].as_u64()?.max(beyond_input),
    })
}
