"""Operations on users, the App, repositories and their refs."""

import time

from .access import APP_ID, Grant, covers
from .messages import Json, Refusal, Reply, timestamp
from .state import Call, State, operation, user

APP = {"id": APP_ID, "slug": "healhost", "name": "healhost", "owner": user("acme")}
QUOTA = 15_000


def quota(state: State) -> Json:
    """It is counted, but only a test's fault exhausts it."""
    used = min(state.quota_used, QUOTA - 1)
    reset = int(time.time()) // 3600 * 3600 + 3600
    return {"limit": QUOTA, "used": used, "remaining": QUOTA - used, "reset": reset}


@operation("rate-limit/get", "metadata:read")
def get_rate_limit(call: Call) -> Reply:
    core = quota(call.state)
    return Reply(200, {"resources": {"core": core}, "rate": core})


@operation("users/get-authenticated", "user:read")
def get_user(call: Call) -> Reply:
    return Reply(200, user(call.grant.login) | {"user_view_type": "private"})


def named_user(call: Call) -> Json:
    if call.arguments["username"] not in call.state.access.logins:
        raise Refusal(404, "Not Found")
    return user(call.arguments["username"])


@operation("users/get-by-username", "metadata:read")
def get_named_user(call: Call) -> Reply:
    return Reply(200, named_user(call) | {"user_view_type": "private"})


@operation("repos/get-collaborator-permission-level", "metadata:read")
def get_permission(call: Call) -> Reply:
    levels, named = call.repository.collaborators, named_user(call)
    if call.grant.kind != "installation" and levels.get(call.grant.login) in (
        None,
        "read",
    ):
        raise Refusal(403, "Must have push access to view collaborator permission.")
    anybody = "none" if call.repository.is_private else "read"
    level = levels.get(named["login"], anybody)
    return Reply(200, {"permission": level, "role_name": level, "user": named})


@operation("apps/get-authenticated", "jwt")
def get_app(call: Call) -> Reply:
    return Reply(200, APP | {"permissions": call.state.access.permissions})


@operation("apps/get-repo-installation", "jwt")
def get_installation(call: Call) -> Reply:
    id = call.state.installations[call.repository.owner]
    url = f"{call.state.url}/api/v3/app/installations/{id}/access_tokens"
    installation = {"id": id, "app_id": APP_ID, "app_slug": APP["slug"]}
    permissions = call.state.access.permissions
    return Reply(
        200, installation | {"access_tokens_url": url, "permissions": permissions}
    )


@operation("apps/create-installation-access-token", "jwt")
def create_token(call: Call) -> Reply:
    state, granted = call.state, call.state.access.permissions
    owners = {id: owner for owner, id in state.installations.items()}
    owner = owners.get(call.arguments["installation_id"])
    if owner is None:
        raise Refusal(404, "Not Found")

    owned = {
        r.id: r.short_name for r in state.repositories.values() if r.owner == owner
    }
    names = call.body.get("repositories", []) + [
        owned.get(id) for id in call.body.get("repository_ids", [])
    ]
    if not set(names) <= set(owned.values()):
        raise Refusal(422, "A repository is not accessible to the parent installation.")
    permissions = (call.body.get("permissions") or granted) | {"metadata": "read"}
    if not all(covers(granted, name, level) for name, level in permissions.items()):
        raise Refusal(
            422, "The permissions requested are not granted to this installation."
        )

    expires = time.time() + 3600
    grant = Grant(
        "installation", call.grant.login, expires, owner, names or None, permissions
    )
    token = {
        "token": state.access.issue(f"ghs_{APP_ID}_", grant),
        "expires_at": timestamp(expires),
        "permissions": permissions,
        "repository_selection": "selected" if names else "all",
    }
    return Reply(201, token)


@operation("repos/get", "metadata:read")
def get_repository(call: Call) -> Reply:
    body = call.state.describe(call.repository)
    if parent := call.repository.parent:
        body["parent"] = body["source"] = call.state.describe(parent)
    if call.grant.kind != "installation":
        body["permissions"] = {"admin": False, "push": True, "pull": True}
    return Reply(200, body)


@operation("repos/list-branches", "contents:read")
def list_branches(call: Call) -> Reply:
    repository = call.repository
    names = repository.branches()
    return call.page(
        [{"name": n, "commit": {"sha": repository.head(n)}} for n in names]
    )


@operation("repos/get-branch", "contents:read")
def get_branch(call: Call) -> Reply:
    name = call.arguments["branch"]
    sha = call.repository.head(name)
    if sha is None:
        raise Refusal(404, "Branch not found")
    return Reply(200, {"name": name, "commit": {"sha": sha}})


@operation("repos/list-commits", "contents:read")
def list_commits(call: Call) -> Reply:
    sha = call.repository.commit(call.arguments.get("sha", "main"))
    if sha is None:
        raise Refusal(404, "Not Found")
    lines = call.repository.git("rev-list", "--parents", sha).splitlines()
    return call.page(
        [
            {"sha": id, "parents": [{"sha": parent} for parent in parents]}
            for id, *parents in map(str.split, lines)
        ]
    )


@operation("repos/get-commit", "contents:read")
def get_commit(call: Call) -> Reply:
    sha = call.repository.commit(call.arguments["ref"])
    if sha is None:
        raise Refusal(422, "No commit found for SHA")
    addresses = call.repository.git("log", "-1", "--format=%ae%n%ce", sha).split("\n")
    owners = {f"{it}@example.invalid": user(it) for it in call.state.access.logins}
    author, committer = map(owners.get, addresses)
    return Reply(200, {"sha": sha, "author": author, "committer": committer})


@operation("git/get-ref", "contents:read")
def get_ref(call: Call) -> Reply:
    name = call.arguments["ref"]
    sha = call.repository.ref(name)
    if sha is None:
        raise Refusal(404, "Not Found")
    return Reply(200, {"ref": f"refs/{name}", "object": {"type": "commit", "sha": sha}})
