use super::*;
use proptest::prelude::*;
use std::collections::BTreeMap;
use std::os::unix::net::UnixDatagram;
use tempfile::TempDir;

struct Listener {
    socket: UnixDatagram,
    directory: TempDir,
}

impl Listener {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let socket = UnixDatagram::bind(directory.path().join("socket")).unwrap();
        socket.set_nonblocking(true).unwrap();
        Self { socket, directory }
    }

    fn journal(&self) -> Journal {
        let socket = self.directory.path().join("socket");
        Journal { socket }
    }

    /// The next entry's fields, in either form that the protocol has.
    fn fields(&self) -> Vec<(String, String)> {
        let mut buffer = vec![0; 1 << 16];
        let length = self.socket.recv(&mut buffer).unwrap();
        let (mut rest, mut fields) = (&buffer[..length], Vec::new());
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
            let line = text(&rest[..end]);
            rest = &rest[end + 1..];
            if let Some((name, value)) = line.split_once('=') {
                fields.push((name.to_owned(), value.to_owned()));
            } else {
                let (length, value) = rest.split_first_chunk().unwrap();
                let length = u64::from_le_bytes(*length).try_into().unwrap();
                fields.push((line, text(&value[..length])));
                rest = value[length..].strip_prefix(b"\n").unwrap();
            }
        }
        fields
    }

    /// The next entry's priority, repository, heal and step.
    fn subject(&self) -> String {
        let fields: BTreeMap<_, _> = self.fields().into_iter().collect();
        let names = [
            "PRIORITY",
            "HEALHOST_REPO",
            "HEALHOST_HEAL",
            "HEALHOST_STEP",
        ];
        (names.map(|name| fields.get(name).map_or("-", String::as_str))).join(" ")
    }
}

fn warning(line: &str) -> Entry<'_> {
    Entry {
        level: Level::Warning,
        repo: Some(line),
        heal: None,
        step: None,
        line,
    }
}

#[test]
fn a_line_has_the_fields_of_what_it_is_about_and_no_others() {
    let listener = Listener::new();
    let progress = Progress::with(Some(listener.journal()));
    let expect = |subject: &str| assert_eq!(listener.subject(), subject);
    progress.say("a");
    expect("6 - - -");
    progress.about(Some("r"), Some("h"));
    progress.begin("fix", "");
    progress.note("a");
    expect("6 r h fix");
    progress.report(Level::Error, None, None, "a");
    expect("3 r h fix");
    progress.report(Level::Info, Some("s"), None, "a");
    expect("6 s - -");
    progress.report(Level::Warning, None, Some("i"), "a");
    expect("4 - i -");
    progress.end("a");
    expect("6 r h fix");
    progress.say("a");
    expect("6 r h -");
    progress.begin("gate", "");
    progress.about(Some("r"), None);
    progress.say("a");
    expect("6 r - -");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_text_forges_a_field(text in "(\n|\0|\r|=|PRIORITY=0|HEALHOST_HEAL|\\PC){0,12}") {
        let listener = Listener::new();
        listener.journal().write(&warning(&text), std::io::sink());
        let (names, values): (Vec<_>, Vec<_>) = listener.fields().into_iter().unzip();
        prop_assert_eq!(names, ["MESSAGE", "PRIORITY", "SYSLOG_IDENTIFIER", "HEALHOST_REPO"]);
        prop_assert_eq!(&values[1..], ["4", "healhost", &text]);
    }
}

#[test]
fn a_line_that_the_socket_does_not_take_goes_to_the_stream_with_its_own_priority() {
    let listener = Listener::new();
    let (journal, mut stream) = (listener.journal(), Vec::new());
    // Nobody reads, so the queue fills.
    while stream.is_empty() {
        journal.write(&warning("a"), &mut stream);
    }
    drop(listener);
    journal.write(&warning("b\n<0>c\0<0>d"), &mut stream);
    assert_eq!(stream, b"<4>a\n<4>b\n<4><0>c\\u{0}<0>d\n");
}
