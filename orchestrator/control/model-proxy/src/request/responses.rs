//! What an OpenAI Responses request may hold.

use super::shape::Shape::{self, *};
use crate::json::Json;

const TEXT: Shape = Object(&[
    ("text", Scalar),
    ("annotations", Dropped),
    ("logprobs", Dropped),
    ("parsed", Dropped),
]);
const CONTENT: Shape = TextOr(&List(&Typed(&[
    ("input_text", TEXT),
    ("output_text", TEXT),
    ("refusal", Object(&[("refusal", Scalar)])),
    (
        "input_image",
        Object(&[
            ("image_url", ImageUrl),
            ("detail", Word(&["auto", "low", "high"])),
        ]),
    ),
])));
const THOUGHTS: Shape = List(&Typed(&[
    ("summary_text", TEXT),
    ("reasoning_text", TEXT),
    ("text", TEXT),
]));

/// An id could name an item that the provider has stored, whose size the proxy cannot know.
const ID: (&str, Shape) = ("id", Dropped);
const STATUS: (&str, Shape) = ("status", Scalar);

/// The other kind of caller is a program that the provider runs.
const CALLER: (&str, Shape) = ("caller", Typed(&[("direct", Object(&[]))]));
const CALLERS: (&str, Shape) = ("allowed_callers", List(&Word(&["direct"])));

const SKILL: Shape = Object(&[("name", Scalar), ("description", Scalar), ("path", Scalar)]);
const LOCAL: Shape = Typed(&[("local", Object(&[("skills", List(&SKILL))]))]);
/// Every other environment is a container of the provider's, so the choice is never left to it.
const ENVIRONMENT: (&str, Shape) = ("environment", Needing("type", &LOCAL));

const CALL: Shape = Object(&[
    ID,
    STATUS,
    CALLER,
    ("call_id", Scalar),
    ("name", Scalar),
    ("namespace", Scalar),
    ("arguments", Scalar),
    ("input", Scalar),
    ("parsed_arguments", Dropped),
]);
const OUTPUT: Shape = Object(&[
    ID,
    STATUS,
    CALLER,
    ("call_id", Scalar),
    ("name", Scalar),
    ("namespace", Scalar),
    ("output", CONTENT),
]);

const SHELL_ACTION: Shape = Object(&[
    ("commands", List(&Scalar)),
    ("timeout_ms", Scalar),
    ("max_output_length", Scalar),
]);
const SHELL_CALL: Shape = Object(&[
    ID,
    STATUS,
    CALLER,
    ENVIRONMENT,
    ("call_id", Scalar),
    ("action", SHELL_ACTION),
    ("created_by", Dropped),
]);
const SHELL_RESULT: Shape = Object(&[
    ("stdout", Scalar),
    ("stderr", Scalar),
    (
        "outcome",
        Object(&[("type", Word(&["exit", "timeout"])), ("exit_code", Scalar)]),
    ),
]);
const SHELL_OUTPUT: Shape = Object(&[
    ID,
    STATUS,
    CALLER,
    ("call_id", Scalar),
    ("output", List(&SHELL_RESULT)),
    ("max_output_length", Scalar),
]);

const PATCH_OPERATION: Shape = Object(&[
    ("type", Word(&["create_file", "update_file", "delete_file"])),
    ("path", Scalar),
    ("diff", Scalar),
]);
const PATCH_CALL: Shape = Object(&[
    ID,
    STATUS,
    CALLER,
    ("call_id", Scalar),
    ("operation", PATCH_OPERATION),
    ("created_by", Dropped),
]);

const ITEM: Shape = Typed(&[
    (
        "message",
        Needing(
            "role",
            &Object(&[
                ID,
                STATUS,
                ("role", Word(&["system", "developer", "user", "assistant"])),
                ("content", CONTENT),
                ("phase", Scalar),
            ]),
        ),
    ),
    (
        "reasoning",
        Object(&[
            ID,
            ("status", Dropped),
            ("summary", THOUGHTS),
            ("content", THOUGHTS),
            ("encrypted_content", Scalar),
        ]),
    ),
    ("function_call", CALL),
    ("function_call_output", OUTPUT),
    ("custom_tool_call", CALL),
    ("custom_tool_call_output", OUTPUT),
    ("shell_call", SHELL_CALL),
    ("shell_call_output", SHELL_OUTPUT),
    ("apply_patch_call", PATCH_CALL),
    ("apply_patch_call_output", OUTPUT),
    (
        "additional_tools",
        Object(&[ID, ("role", Scalar), ("tools", List(&TOOL))]),
    ),
]);

const FUNCTION: (&str, Shape) = (
    "function",
    Object(&[
        ("name", Scalar),
        ("description", Scalar),
        ("parameters", Definition),
        ("output_schema", Definition),
        ("strict", Scalar),
        ("defer_loading", Dropped),
    ]),
);
const CUSTOM: (&str, Shape) = (
    "custom",
    Object(&[
        ("name", Scalar),
        ("description", Scalar),
        ("format", Definition),
        ("defer_loading", Dropped),
    ]),
);
const TOOL: Shape = Typed(&[
    FUNCTION,
    CUSTOM,
    ("apply_patch", KnownTool(&[CALLERS])),
    (
        "shell",
        Needing("environment", &KnownTool(&[ENVIRONMENT, CALLERS])),
    ),
    (
        "namespace",
        Object(&[
            ("name", Scalar),
            ("description", Scalar),
            ("tools", List(&Typed(&[FUNCTION, CUSTOM]))),
        ]),
    ),
]);

const FORMAT: Shape = Object(&[
    ("type", Word(&["text", "json_object", "json_schema"])),
    ("name", Scalar),
    ("description", Scalar),
    ("schema", Definition),
    ("strict", Scalar),
]);

pub const REQUEST: Shape = Object(&[
    ("input", TextOr(&List(&ITEM))),
    ("instructions", Scalar),
    ("tools", List(&TOOL)),
    (
        "tool_choice",
        TextOr(&Object(&[
            (
                "type",
                Word(&["function", "custom", "shell", "apply_patch"]),
            ),
            ("name", Scalar),
        ])),
    ),
    ("parallel_tool_calls", Scalar),
    (
        "reasoning",
        Object(&[("effort", Scalar), ("summary", Scalar), ("context", Scalar)]),
    ),
    ("text", Object(&[("format", FORMAT), ("verbosity", Scalar)])),
    ("include", List(&Word(&["reasoning.encrypted_content"]))),
    ("truncation", Scalar),
    ("temperature", Scalar),
    ("top_p", Scalar),
    ("prompt_cache_key", Scalar),
    ("model", Dropped),
    ("metadata", Dropped),
    ("client_metadata", Dropped),
    ("user", Dropped),
    ("safety_identifier", Dropped),
    ("service_tier", Dropped),
    ("store", Dropped),
    ("prompt_cache_options", Dropped),
    ("prompt_cache_retention", Dropped),
]);

/// The provider keeps nothing, so reasoning that is not in the request itself cannot be replayed.
pub fn make_stateless(body: &mut Json) {
    body.set("store", false);
    if let Some(Json::List(items)) = body.get_mut("input") {
        items.retain(|item| {
            let is_bare =
                item.get("encrypted_content").is_empty() && item.get("content").is_empty();
            !(item.get("type").text() == Some("reasoning") && is_bare)
        });
    }
}
