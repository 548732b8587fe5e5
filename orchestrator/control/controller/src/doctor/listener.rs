//! Whether dispatches and alerts can arrive.

use super::Finding;
use healhost_config::Config;

pub fn examine(config: &Config) -> Option<Finding> {
    let has_senders = config.server.dispatch_secret_file.is_some()
        || (config.sources.iter()).any(|source| source.token_file.is_some());
    has_senders.then(|| match config.server.listen {
        Some(address) => Finding::ok("listener", format!("`serve` listens on {address}")),
        None => Finding::warning(
            "listener",
            "no dispatch or alert can arrive, because `serve` has no address",
            "set `server.listen`",
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sender_with_no_address_to_send_to_is_a_warning() {
        let said = |text| serde_json::to_string(&examine(&toml::from_str(text).unwrap())).unwrap();
        assert_eq!(said("source = [{command = 'true'}]"), "null");
        assert!(said("source = [{token_file = 't'}]").contains("set `server.listen`"));
        assert!(
            said("server = {dispatch_secret_file = 's', listen = '[::1]:1'}").contains("[::1]:1")
        );
    }
}
