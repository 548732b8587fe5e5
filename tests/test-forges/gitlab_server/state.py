"""What the server knows: accounts, projects, pipelines and merge requests."""

import itertools
import secrets
import threading
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from forge_server.git import BareRepository
from forge_server.messages import Json, Refused, Reply

REPORTER, DEVELOPER, MAINTAINER, OWNER = 20, 30, 40, 50


def refuse(status: int, message: Json) -> Refused:
    return Refused(Reply(status, {"message": message}))


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass
class Account:
    id: int
    username: str
    role: int
    """In every project and group that `roles` does not name. Zero is no member."""
    roles: dict[str, int] = field(default_factory=dict)
    scopes: list[str] = field(default_factory=lambda: ["api"])
    expires_at: str | None = None
    token: str = field(default_factory=lambda: f"glpat-{secrets.token_hex(10)}")
    sign_in_token: str = field(default_factory=lambda: secrets.token_hex(32))
    """It has only the scope `read_user`."""
    state: str = "active"
    is_bot: bool = False
    is_external: bool = False
    membership_ends: str | None = None

    def role_in(self, name: str) -> int:
        return self.roles.get(name, self.role)

    def show(self) -> Json:
        names = {"username": self.username, "name": self.username}
        return {"id": self.id, "state": self.state} | names

    def show_whole(self) -> Json:
        """Lists and notes lack these fields."""
        address = f"{self.username}@example.invalid"
        return self.show() | {"bot": self.is_bot, "public_email": address}


class Project(BareRepository):
    def __init__(self, root: Path, name: str, id: int) -> None:
        super().__init__(root / f"{name}.git")
        self.name = name
        self.id = id
        self.parent: Project | None = None
        self.settings: Json = {
            "archived": False,
            "visibility": "private",
            "ci_config_path": "",
            "repository_access_level": "enabled",
            "builds_access_level": "enabled",
        }
        self.comments: dict[str, list[Json]] = {}


@dataclass
class Job:
    """A job (`build`), a trigger job (`bridge`) or another CI's status (`generic`)."""

    id: int
    kind: str
    name: str
    status: str
    allow_failure: bool = False
    failure_reason: str = "script_failure"
    log: str = ""
    tags: list[str] = field(default_factory=list)
    is_retried: bool = False
    downstream: "Pipeline | None" = None
    posted: Json = field(default_factory=dict)
    """The fields that only a status has."""
    at: str = field(default_factory=now)


@dataclass
class Pipeline:
    id: int
    project: Project
    sha: str
    ref: str
    source: str
    merge_request: "MergeRequest | None" = None
    jobs: list[Job] = field(default_factory=list)
    created_at: str = field(default_factory=now)
    updated_at: str = field(default_factory=now)

    @property
    def status(self) -> str:
        """After GitLab's lib/gitlab/ci/status/composite.rb."""
        jobs = [job for job in self.jobs if not job.is_retried]
        ignored = ("failed", "canceled", "manual")
        states = {
            "success" if job.allow_failure and job.status in ignored else job.status
            for job in jobs
        }
        if states <= {"skipped"}:
            return "skipped"
        if states <= {"success", "skipped"}:
            return "success"
        if states <= {"created"}:
            return "created"
        if states <= {"canceled", "success", "skipped"}:
            return "canceled"
        if states <= {"pending", "created", "skipped"}:
            return "pending"
        if states & {"running", "pending"}:
            return "running"
        if blocked := states & {"manual", "scheduled"}:
            return min(blocked)
        return "running" if "created" in states else "failed"


@dataclass
class MergeRequest:
    id: int
    iid: int
    project: Project
    source: Project
    source_branch: str
    target_branch: str
    author: Account
    title: str = ""
    description: str | None = None
    state: str = "opened"
    labels: set[str] = field(default_factory=set)
    reviewers: list[Account] = field(default_factory=list)
    notes: list[Json] = field(default_factory=list)
    sha: str | None = None
    trial_merge: str | None = None
    merge_commit_sha: str | None = None
    created_at: str = field(default_factory=now)
    updated_at: str = field(default_factory=now)


class State:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.url = ""
        self.lock = threading.RLock()
        # No id is also a merge request's number, so a client cannot mistake one for the other.
        self.ids = itertools.count(1000)
        self.person = Account(1, "maintainer", OWNER)
        self.bot = Account(2, "healhost-bot", DEVELOPER)
        self.accounts = [self.person, self.bot]
        self.projects: list[Project] = []
        self.pipelines: list[Pipeline] = []
        self.merge_requests: list[MergeRequest] = []
        self.lists: dict[tuple[str, str], list[Json]] = {}
        """Variables, runners and the like, by their project or group and their kind."""
        self.quick_actions: list[str] = []
        """Those that have been carried out."""
        self.page_size = 100

    def identify(self, token: str | None) -> Account:
        for account in self.accounts:
            if token in (account.token, account.sign_in_token):
                if account.state != "active":
                    raise refuse(403, "403 Forbidden - Your account has been blocked.")
                is_whole = token == account.token
                return account if is_whole else replace(account, scopes=["read_user"])
        raise refuse(401, "401 Unauthorized")

    def account(self, username: str) -> Account:
        return next(it for it in self.accounts if it.username == username)

    def project(self, name: str, account: Account | None = None) -> Project:
        """By its id or its path. A private one is not found by somebody who is no member."""
        for project in self.projects:
            is_public = project.settings["visibility"] == "public"
            is_seen = not account or is_public or account.role_in(project.name)
            if name.lower() in (str(project.id), project.name.lower()) and is_seen:
                return project
        raise refuse(404, "404 Project Not Found")
