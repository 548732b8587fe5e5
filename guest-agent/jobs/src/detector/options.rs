//! A detector's options, as the configuration holds them and as its command line spells them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::Deserialize;

use super::address::Address;

pub const USAGE: &str = "\
usage: healhost-detect contract|visual --serve CMD --url URL --file FILE [--ready PATH] [--wait SECONDS]
  contract: [--strict] [--method METHOD] [--body TEXT] [--header 'NAME: VALUE']... [--map PATH]...
  visual:   [--width PIXELS] [--height PIXELS] [--tolerance SHARE] [--threshold LEVELS]";

const WAIT_SECS: u64 = 120;

#[derive(Debug, Clone, PartialEq)]
pub enum Detector {
    Contract(Contract),
    Visual(Visual),
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Contract {
    pub serve: String,
    pub url: String,
    pub file: String,
    pub ready: Option<String>,
    pub wait: Option<u64>,
    pub strict: bool,
    pub method: Option<String>,
    pub body: Option<String>,
    pub headers: BTreeMap<String, String>,
    /// The paths of objects whose keys are values.
    pub maps: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Visual {
    pub serve: String,
    pub url: String,
    pub file: String,
    pub ready: Option<String>,
    pub wait: Option<u64>,
    pub width: Option<u32>,
    pub height: Option<u32>,
    pub tolerance: Option<f64>,
    pub threshold: Option<u8>,
}

/// The options that both detectors have.
pub struct ServerOptions<'a> {
    pub serve: &'a str,
    pub url: &'a str,
    file: &'a str,
    pub ready: Option<&'a str>,
    wait: Option<u64>,
}

/// Serde cannot refuse unknown keys in a flattened table, so each table repeats these.
macro_rules! common {
    ($($table:ty),*) => {$(
        impl $table {
            pub fn common(&self) -> ServerOptions<'_> {
                let Self { serve, url, file, ready, wait, .. } = self;
                ServerOptions { serve, url, file, ready: ready.as_deref(), wait: *wait }
            }

            fn set_common(&mut self, name: &str, value: String) -> Result<(), String> {
                match name {
                    "--serve" => self.serve = value,
                    "--url" => self.url = value,
                    "--file" => self.file = value,
                    "--ready" => self.ready = Some(value),
                    "--wait" => self.wait = number(name, &value)?,
                    _ => return Err(format!("{name} is not an option of this detector")),
                }
                Ok(())
            }
        }
    )*};
}
common!(Contract, Visual);

impl ServerOptions<'_> {
    pub fn wait_secs(&self) -> u64 {
        self.wait.unwrap_or(WAIT_SECS)
    }

    fn validate(&self) -> Result<(), String> {
        for (name, value) in [
            ("serve", self.serve),
            ("url", self.url),
            ("file", self.file),
        ] {
            if value.trim().is_empty() {
                return Err(format!("`{name}` is missing"));
            }
        }
        Address::parse(self.url)?;
        let is_path =
            |path: &str| path.starts_with('/') && path.bytes().all(|b| b.is_ascii_graphic());
        if !self.ready.is_none_or(is_path) {
            return Err("`ready` must be a path such as /health".into());
        }
        within("wait", self.wait, 1..=86_400)
    }
}

impl Contract {
    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        match name {
            "--strict" if value.is_empty() => self.strict = true,
            "--strict" => return Err("--strict takes no value".into()),
            "--method" => self.method = Some(value),
            "--body" => self.body = Some(value),
            "--map" => self.maps.push(value),
            "--header" => {
                let (name, value) = value.split_once(':').ok_or("--header lacks its colon")?;
                if self
                    .headers
                    .insert(name.into(), value.trim().into())
                    .is_some()
                {
                    return Err(format!("the header {name} is given twice"));
                }
            }
            _ => self.set_common(name, value)?,
        }
        Ok(())
    }

    fn validate(&self) -> Result<(), String> {
        let is_token = |word: &str| {
            let is_plain = |b: u8| b.is_ascii_alphanumeric() || b"-_.".contains(&b);
            !word.is_empty() && word.bytes().all(is_plain)
        };
        let has_body = |method: &str| is_token(method) && !method.eq_ignore_ascii_case("head");
        if !self.method.as_deref().is_none_or(has_body) {
            return Err("`method` must be one such as GET or POST, whose answer has a body".into());
        }
        let mut headers = self.headers.iter();
        match headers.find(|(name, value)| !is_token(name) || value.contains(char::is_control)) {
            Some((name, _)) => Err(format!("the header {name:?} cannot be sent")),
            None => self.common().validate(),
        }
    }
}

impl Visual {
    fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        match name {
            "--width" => self.width = number(name, &value)?,
            "--height" => self.height = number(name, &value)?,
            "--tolerance" => self.tolerance = number(name, &value)?,
            "--threshold" => self.threshold = number(name, &value)?,
            _ => self.set_common(name, value)?,
        }
        Ok(())
    }

    /// The upper limits of `tolerance` and `threshold` make sure that the check can still fail.
    fn validate(&self) -> Result<(), String> {
        within("width", self.width, 16..=4096)?;
        within("height", self.height, 16..=4096)?;
        within("tolerance", self.tolerance, 0.0..=0.5)?;
        within("threshold", self.threshold, 0..=254)?;
        self.common().validate()
    }
}

impl Detector {
    /// The gate reads the same words for `--file`, and relies on `--strict` being the only switch.
    pub fn parse(words: &[String]) -> Result<Self, String> {
        let mut words = words.iter().map(String::as_str);
        let mut detector = match words.next() {
            Some("contract") => Self::Contract(Contract::default()),
            Some("visual") => Self::Visual(Visual::default()),
            _ => return Err("the first word must be contract or visual".into()),
        };
        let mut seen = Vec::new();
        while let Some(word) = words.next() {
            let (name, value) = match word.split_once('=') {
                _ if !word.starts_with("--") => return Err(format!("{word:?} is not an option")),
                Some(option) => option,
                None if word == "--strict" => (word, ""),
                None => (word, words.next().ok_or(format!("{word} lacks its value"))?),
            };
            if seen.contains(&name) && !matches!(name, "--header" | "--map") {
                return Err(format!("{name} is given twice"));
            }
            seen.push(name);
            match &mut detector {
                Self::Contract(contract) => contract.set(name, value.to_owned())?,
                Self::Visual(visual) => visual.set(name, value.to_owned())?,
            }
        }
        detector.validate().map(|()| detector)
    }

    pub fn validate(&self) -> Result<(), String> {
        match self {
            Self::Contract(contract) => contract.validate(),
            Self::Visual(visual) => visual.validate(),
        }
    }

    /// These options as arguments of `healhost-detect`.
    pub fn words(&self) -> Vec<String> {
        let (kind, common) = match self {
            Self::Contract(contract) => ("contract", contract.common()),
            Self::Visual(visual) => ("visual", visual.common()),
        };
        let mut words = vec![kind.to_owned()];
        add(&mut words, "--serve", [common.serve]);
        add(&mut words, "--url", [common.url]);
        add(&mut words, "--file", [common.file]);
        add(&mut words, "--ready", common.ready);
        add(&mut words, "--wait", common.wait);
        match self {
            Self::Contract(contract) => {
                let headers = contract.headers.iter();
                let headers = headers.map(|(name, value)| format!("{name}: {value}"));
                words.extend(contract.strict.then(|| "--strict".to_owned()));
                add(&mut words, "--method", &contract.method);
                add(&mut words, "--body", &contract.body);
                add(&mut words, "--header", headers);
                add(&mut words, "--map", &contract.maps);
            }
            Self::Visual(visual) => {
                add(&mut words, "--width", visual.width);
                add(&mut words, "--height", visual.height);
                add(&mut words, "--tolerance", visual.tolerance);
                add(&mut words, "--threshold", visual.threshold);
            }
        }
        words
    }
}

fn add(words: &mut Vec<String>, name: &str, values: impl IntoIterator<Item = impl Display>) {
    for value in values {
        words.extend([name.to_owned(), value.to_string()]);
    }
}

fn number<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<Option<T>, String> {
    let parsed = text.parse().map(Some);
    parsed.map_err(|why| format!("{name} cannot be {text:?}: {why}"))
}

fn within<T: PartialOrd + Display>(
    name: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<(), String> {
    let min = range.start();
    let max = range.end();
    match value.filter(|value| !range.contains(value)) {
        Some(value) => Err(format!(
            "`{name}` is {value}, but must be from {min} to {max}"
        )),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn words(kind: &str, more: &str) -> Vec<String> {
        let line = format!("{kind} --serve=s --url http://localhost:1 --file f {more}");
        line.split_terminator(' ').map(str::to_owned).collect()
    }

    #[test]
    fn an_option_that_would_mislead_is_refused_by_name() {
        for (kind, more, why) in [
            ("contract", "--file g", "--file is given twice"),
            ("contract", "--width 20", "--width is not an option"),
            ("contract", "--strict=no", "takes no value"),
            ("contract", "--header a:b\r\nc", "cannot be sent"),
            ("contract", "--method HEAD", "`method`"),
            ("contract", "--ready health", "`ready`"),
            ("visual", "--tolerance 1", "from 0 to 0.5"),
            ("visual", "--tolerance NaN", "from 0 to 0.5"),
            ("visual", "--tolerance 1%", "cannot be \"1%\""),
            ("visual", "--wait", "lacks its value"),
        ] {
            let refusal = Detector::parse(&words(kind, more)).unwrap_err();
            assert!(refusal.contains(why), "{refusal}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn options_survive_the_command_line(body in "(--|=|strict|\\PC){0,6}", share in 0.0..0.5) {
            let mut contract = words("contract", "--strict --map $.a --header a:b --method PUT --wait 3 --body");
            contract.push(body);
            let visual = format!("--tolerance {share} --width 20 --height 30 --threshold 2 --ready /");
            for words in [contract, words("visual", &visual)] {
                let detector = Detector::parse(&words).unwrap();
                prop_assert_eq!(Detector::parse(&detector.words()).unwrap(), detector);
            }
        }
    }
}
