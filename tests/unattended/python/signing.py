"""Hooks that give each of schemathesis's requests its proof, so that it reaches the handlers."""

import hmac
import os

import requests
import schemathesis

SECRET = os.environ["HEALHOST_TEST_SECRET"]


def at(value, name):
    return value.get(name) if isinstance(value, dict) else None


def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
    body = (
        request.path_url.split("?")[0]
        if request.method == "GET"
        else request.body or b""
    )
    signed = body.encode() if isinstance(body, str) else body
    mac = "sha256=" + hmac.digest(SECRET.encode(), signed, "sha256").hex()
    request.headers["X-FlareDispatch-Signature"] = mac
    request.headers["X-Hub-Signature-256"] = mac
    request.headers["Authorization"] = f"Bearer {SECRET}"
    return request


@schemathesis.hook
def before_call(context, case, kwargs):
    """Aims at the repository and the source that exist, whose names it could not guess."""
    kwargs["auth"] = sign
    if "source" in (case.path_parameters or {}) and len(str(case.body)) % 4:
        case.path_parameters["source"] = "generic"
    for holder in (at(case.body, "github"), at(at(case.body, "inputs"), "incident")):
        if isinstance(at(holder, "repo"), str):
            holder["repo"] = os.environ["HEALHOST_TEST_REPO"]


@schemathesis.hook
def after_call(context, case, response):
    with open("statuses", "a") as statuses:
        print(case.operation.label, response.status_code, file=statuses)
