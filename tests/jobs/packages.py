"""Writes registries for Go, Ruby and Maven into a directory. Each has two releases of `loud`."""

import gzip
import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(sys.argv[1])
RELEASES = {"1.0.0": "2020-01-01T00:00:00Z", "1.1.0": "2030-01-01T00:00:00Z"}


def write(path, content):
    (ROOT / path).parent.mkdir(parents=True, exist_ok=True)
    with open(ROOT / path, "ab") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def tar(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", format=tarfile.USTAR_FORMAT) as out:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            out.addfile(entry, io.BytesIO(content))
    return archive.getvalue()


def add_go_module(version, time):
    module, place = "module go.test/loud\n", "go/go.test/loud/@v"
    main = f'package main\nimport "fmt"\nfunc main() {{ fmt.Println("go loud {version}") }}\n'
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(f"go.test/loud@v{version}/go.mod", module)
        files.writestr(f"go.test/loud@v{version}/main.go", main)
    write(f"{place}/list", f"v{version}\n")
    write(
        f"{place}/v{version}.info", json.dumps({"Version": f"v{version}", "Time": time})
    )
    write(f"{place}/v{version}.mod", module)
    write(f"{place}/v{version}.zip", archive.getvalue())


def add_gem(version, time):
    """It has an extension in C, and a program."""
    files = {
        "bin/loud": b"require 'loud'",
        "ext/extconf.rb": b"require 'mkmf'; create_makefile 'loud'",
        "ext/loud.c": f'#include <ruby.h>\nvoid Init_loud(void) {{ puts("ruby loud {version}"); }}'.encode(),
    }
    metadata = f"""--- !ruby/object:Gem::Specification
name: loud
version: !ruby/object:Gem::Version {{version: {version}}}
summary: Shouts
authors: [nobody]
bindir: bin
executables: [loud]
extensions: [ext/extconf.rb]
files: {list(files)}
require_paths: [lib]
specification_version: 4
"""
    parts = {"metadata.gz": metadata.encode(), "data.tar.gz": tar(files)}
    gem = tar({name: gzip.compress(part) for name, part in parts.items()})
    write(f"ruby/gems/loud-{version}.gem", gem)
    checksum = hashlib.sha256(gem).hexdigest()
    write("ruby/info/loud", f"{version} |checksum:{checksum},created_at:{time}\n")
    write("ruby/versions", f"loud {version} {'0' * 32}\n")


def add_parent_pom(version):
    write(
        f"maven/test/loud/{version}/loud-{version}.pom",
        "<project><modelVersion>4.0.0</modelVersion><groupId>test</groupId>"
        f"<artifactId>loud</artifactId><version>{version}</version>"
        "<packaging>pom</packaging></project>",
    )


write("ruby/versions", "---\n")
write("ruby/info/loud", "---\n")
for version, time in RELEASES.items():
    add_go_module(version, time)
    add_gem(version, time)
    add_parent_pom(version)
