"""Everything that the server holds, and what an operation is given."""

import itertools
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from .access import Access, Grant
from .messages import Json, Refusal, Reply, Request, timestamp
from .repository import Repository

BOT_ID = 9001


@dataclass
class Pull:
    number: int
    author: str
    repository: Repository
    base: str
    source: Repository
    branch: str
    title: str
    body: str | None
    is_draft: bool
    head_sha: str = ""
    base_sha: str = ""
    merge_sha: str | None = None
    closed_at: str | None = None
    merged_at: str | None = None
    created_at: str = field(default_factory=timestamp)
    updated_at: str = field(default_factory=timestamp)
    labels: list[str] = field(default_factory=list)
    comments: list[Json] = field(default_factory=list)
    reviews: list[Json] = field(default_factory=list)
    review_comments: list[Json] = field(default_factory=list)
    reviewers: list[str] = field(default_factory=list)

    @property
    def state(self) -> str:
        return "closed" if self.closed_at else "open"


class State:
    def __init__(self, root: Path) -> None:
        self.lock = threading.RLock()
        self.root = root
        self.url = ""
        self.log_url = ""
        self.access = Access()
        # Above 32 bits, as GitHub's are.
        self.ids = itertools.count(20_000_000_000)
        self.repositories: dict[str, Repository] = {}
        self.installations: dict[str, int] = {}
        self.pulls: list[Pull] = []
        self.logs: dict[int, bytes] = {}
        self.has_drafts = True
        self.page_size = 100
        self.quota_used = 0

    def repository(self, name: str, grant: Grant) -> Repository:
        repository = self.repositories.get(name.lower())
        if repository is None or not grant.sees(repository):
            raise Refusal(404, "Not Found")
        return repository

    def describe(self, repository: Repository) -> Json:
        return {
            "id": repository.id,
            "name": repository.short_name,
            "full_name": repository.name,
            "owner": user(repository.owner),
            "private": repository.is_private,
            "fork": repository.parent is not None,
            "default_branch": "main",
            "url": f"{self.url}/api/v3/repos/{repository.name}",
            "html_url": f"{self.url}/{repository.name}",
            "clone_url": f"{self.url}/{repository.name}.git",
        }


def user(login: str) -> Json:
    id = BOT_ID if login == "healhost[bot]" else zlib.crc32(login.encode())
    kind = "Bot" if login.endswith("[bot]") else "User"
    return {"id": id, "login": login, "type": kind}


@dataclass
class Call:
    state: State
    request: Request
    grant: Grant
    arguments: Json
    body: Json

    @property
    def repository(self) -> Repository:
        name = f"{self.arguments['owner']}/{self.arguments['repo']}"
        return self.state.repository(name, self.grant)

    def wants(self, parameter: str, *values: Json) -> bool:
        """Whether a filter of the query lets an item with one of `values` through."""
        return parameter not in self.arguments or self.arguments[parameter] in values

    def page(self, items: list[Json], key: str | None = None) -> Reply:
        """The requested page of `items`: bare, or under `key` beside their count."""
        most = 100 if self.grant.kind == "person" else self.state.page_size
        size = max(1, min(self.arguments.get("per_page", 30), most))
        page = max(1, self.arguments.get("page", 1))
        last = -(-len(items) // size)
        targets = {"prev": page - 1} if page > 1 else {}
        targets |= {"next": page + 1, "last": last} if page < last else {}
        targets |= {"first": 1} if page > 1 else {}
        url = self.state.url + self.request.path
        query = dict(parse_qsl(self.request.query))
        link = ", ".join(
            f'<{url}?{urlencode(query | {"page": str(number)})}>; rel="{relation}"'
            for relation, number in targets.items()
        )
        shown = items[(page - 1) * size : page * size]
        body = {"total_count": len(items), key: shown} if key else shown
        return Reply(200, body, {"Link": link} if link else {})


Handler = Callable[[Call], Reply]
HANDLERS: dict[str, tuple[str, Handler]] = {}


def operation(id: str, needs: str) -> Callable[[Handler], Handler]:
    """Serves the description's operation `id`. `needs` is `jwt`, or an App's permission."""

    def register(handler: Handler) -> Handler:
        HANDLERS[id] = (needs, handler)
        return handler

    return register
