//! The conda channel that this host is set up to use.

use granit_parser::Parser;
use rattler_conda_types::ChannelConfig;
use std::env;
use std::path::PathBuf;

const NAME: &str = "conda-forge";

/// The URL of conda-forge on the host's `channel_alias`, or else on conda's own default server.
/// It ends with a slash.
pub fn host_channel() -> String {
    let home = env::home_dir().unwrap_or_default();
    let files = [home.join(".condarc"), "/etc/conda/.condarc".into()];
    let configured = |file: &PathBuf| {
        let text = std::fs::read_to_string(file).ok()?;
        let events = Parser::new_from_str(&text).map_while(Result::ok);
        let mut scalars = events.map(|(event, _)| Some(event.scalar()?.0.to_owned()));
        scalars.find(|it| it.as_deref() == Some("channel_alias"))?;
        scalars.next()?.filter(|url| url.contains("://"))
    };
    let default = || ChannelConfig::default_with_root_dir("/".into()).channel_alias;
    let server = (env::var("CONDA_CHANNEL_ALIAS").ok())
        .or_else(|| files.iter().find_map(configured))
        .unwrap_or_else(|| default().into());
    format!("{}/{NAME}/", server.trim_end_matches('/'))
}
