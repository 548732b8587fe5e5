"""Requests and replies, apart from how they travel."""

import time
from dataclasses import dataclass, field
from typing import Any

Json = Any


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: dict[str, str]
    """Names are in lower case."""
    body: bytes


@dataclass
class Reply:
    status: int
    body: Json = None
    """Bytes are sent as they are, and anything else but None as JSON."""
    headers: dict[str, str] = field(default_factory=dict)


def error(status: int, message: str, **more: Json) -> Reply:
    body = {"message": message, "documentation_url": "https://docs.github.com/rest"}
    return Reply(status, body | {"status": str(status)} | more)


class Refusal(Exception):
    """Ends a request with one of GitHub's errors."""

    def __init__(self, status: int, message: str, **more: Json) -> None:
        super().__init__(message)
        self.reply = error(status, message, **more)


def invalid(resource: str, code: str, **detail: str) -> Refusal:
    errors = [{"resource": resource, "code": code} | detail]
    return Refusal(422, "Validation Failed", errors=errors)


def timestamp(seconds: float | None = None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
