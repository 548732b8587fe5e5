"""What happens to any request: it is written in the journal, and may meet a fault."""

import hashlib
import json
import re
import threading
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Generic, TypeVar

from .faults import NO_FAULT, Fault
from .git import BareRepository
from .messages import Cut, Json, Refused, Reply, Request, Violation, credential

GIT = re.compile(r"/(.+?)(?:\.git)?(/info/refs|/git-(?:upload|receive)-pack)")

Repository = TypeVar("Repository", bound=BareRepository)


class Service(ABC, Generic[Repository]):
    API: ClassVar[str]
    """The path of the API's root."""

    def __init__(self, lock: "threading.RLock", person: str, control: object) -> None:
        """`person` is the test's own token. `control` has the forge's own controls."""
        self.lock = lock
        self.person = person
        self.control = control
        self.records = Records()

    @abstractmethod
    def api(self, request: Request) -> Reply: ...

    @abstractmethod
    def error(self, status: int, message: str) -> Reply: ...

    @abstractmethod
    def limit(self, action: Json) -> Reply:
        """The refusal for a fault that is a rate limit."""

    @abstractmethod
    def open_git(self, name: str, secret: str | None, is_push: bool) -> Repository:
        """The repository, unless the secret does not allow the transfer."""

    @abstractmethod
    def after_push(self, repository: Repository) -> None: ...

    def is_person(self, secret: str | None) -> bool:
        """Whether the test itself made a request. Each of its people's tokens starts alike."""
        return bool(self.person and secret and secret.startswith(self.person))

    def answer(self, request: Request) -> Reply:
        if request.path.startswith("/_control/"):
            name = request.path.removeprefix("/_control/")
            result = self.call_control(name, json.loads(request.body))
            return Reply(200, json.dumps(result).encode())
        if GIT.fullmatch(request.path) and not request.path.startswith(self.API):
            return self.record("git", request, self.git)
        return self.record("api", request, self.api)

    def call_control(self, name: str, arguments: Json) -> Json:
        if name == "wait":
            # Without the lock, which the awaited request needs.
            fault = self.records.faults[arguments["fault"]]
            return fault.reached.wait(arguments["seconds"])
        owner = self.control if hasattr(self.control, name) else self.records
        with self.lock:
            return getattr(owner, name)(**arguments)

    def record(
        self, origin: str, request: Request, serve: Callable[[Request], Reply]
    ) -> Reply:
        secret = credential(request)
        entry = {
            "origin": origin,
            "method": request.method,
            "path": request.path.removeprefix(self.API),
            "query": request.query,
            "body": request.body.decode(errors="replace") if origin == "api" else "",
            "is_conditional": "if-none-match" in request.headers,
            "credential": secret,
            "status": None,
        }
        if not self.is_person(secret):
            with self.lock:
                self.records.entries.append(entry)
        try:
            reply = serve(request)
        except Refused as refusal:
            reply = refusal.reply
        except Violation as violation:
            reply = self.violated(request, str(violation))
        except Cut:
            raise
        except Exception:  # noqa: BLE001 (a bug here must fail the test, not look like an outage)
            reply = self.violated(request, traceback.format_exc())
        if origin == "git":
            # Curl silently repeats a request when a connection that it reused is cut.
            reply.headers["Connection"] = "close"
            if reply.status == 401:
                reply.headers["WWW-Authenticate"] = 'Basic realm="Forge"'
        entry["status"] = reply.status
        return reply

    def violated(self, request: Request, reason: str) -> Reply:
        with self.lock:
            self.records.violations.append(f"{request.method} {request.path}: {reason}")
        return self.error(400, reason)

    def perform(self, request: Request, effect: Callable[[], Reply]) -> Reply:
        fault = NO_FAULT
        if not self.is_person(credential(request)):
            with self.lock:
                faults = self.records.faults
                fault = next((f for f in faults if f.matches(request)), NO_FAULT)
                fault.times -= 1
        if fault.cuts("before"):
            raise Cut
        reply = self.reply_instead(fault) or effect()
        if fault.cuts("after"):
            raise Cut
        return reply

    def reply_instead(self, fault: Fault) -> Reply | None:
        """What to answer instead of performing the request."""
        match fault.action:
            case {"kind": "status", "status": status}:
                return self.error(status, "Server Error")
            case {"kind": "reply", "status": status, "body": body}:
                return Reply(status, body)
            case {"kind": "garbage"}:
                # Raised, so that it is not held to the forge's description.
                raise Refused(Reply(200, b"<html>\xff\x00{["))
            case {"kind": "primary" | "secondary"}:
                return self.limit(fault.action)
        return None

    def git(self, request: Request) -> Reply:
        name, service_path = GIT.findall(request.path)[0]
        if not request.headers.get("authorization", "").lower().startswith("basic "):
            return self.error(401, "Requires authentication")
        is_push = "git-receive-pack" in service_path + request.query
        with self.lock:
            repository = self.open_git(name, credential(request), is_push)

        def effect() -> Reply:
            reply = repository.serve(request, service_path)
            if is_push:
                with self.lock:
                    self.after_push(repository)
            return reply

        # Git sends an empty request ahead of a large one, which must not use up a fault.
        return effect() if request.body == b"0000" else self.perform(request, effect)


class Records:
    """The journal, violations and faults. Each method is `POST /_control/<name>`."""

    def __init__(self) -> None:
        self.entries: list[Json] = []
        self.violations: list[str] = []
        self.faults: list[Fault] = []

    def add_fault(
        self,
        method: str,
        suffix: str,
        times: int,
        action: Json,
        repo: str | None = None,
    ) -> int:
        self.faults.append(Fault(method, suffix, times, action, repo))
        return len(self.faults) - 1

    def release(self, fault: int, goes_on: bool) -> None:
        held = self.faults[fault]
        held.times, held.goes_on = 0, goes_on
        held.released.set()

    def clear_faults(self) -> None:
        for fault in self.faults:
            fault.times = 0
            if fault.action["kind"] == "hang":
                fault.released.set()

    def journal(self, clear: bool) -> Json:
        entries = [dict(entry) for entry in self.entries]
        if clear:
            self.entries.clear()
        return entries

    def take_violations(self) -> list[str]:
        taken, self.violations = self.violations, []
        return taken


def with_etag(request: Request, reply: Reply, salt: str = "") -> Reply:
    """Gives the answer to a GET an ETag, or turns it into a 304."""
    if request.method != "GET" or reply.status != 200:
        return reply
    if not isinstance(reply.body, bytes):
        reply.body = json.dumps(reply.body).encode()
    # Not of the links, so a page can be unchanged while a next one has appeared.
    tag = f'"{hashlib.sha256(salt.encode() + reply.body).hexdigest()}"'
    reply.headers["ETag"] = f"W/{tag}"
    if request.headers.get("if-none-match", "").removeprefix("W/") == tag:
        return Reply(304, None, {"ETag": tag})
    return reply
