//! The conda channel that this host is set up to use.

use rattler_conda_types::ChannelConfig;
use std::env;
use std::path::PathBuf;
use yaml_rust2::YamlLoader;

const NAME: &str = "conda-forge";

/// The URL of conda-forge on the host's `channel_alias`, or else on conda's own default server.
/// It ends with a slash.
pub fn host_channel() -> String {
    let home = env::home_dir().unwrap_or_default();
    let files = [home.join(".condarc"), "/etc/conda/.condarc".into()];
    let configured = |file: &PathBuf| {
        let documents = YamlLoader::load_from_str(&std::fs::read_to_string(file).ok()?).ok()?;
        Some(documents.first()?["channel_alias"].as_str()?.to_owned())
    };
    let default = || ChannelConfig::default_with_root_dir("/".into()).channel_alias;
    let server = (env::var("CONDA_CHANNEL_ALIAS").ok())
        .or_else(|| files.iter().find_map(configured))
        .unwrap_or_else(|| default().into());
    format!("{}/{NAME}/", server.trim_end_matches('/'))
}
