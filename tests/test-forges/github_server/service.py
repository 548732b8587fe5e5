"""The way of a request: journal, credential, description, fault, effect, description again."""

import time
from pathlib import Path

from forge_server import service
from forge_server.messages import Violation, credential

from . import accounts, conversation, description, objects, pulls, reruns, rules  # noqa: F401 (each registers its operations)
from .control import Control
from .description import Operation
from .messages import Json, Refusal, Reply, Request, error
from .repository import Repository
from .state import HANDLERS, Call, State

API = "/api/v3"


class Service(service.Service[Repository]):
    API = API

    def __init__(self, state: State, openapi: Path) -> None:
        super().__init__(state.lock, state.access.person, Control(state))
        self.state = state
        self.operations = description.load(openapi, HANDLERS)

    def answer_for_logs(self, request: Request) -> Reply:
        return self.record("logs", request, self.log)

    def error(self, status: int, message: str) -> Reply:
        return error(status, message)

    def limit(self, action: Json) -> Reply:
        seconds = action["seconds"]
        if action["kind"] == "primary":
            reply = error(403, "API rate limit exceeded for installation.")
            reply.headers["x-ratelimit-remaining"] = "0"
            reply.headers["x-ratelimit-reset"] = str(int(time.time()) + seconds)
            return reply
        reply = error(action["status"], "You have exceeded a secondary rate limit.")
        if seconds is not None:
            reply.headers["retry-after"] = str(seconds)
        return reply

    def route(self, request: Request) -> tuple[Operation, dict[str, str]]:
        path = request.path.removeprefix(API)
        for operation in self.operations if path != request.path else ():
            found = operation.pattern.fullmatch(path)
            if found and operation.method == request.method:
                return operation, found.groupdict()
        raise Violation("the test server has no such route")

    def api(self, request: Request) -> Reply:
        operation, path = self.route(request)
        arguments, body = operation.read(request, path)
        if "user-agent" not in request.headers:
            raise Violation("GitHub refuses a request without a User-Agent")
        needs, handler = HANDLERS[operation.id]

        def effect() -> Reply:
            with self.state.lock:
                try:
                    grant = self.state.access.identify(credential(request))
                    if (needs == "jwt") != (grant.kind == "jwt"):
                        raise Refusal(401, "Bad credentials")
                    if needs != "jwt":
                        grant.require(needs)
                    reply = handler(Call(self.state, request, grant, arguments, body))
                except Refusal as refusal:
                    return refusal.reply
                operation.complete(reply)
                return reply

        reply = self.perform(request, effect)
        operation.check(reply)
        # An ETag holds only for the token that got it.
        secret = credential(request)
        reply = service.with_etag(request, reply, salt=secret or "")
        with self.state.lock:
            is_free = reply.status == 304 or needs == "jwt" or self.is_person(secret)
            self.state.quota_used += not is_free
            for name, value in accounts.quota(self.state).items():
                reply.headers.setdefault(f"x-ratelimit-{name}", str(value))
        return reply

    def open_git(self, name: str, secret: str | None, is_push: bool) -> Repository:
        grant = self.state.access.identify(secret)
        if grant.kind == "jwt":
            raise Refusal(401, "Bad credentials")
        repository = self.state.repository(name, grant)
        grant.require("contents:write" if is_push else "contents:read")
        if is_push:
            rules.before_push(repository, grant)
        return repository

    def after_push(self, repository: Repository) -> None:
        pulls.after_push(self.state, repository)

    def log(self, request: Request) -> Reply:
        if request.headers.keys() & {"authorization", "cookie"}:
            raise Violation("a credential was sent to the origin of the logs")
        if request.query != "sig=signed%2Burl":
            raise Violation("the log's signed address was changed")
        text = self.state.logs.get(int(request.path.split("/")[1]))
        found = Reply(200, text, {"Content-Type": "text/plain"})
        return self.perform(request, lambda: found if text else error(404, "Not Found"))
