"""A bare git repository, and git's smart HTTP protocol."""

import os
import re
import subprocess
from pathlib import Path

from .messages import Reply, Request

# Nothing packs refs, so they can be read without starting git.
CONFIG = """\
[core]
bare = true
[gc]
auto = 0
[http]
receivepack = true
[receive]
autogc = false
hideRefs = refs/pull
hideRefs = refs/merge-requests
[uploadpack]
allowFilter = true
allowReachableSHA1InWant = true
[user]
name = Forge
email = noreply@example.invalid
"""
GIT_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


class BareRepository:
    def __init__(self, path: Path) -> None:
        self.path = path
        (self.path / "objects/info").mkdir(parents=True)
        (self.path / "refs/heads").mkdir(parents=True)
        (self.path / "HEAD").write_text("ref: refs/heads/main\n")
        (self.path / "config").write_text(CONFIG)

    def copy_branches(self, source: "BareRepository") -> None:
        (self.path / "objects/info/alternates").write_text(f"{source.path}/objects\n")
        for branch in source.branches():
            ref = self.path / "refs/heads" / branch
            ref.parent.mkdir(parents=True, exist_ok=True)
            ref.write_text(f"{source.head(branch)}\n")

    def branches(self) -> list[str]:
        heads = self.path / "refs/heads"
        files = (file for file in heads.rglob("*") if file.is_file())
        return sorted(str(f.relative_to(heads)) for f in files if f.suffix != ".lock")

    def ref(self, name: str) -> str | None:
        file = self.path / "refs" / name
        is_there = ".." not in name and not name.startswith("/") and file.is_file()
        return file.read_text().strip() if is_there else None

    def head(self, branch: str) -> str | None:
        return self.ref(f"heads/{branch}")

    def commit(self, name: str) -> str | None:
        """The commit that a branch, a ref or a full id names."""
        if not re.fullmatch("[0-9a-f]{40}", name):
            return self.head(name) or self.ref(name)
        if name == self.head("main"):
            return name
        return self.try_git("rev-parse", "--verify", f"{name}^{{commit}}")

    def diffs(self, base: str, head: str) -> dict[str, str]:
        """The hunks of each file that `head` has changed since it left `base`."""
        diff = self.output("diff", "--no-renames", f"{base}...{head}")
        file = r"^\+\+\+ b/([^\n]+)\n(@@.*?)(?=^diff --git |\Z)"
        return dict(re.findall(file, diff, re.MULTILINE | re.DOTALL))

    def shown_lines(self, base: str, head: str, path: str) -> dict[int, int | None]:
        """The new lines in a file's diff, each with its old number unless it was added."""
        shown: dict[int, int | None] = {}
        old = new = 0
        for line in self.diffs(base, head).get(path, "").splitlines():
            if header := re.match(r"@@ -(\d+)\S* \+(\d+)", line):
                old, new = map(int, header.groups())
            elif line[0] in " +":
                shown[new] = old if line[0] == " " else None
            old, new = old + (line[0] in " -"), new + (line[0] in " +")
        return shown

    def git(self, *arguments: str) -> str:
        return self.output(*arguments).strip()

    def output(self, *arguments: str) -> str:
        command = ["git", "--git-dir", str(self.path), *arguments]
        done = subprocess.run(
            command, env=GIT_ENVIRONMENT, capture_output=True, check=True
        )
        return done.stdout.decode(errors="replace")

    def try_git(self, *arguments: str) -> str | None:
        try:
            return self.git(*arguments)
        except subprocess.CalledProcessError:
            return None

    def serve(self, request: Request, service_path: str) -> Reply:
        """Answers a request of git's smart HTTP protocol."""
        environment = GIT_ENVIRONMENT | {
            "GIT_PROJECT_ROOT": str(self.path),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": service_path,
            "REQUEST_METHOD": request.method,
            "QUERY_STRING": request.query,
            "CONTENT_LENGTH": str(len(request.body)),
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
            "GIT_PROTOCOL": request.headers.get("git-protocol", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"],
            input=request.body,
            env=environment,
            capture_output=True,
            check=False,
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Reply(int(headers.pop("Status", "200")[:3]), body, headers)
