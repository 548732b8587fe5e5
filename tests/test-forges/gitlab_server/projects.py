"""Operations on accounts, projects, their settings and their repositories."""

from forge_server.messages import Json, Reply

from . import quick_actions
from .routes import PAGED, Call, route
from .state import MAINTAINER, OWNER, Project, State, now, refuse


def summary(state: State, project: Project) -> Json:
    group, _, name = project.name.rpartition("/")
    return {
        "id": project.id,
        "name": name,
        "path": name,
        "path_with_namespace": project.name,
        "default_branch": "main" if project.branches() else None,
        "web_url": f"{state.url}/{project.name}",
        "http_url_to_repo": f"{state.url}/{project.name}.git",
        "namespace": {"kind": "group", "full_path": group},
    }


def history(project: Project, *arguments: str) -> list[Json]:
    lines = project.try_git("log", "--format=%H:%P:%ae:%ce:%s", *arguments, "--") or ""
    fields = (line.split(":", 4) for line in lines.splitlines())
    return [
        {"id": id, "short_id": id[:8], "parent_ids": parents.split(), "title": title}
        | {"author_email": author, "committer_email": committer}
        for id, parents, author, committer, title in fields
    ]


def commit_of(call: Call, project: Project) -> str:
    if commit := project.commit(call["sha"]):
        return commit
    raise refuse(404, "404 Commit Not Found")


@route("GET /user")
def user(call: Call) -> Reply:
    return Reply(200, call.account.show_whole())


@route("GET /users", f"username search exclude_external {PAGED}")
def users(call: Call) -> Reply:
    """A search also finds names that are like its text."""
    text, accounts = call.arguments.get("search", ""), call.state.accounts
    if call.is_set("exclude_external"):
        accounts = [it for it in accounts if not it.is_external]
    found = [it.show() for it in accounts if text.partition("@")[0] in it.username]
    return call.page(call.matching(found, "username"))


@route("GET /users/{id}")
def read_user(call: Call) -> Reply:
    for account in call.state.accounts:
        if str(account.id) == call["id"]:
            return Reply(200, account.show_whole())
    raise refuse(404, "404 User Not Found")


@route("GET /personal_access_tokens/self")
def token(call: Call) -> Reply:
    account = call.account
    own = {"user_id": account.id, "scopes": account.scopes, "active": True}
    return Reply(200, own | {"id": 7, "expires_at": account.expires_at})


@route("GET /projects/{id}", "license statistics with_custom_attributes")
def read_project(call: Call) -> Reply:
    project = call.project(0)
    shown = summary(call.state, project) | project.settings
    if project.parent:
        shown["forked_from_project"] = summary(call.state, project.parent)
    return Reply(200, shown)


@route("GET members/all/{user_id}")
def member(call: Call) -> Reply:
    name = call.project(0).name
    for account in call.state.accounts:
        if str(account.id) == call["user_id"] and account.role_in(name):
            role, end = account.role_in(name), account.membership_ends
            return Reply(
                200, account.show() | {"access_level": role, "expires_at": end}
            )
    raise refuse(404, "404 Not found")


@route("GET repository/branches/{branch}")
def branch(call: Call) -> Reply:
    project = call.project()
    if not (head := project.head(call["branch"])):
        raise refuse(404, "404 Branch Not Found")
    commit = history(project, "-1", head)[0]
    return Reply(200, {"name": call["branch"], "commit": commit})


@route("GET repository/commits", f"ref_name first_parent {PAGED}")
def commits(call: Call) -> Reply:
    project = call.project()
    start = project.commit(call.arguments.get("ref_name", "main"))
    options = ["--first-parent"] if call.is_set("first_parent") else []
    return call.page(history(project, *options, start) if start else [])


@route("GET repository/commits/{sha}", "stats")
def read_commit(call: Call) -> Reply:
    project = call.project()
    return Reply(200, history(project, "-1", commit_of(call, project))[0])


@route("GET repository/commits/{sha}/comments", PAGED)
def comments(call: Call) -> Reply:
    project = call.project()
    return call.page(project.comments.get(commit_of(call, project), []))


@route("POST repository/commits/{sha}/comments", "note")
def comment(call: Call) -> Reply:
    project = call.project()
    text, _ = quick_actions.extract(call.state, call["note"])
    note = {"note": text, "author": call.account.show(), "created_at": now()}
    project.comments.setdefault(commit_of(call, project), []).append(note)
    return Reply(201, note)


def kept(call: Call, project: Project, kind: str) -> list[Json]:
    return call.state.lists.get((project.name, kind), [])


@route("GET deployments", f"environment status order_by sort {PAGED}")
def deployments(call: Call) -> Reply:
    found = call.matching(kept(call, call.project(), "deployments"), "status")
    name = call.arguments.get("environment")
    found = [it for it in found if name in (None, it["environment"]["name"])]
    return call.page(call.ordered(found, "id", "asc"))


@route("GET variables", PAGED)
def variables(call: Call) -> Reply:
    return call.page(kept(call, call.project(MAINTAINER), "variables"))


@route("GET /groups/{id}/variables", PAGED)
def group_variables(call: Call) -> Reply:
    call.require(call["id"], OWNER)
    return call.page(call.state.lists.get((call["id"], "variables"), []))


@route("GET protected_branches", PAGED)
def protected_branches(call: Call) -> Reply:
    return call.page(kept(call, call.project(), "protected_branches"))


@route("GET push_rule")
def push_rule(call: Call) -> Reply:
    rules = kept(call, call.project(MAINTAINER), "push_rule")
    return Reply(200, rules[-1] if rules else b"null")


@route("GET runners", PAGED)
def runners(call: Call) -> Reply:
    found = kept(call, call.project(MAINTAINER), "runners")
    return call.page(
        [{k: v for k, v in it.items() if k != "access_level"} for it in found]
    )


@route("GET /runners/{id}")
def runner(call: Call) -> Reply:
    for (name, kind), items in call.state.lists.items():
        for item in items if kind == "runners" else ():
            if str(item["id"]) == call["id"]:
                call.require(name, MAINTAINER)
                return Reply(200, item)
    raise refuse(404, "404 Runner Not Found")
