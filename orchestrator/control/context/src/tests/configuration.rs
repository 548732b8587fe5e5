//! Templates that could let a value out of its place are refused when they are read.

use super::*;
use proptest::prelude::*;

#[test]
fn a_mistake_in_a_query_is_named() {
    let id = "parameters.x = { type = 'id', alphabet = 'word', max_length = 8 }";
    let choice =
        |value: &str| format!("parameters.x = {{ type = 'choice', values = ['{value}'] }}");
    let (body, plain) = (
        |json: &str| format!("body = '{json}'\n{id}"),
        "https://a.test/${x}",
    );
    for (url, keys, why) in [
        ("https://${x}.test/", id, "scheme, host or port"),
        ("https://a.test${x}", id, "scheme, host or port"),
        ("https://a.test/?${x}=1", id, "name of a query field"),
        ("https://a.test/?a=1&${x}", id, "name of a query field"),
        ("https://a.test/%2${x}", id, "must start an escape"),
        ("https://a.test/#${x}", id, "no fragment"),
        ("https://a.test/${x", id, "is not closed"),
        ("https://u:p@a.test/${x}", id, "no password"),
        ("a.test/${x}", id, "must start with https://"),
        ("http://a.test/${x}", id, "unencrypted"),
        (
            "https://a.test/",
            id,
            "neither its URL nor its body has ${x}",
        ),
        (plain, "", "`parameters` has no \"x\""),
        (plain, &choice("a/b"), "may hold a slash"),
        (plain, &choice(".."), "be only dots"),
        (plain, &choice(""), "each a line of text"),
        (plain, &body("{\"${x}\": 1}"), "name of a field"),
        (plain, &body("{\"a\": ${x}}"), "in quotes"),
        (plain, "parameters.x = { type = 'text' }", "integer"),
        (plain, &id.replace('8', "129"), "from 1 to 128"),
        (
            plain,
            "parameters.x = { type = 'integer', min = 2, max = 1 }",
            "above",
        ),
        (
            plain,
            "parameters.x = { type = 'integer', min = 1, max = 2, default = 3 }",
            "its own",
        ),
        (
            plain,
            "headers.Host = 'b.test'",
            "healhost sets the header host",
        ),
        (
            plain,
            "credential = [{ secret_file = 'a' }, { secret_file = 'b' }]",
            "given twice",
        ),
    ] {
        let said = config("", &format!("url = '{url}'\n{keys}")).unwrap_err();
        assert!(said.contains(why), "{url} {keys}: {said}");
    }
    let good = "url = 'https://a.test'";
    let other = |name: &str, repos: &str| {
        format!(
            "{good}\n[[context.query]]\n{good}\nname = '{name}'\ndescription = 'd'\nrepos = [{repos}]"
        )
    };
    for (caps, keys, why) in [
        ("calls = 0", good, "context.calls must be"),
        ("", &other("logs", "'shop'"), "the same name"),
        ("", &other("a b", "'shop'"), "its name must be"),
        ("", &other("b", ""), "`repos` must name"),
        ("", &other("b", "'shpo'"), "no [[repo]] has the name"),
    ] {
        let said = config(caps, keys).unwrap_err();
        assert!(said.contains(why), "{keys}: {said}");
    }
    config("", "url = 'http://a.test'\nallow_http = true").unwrap();
}

#[test]
fn only_the_named_repositories_get_a_query_or_have_its_secret_read() {
    let keys = "url = 'http://127.0.0.1:1'\ncredential = [{ secret_file = '/nonexistent' }]";
    let config = config("", keys).unwrap();
    for repo in [Some("other"), None] {
        assert!(Queries::new(&config.context, repo).unwrap().is_none());
    }
    let why = Queries::new(&config.context, Some("shop")).err().unwrap();
    assert!(why.to_string().contains("\"logs\": cannot read"), "{why}");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_accepted_value_changes_the_shape_of_a_request(
        id in "[a-b0-1_./%?&#=é -]{0,3}",
        choice in "[ -~é]{1,6}",
    ) {
        let keys = format!(
            "url = 'https://a.test/a/${{id}}/${{choice}}?b=${{id}}&c=${{choice}}'\n\
             body = '[\"${{id}}\", \"${{choice}}\"]'\n\
             parameters.id = {{ type = 'id', alphabet = 'word', max_length = 8 }}\n\
             parameters.choice = {{ type = 'choice', values = [{}] }}",
            json!(choice)
        );
        let Ok(config) = config("", &keys) else { return Ok(()) };
        let (query, given) = (&config.context.queries[0], json!({"id": id, "choice": choice}));
        let Ok(arguments) = query.parameters.bind(given.as_object().unwrap()) else { return Ok(()) };
        let template = query.template().unwrap();
        let target = template.target(&arguments);
        prop_assert!(target.parse::<hyper::Uri>().is_ok());
        prop_assert_eq!(target.matches(['/', '?', '&', '=', '#']).collect::<String>(), "///?=&=");
        let path = percent_encoding::percent_decode_str(target.split('?').next().unwrap());
        let path = path.decode_utf8().unwrap();
        prop_assert_eq!(path.split('/').filter(|it| !it.trim_matches('.').is_empty()).count(), 3);
        prop_assert_eq!(template.body(&arguments), Some(json!([id, choice]).to_string()));
    }
}
