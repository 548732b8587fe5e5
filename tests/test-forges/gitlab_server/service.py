"""The way of a request: journal, route, fault, token, effect."""

import json
import time
from dataclasses import replace
from urllib.parse import parse_qsl, unquote

from forge_server import service
from forge_server.messages import Json, Refused, Reply, Request, Violation, credential

from . import merge_requests
from .control import Control
from .routes import ROUTES, Call, Route
from .state import DEVELOPER, Project, State, refuse

# A self-managed server need not be at the root of its host.
SUBPATH = "/gitlab"


class Service(service.Service[Project]):
    API = "/api/v4"

    def __init__(self, state: State) -> None:
        super().__init__(state.lock, state.person.token, Control(state))
        self.state = state

    def answer(self, request: Request) -> Reply:
        if not request.path.startswith(f"{SUBPATH}/"):
            return self.violated(request, f"the server is under {SUBPATH}")
        return super().answer(replace(request, path=request.path.removeprefix(SUBPATH)))

    def error(self, status: int, message: str) -> Reply:
        return Reply(status, {"message": f"{status} {message}"})

    def limit(self, action: Json) -> Reply:
        headers = {"Content-Type": "text/plain"}
        if action["kind"] == "primary":
            headers["RateLimit-Remaining"] = "0"
            headers["RateLimit-Reset"] = str(int(time.time()) + action["seconds"])
        elif action["seconds"] is not None:
            headers["Retry-After"] = str(action["seconds"])
        return Reply(429, b"Retry later\n", headers)

    def route(self, request: Request) -> tuple[Route, dict[str, Json]]:
        """The operation, and its arguments."""
        given = dict(parse_qsl(request.query)) | json.loads(request.body or "{}")
        for route in ROUTES:
            path = route.match(request.method, request.path.removeprefix(self.API))
            if path is not None:
                route.check(given)
                return route, given | {k: unquote(v) for k, v in path.items()}
        raise Violation("the test server has no such route")

    def api(self, request: Request) -> Reply:
        route, arguments = self.route(request)

        def effect() -> Reply:
            with self.lock:
                account = self.state.identify(credential(request))
                enough = {"api", "read_api"} if request.method == "GET" else {"api"}
                if route.path == "/user":
                    enough.add("read_user")
                if not enough & set(account.scopes) and "tokens" not in route.path:
                    raise Refused(Reply(403, {"error": "insufficient_scope"}))
                return route.handler(Call(self.state, request, account, arguments))

        reply = self.perform(request, effect)
        is_log = route.path.endswith("/trace")
        return reply if is_log else service.with_etag(request, reply)

    def open_git(self, name: str, secret: str | None, is_push: bool) -> Project:
        account = self.state.identify(secret)
        project = self.state.project(name, account)
        enough = {"api", "write_repository"} | (
            set() if is_push else {"read_repository"}
        )
        has_role = not is_push or account.role_in(project.name) >= DEVELOPER
        if not has_role or not enough & set(account.scopes):
            raise refuse(403, "403 Forbidden")
        return project

    def after_push(self, repository: Project) -> None:
        merge_requests.after_push(self.state, repository)
