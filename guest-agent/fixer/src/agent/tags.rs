//! The text protocol: a tool call as tags in the reply. Nothing in it is escaped, since the models
//! that need it are those that cannot write code inside a JSON string.

use serde_json::{Map, Value};

use super::conversation::Call;
use super::tools::{SPECS, Spec};

pub fn instructions() -> String {
    let mut text = "To use a tool, end your reply with exactly one call, written as tags:\n\n\
        <shell>\n<command>git log -3 --stat</command>\n</shell>\n\n\
        Write values as they are, with no quoting or escaping. Then stop: the result comes in the \
        next message. The tools are:\n"
        .to_owned();
    for spec in &SPECS {
        text += &format!("\n<{}> {}\n", spec.name, spec.purpose);
        for parameter in spec.parameters {
            let optional = if parameter.is_required {
                ""
            } else {
                "Optional. "
            };
            text += &format!("  <{}> {optional}{}\n", parameter.name, parameter.meaning);
        }
    }
    text
}

pub fn result(text: &str) -> String {
    format!("<result>\n{}\n</result>", text.trim_end())
}

pub fn write(call: &Call) -> String {
    let mut text = format!("<{}>\n", call.name);
    for (name, value) in &call.arguments {
        let value = value.as_str().map_or(value.to_string(), str::to_owned);
        text += &format!("<{name}>\n{value}\n</{name}>\n");
    }
    text + &format!("</{}>", call.name)
}

/// The first call in `reply`, and where it ends. What follows is often a result the model made up.
pub fn parse(reply: &str) -> Option<(Call, usize)> {
    let opens = |spec: &'static Spec| {
        let tag = format!("<{}>", spec.name);
        let starts = reply.match_indices(&tag).map(|(at, _)| at + tag.len());
        // A tag that no parameter follows is only mentioned.
        let mut starts = starts.filter(|&start| next_parameter(spec, &reply[start..]).is_some());
        Some((starts.next()?, spec))
    };
    let (start, spec) = SPECS.iter().filter_map(opens).min_by_key(|found| found.0)?;
    let mut rest = &reply[start..];
    let mut arguments = Map::new();
    while let Some((name, inside)) = next_parameter(spec, rest) {
        let Some((value, after)) = inside.split_once(&format!("</{name}>")) else {
            let defect = Some("a tag of the call is not closed");
            return Some((call(spec.name, Map::new(), defect), reply.len()));
        };
        let value = value.strip_prefix('\n').unwrap_or(value);
        let value = value.strip_suffix('\n').unwrap_or(value);
        arguments.insert(name.to_owned(), value.into());
        rest = after;
    }
    // Without the closing tag, a parameter may be missing: an edit with no `new`, say.
    Some(
        match rest.trim_start().strip_prefix(&format!("</{}>", spec.name)) {
            Some(after) => (call(spec.name, arguments, None), reply.len() - after.len()),
            None => {
                let defect = Some("the call has an unknown tag, or is not closed");
                (call(spec.name, Map::new(), defect), reply.len())
            }
        },
    )
}

/// The first fenced block of shell, which is how a model that ignores the tags asks for a command.
pub fn parse_fence(reply: &str) -> Option<(Call, usize)> {
    let fences = ["```bash\n", "```sh\n", "```shell\n"];
    let starts = fences.map(|fence| Some(reply.find(fence)? + fence.len()));
    let (command, after) = reply[starts.into_iter().flatten().min()?..].split_once("\n```")?;
    let arguments = Map::from_iter([("command".to_owned(), command.into())]);
    Some((call("shell", arguments, None), reply.len() - after.len()))
}

fn next_parameter<'a>(spec: &Spec, text: &'a str) -> Option<(&'static str, &'a str)> {
    let (name, inside) = text.trim_start().strip_prefix('<')?.split_once('>')?;
    let parameter = spec.parameters.iter().find(|p| p.name == name)?;
    Some((parameter.name, inside))
}

fn call(name: &str, arguments: Map<String, Value>, defect: Option<&'static str>) -> Call {
    Call {
        id: String::new(),
        name: name.to_owned(),
        arguments,
        defect,
        signature: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_mention_is_no_call_and_an_invented_result_is_left_out() {
        let said = "I could <edit> it, but first:\n<read><path>a</path></read>";
        let (call, end) = parse(&format!("{said}\n<result>fine</result>")).unwrap();
        assert_eq!((&*call.name, end), ("read", said.len()));
    }

    #[test]
    fn a_call_that_is_cut_off_anywhere_is_never_run() {
        let whole = "<edit><path>a</path><new>b</new><old>c</old></edit>";
        for end in 0..whole.len() {
            assert!(parse(&whole[..end]).is_none_or(|(call, _)| call.defect.is_some()));
        }
    }

    proptest! {
        #![proptest_config(crate::quick())]

        #[test]
        fn any_code_survives_being_written_and_parsed(
            code in "(\\PC|\n|\t|<path>|</edit>|<shell>|&lt;){0,30}",
        ) {
            let arguments = ["old", "new"].map(|name| (name.to_owned(), code.clone().into()));
            let edit = call("edit", Map::from_iter(arguments), None);
            prop_assert_eq!(parse(&write(&edit)).unwrap().0, edit);
        }

        #[test]
        fn a_call_ends_inside_any_reply(
            reply in "(é|\n|```|```sh\n|</?(edit|shell|command|old|path)>){0,20}",
        ) {
            for (_, end) in parse(&reply).into_iter().chain(parse_fence(&reply)) {
                prop_assert!(reply.is_char_boundary(end));
            }
        }
    }
}
