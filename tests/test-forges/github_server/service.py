"""The way of a request: journal, credential, description, fault, effect, description again."""

import hashlib
import json
import re
import traceback
from collections.abc import Callable
from pathlib import Path

from . import accounts, description, pulls
from .access import credential
from .control import Control
from .description import Operation, Violation
from .faults import NO_FAULT, Fault
from .messages import Refusal, Reply, Request, error
from .state import HANDLERS, Call, State

API = "/api/v3"
GIT = re.compile(r"/([^/]+/[^/]+?)(?:\.git)?(/info/refs|/git-(?:upload|receive)-pack)")


class Cut(Exception):
    """The connection is to end without a reply."""


class Service:
    def __init__(self, state: State, openapi: Path) -> None:
        self.state = state
        self.faults: list[Fault] = []
        self.control = Control(state, self.faults)
        self.operations = description.load(openapi, HANDLERS)

    def answer(self, request: Request) -> Reply:
        if request.path.startswith("/_control/"):
            name = request.path.removeprefix("/_control/")
            result = self.control.call(name, json.loads(request.body))
            return Reply(200, json.dumps(result).encode())
        if GIT.fullmatch(request.path):
            return self.record("git", request, self.git)
        return self.record("api", request, self.api)

    def answer_for_logs(self, request: Request) -> Reply:
        return self.record("logs", request, self.log)

    def record(
        self, origin: str, request: Request, serve: Callable[[Request], Reply]
    ) -> Reply:
        state, secret = self.state, credential(request)
        entry = {
            "origin": origin,
            "method": request.method,
            "path": request.path.removeprefix(API),
            "query": request.query,
            "body": request.body.decode(errors="replace") if origin == "api" else "",
            "is_conditional": "if-none-match" in request.headers,
            "credential": secret,
            "status": None,
        }
        if secret != state.access.person:
            with state.lock:
                state.journal.append(entry)
        try:
            reply = serve(request)
        except Refusal as refusal:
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
                reply.headers["WWW-Authenticate"] = 'Basic realm="GitHub"'
        entry["status"] = reply.status
        return reply

    def violated(self, request: Request, reason: str) -> Reply:
        with self.state.lock:
            self.state.violations.append(f"{request.method} {request.path}: {reason}")
        return error(400, reason)

    def perform(self, request: Request, effect: Callable[[], Reply]) -> Reply:
        fault = NO_FAULT
        if credential(request) != self.state.access.person:
            with self.state.lock:
                fault = next((f for f in self.faults if f.matches(request)), NO_FAULT)
                fault.times -= 1
        if fault.cuts("before"):
            raise Cut
        reply = fault.reply() or effect()
        if fault.cuts("after"):
            raise Cut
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
        if request.method == "GET" and reply.status == 200:
            # Of the body alone, so a page can be unchanged while a next one has appeared.
            reply.body = json.dumps(reply.body).encode()
            tag = f'"{hashlib.sha256(reply.body).hexdigest()}"'
            reply.headers["ETag"] = f"W/{tag}"
            if request.headers.get("if-none-match", "").removeprefix("W/") == tag:
                reply = Reply(304, None, {"ETag": tag})
        with self.state.lock:
            self.state.quota_used += reply.status != 304
            for name, value in accounts.quota(self.state).items():
                reply.headers.setdefault(f"x-ratelimit-{name}", str(value))
        return reply

    def git(self, request: Request) -> Reply:
        name, service_path = GIT.findall(request.path)[0]
        if not request.headers.get("authorization", "").lower().startswith("basic "):
            raise Refusal(401, "Requires authentication")
        is_push = "git-receive-pack" in service_path + request.query
        with self.state.lock:
            grant = self.state.access.identify(credential(request))
            if grant.kind == "jwt":
                raise Refusal(401, "Bad credentials")
            repository = self.state.repository(name, grant)
            grant.require("contents:write" if is_push else "contents:read")

        def effect() -> Reply:
            reply = repository.serve(request, service_path)
            if is_push:
                with self.state.lock:
                    pulls.after_push(self.state, repository)
            return reply

        # Git sends an empty request ahead of a large one, which must not use up a fault.
        return effect() if request.body == b"0000" else self.perform(request, effect)

    def log(self, request: Request) -> Reply:
        if request.headers.keys() & {"authorization", "cookie"}:
            raise Violation("a credential was sent to the origin of the logs")
        if request.query != "sig=signed%2Burl":
            raise Violation("the log's signed address was changed")
        text = self.state.logs.get(int(request.path.split("/")[1]))
        found = Reply(200, text, {"Content-Type": "text/plain"})
        return self.perform(request, lambda: found if text else error(404, "Not Found"))
