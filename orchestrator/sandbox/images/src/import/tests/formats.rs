//! Each form of archive gives the right image, or the reason why not.

use super::*;

fn compressed(program: &str, bytes: &[u8]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let output = Command::new(program).arg("-c").arg(file.path()).output();
    output.unwrap().stdout
}

#[derive(Default)]
struct Layout(Vec<Item>);

impl Layout {
    /// Returns the blob's descriptor.
    fn blob(&mut self, content: impl AsRef<[u8]>) -> Value {
        let name = format!("blobs/sha256/{}", sha256(content.as_ref()));
        self.0.push(file(&name, &content));
        json!({"digest": digest(content.as_ref())})
    }

    fn image(&mut self, architecture: &str, mark: &str) -> Value {
        let layers = [programs(), tar(&[file("mark", mark)])];
        let config = self.blob(configuration(architecture, &[], &layers));
        let layers = [("gzip", &layers[0]), ("zstd", &layers[1])];
        let layers = layers.map(|(program, layer)| self.blob(compressed(program, layer)));
        self.blob(json!({"config": config, "layers": layers}).to_string())
    }

    fn archive(&self, manifests: &[Value]) -> Vec<u8> {
        let index = file("./index.json", json!({"manifests": manifests}).to_string());
        tar(&[&self.0[..], &[index]].concat())
    }
}

#[test]
#[ignore = "needs root"]
fn a_nested_index_gives_its_amd64_image() {
    let bench = Bench::new();
    let mut layout = Layout::default();
    let absent =
        json!({"digest": digest(b""), "platform": {"os": "unknown", "architecture": "unknown"}});
    let images = [
        layout.image("arm64", "wrong"),
        layout.image("amd64", "right"),
        absent,
    ];
    let index = layout.blob(json!({"manifests": images}).to_string());
    bench
        .unpack(&layout.archive(&[index.clone(), index]))
        .unwrap();
    assert_eq!(bench.read("mark").unwrap(), "right");
}

#[test]
fn an_archive_with_no_amd64_image_or_several_is_refused() {
    let bench = Bench::new();
    let mut layout = Layout::default();
    let images =
        [("arm64", ""), ("amd64", "1"), ("amd64", "2")].map(|(cpu, mark)| layout.image(cpu, mark));
    assert_refused(
        bench.unpack(&layout.archive(&images[..1])),
        "only for [\"linux/arm64\"]",
    );
    assert_refused(bench.unpack(&layout.archive(&images)), "several images");
    assert_refused(
        bench.unpack(&layout.archive(&vec![images[0].clone(); 300])),
        "over 256",
    );
    assert_refused(bench.unpack(&programs()), "not `docker export`");
}

#[test]
#[ignore = "needs root"]
fn a_compressed_docker_archive_with_a_linked_layer_is_read() {
    let mut members = saved(&[], &[programs(), programs()]);
    members[3] = symlink("1/layer.tar", "../0/layer.tar");
    for program in ["gzip", "zstd", "xz"] {
        let mut archive = compressed(program, &tar(&members));
        let origin = Bench::new().unpack(&archive).unwrap().origin;
        assert_eq!(origin.matches(&digest(&programs())).count(), 2);
        archive.pop();
        assert!(Bench::new().unpack(&archive).is_err());
    }
}

#[test]
fn a_layer_or_configuration_that_was_altered_is_refused() {
    let bench = Bench::new();
    let whole = saved(&[], &[programs()]);
    for (place, words) in [
        (1, "does not match its digest"),
        (2, "layer 1: it does not match"),
    ] {
        let mut members = whole.clone();
        members[place].2.push(b' ');
        assert_refused(bench.unpack(&tar(&members)), words);
    }
    assert_refused(bench.unpack(&tar(&whole[..2])), "lacks \"0/layer.tar\"");
    let mut members = whole.clone();
    members[0].2 = json!([{"Config": whole[1].1, "Layers": []}])
        .to_string()
        .into();
    assert_refused(bench.unpack(&tar(&members)), "has 0 layers");
}
