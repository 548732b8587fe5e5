"""Operations on merge requests."""

import re

from forge_server.messages import Json, Reply

from . import pipelines, quick_actions
from .routes import PAGED, Call, route
from .state import (
    DEVELOPER,
    MAINTAINER,
    REPORTER,
    MergeRequest,
    Project,
    State,
    now,
    refuse,
)

DRAFT = re.compile(r"\A(?:(?:\[draft\]|\(draft\)|draft:)\s*)+", re.IGNORECASE)
EDITABLE = "title description target_branch labels add_labels allow_collaboration"
ONE = "merge_requests/{merge_request_iid}"


def follow(request: MergeRequest) -> None:
    """Brings an open merge request, and its two refs, up to date with its branches."""
    project, refs = request.project, f"refs/merge-requests/{request.iid}"
    head = request.source.head(request.source_branch)
    base = project.head(request.target_branch)
    if head is None:
        request.state, request.updated_at = "closed", now()
        return
    if head != request.sha:
        project.git("fetch", str(request.source.path), f"+{head}:{refs}/head")
        request.sha, request.updated_at = head, now()
    request.trial_merge = None
    if base and (tree := project.try_git("merge-tree", "--write-tree", base, head)):
        parents = ("-p", base, "-p", head)
        request.trial_merge = project.git("commit-tree", tree, *parents, "-m", "Merge")
        project.git("update-ref", f"{refs}/merge", request.trial_merge)


def after_push(state: State, project: Project) -> None:
    for request in state.merge_requests:
        if request.state == "opened" and project in (request.project, request.source):
            follow(request)


def show(state: State, request: MergeRequest) -> Json:
    return {
        "id": request.id,
        "iid": request.iid,
        "project_id": request.project.id,
        "source_project_id": request.source.id,
        "target_project_id": request.project.id,
        "source_branch": request.source_branch,
        "target_branch": request.target_branch,
        "title": request.title,
        "description": request.description,
        "state": request.state,
        "draft": bool(DRAFT.match(request.title)),
        "labels": sorted(request.labels),
        "author": request.author.show(),
        "reviewers": [account.show() for account in request.reviewers],
        "sha": request.sha,
        "merge_commit_sha": request.merge_commit_sha,
        "squash_commit_sha": None,
        "created_at": request.created_at,
        "updated_at": request.updated_at,
        "web_url": f"{state.url}/{request.project.name}/-/merge_requests/{request.iid}",
    }


def diff_refs(request: MergeRequest) -> Json:
    start = request.project.head(request.target_branch)
    base = request.project.try_git("merge-base", str(start), str(request.sha))
    return {"base_sha": base, "start_sha": start, "head_sha": request.sha}


def of_project(state: State, project: Project) -> list[MergeRequest]:
    return [it for it in state.merge_requests if it.project is project]


def numbered(call: Call, role: int = REPORTER) -> MergeRequest:
    for request in of_project(call.state, call.project(role)):
        if str(request.iid) == call["merge_request_iid"]:
            return request
    raise refuse(404, "404 Not found")


def change(call: Call, request: MergeRequest) -> None:
    given, commands = call.arguments, list[tuple[str, str]]()
    if len(given.get("title", "")) > 255:
        raise refuse(400, {"title": ["is too long (maximum is 255 characters)"]})
    request.title = given.get("title", request.title).strip()
    request.target_branch = given.get("target_branch", request.target_branch)
    if "description" in given:
        text = given["description"]
        request.description, commands = quick_actions.extract(call.state, text)
    # Without the role, labels are dropped in silence.
    if call.account.role_in(request.project.name) >= DEVELOPER:
        if "labels" in given:
            request.labels = set()
        for value in (given.get("labels") or [], given.get("add_labels") or []):
            names = value.split(",") if isinstance(value, str) else value
            request.labels |= {name.strip() for name in names}
        if "reviewer_ids" in given:
            # So is a reviewer who may not read it.
            path, accounts = request.project.name, call.state.accounts
            readers = {it.id: it for it in accounts if it.role_in(path) >= REPORTER}
            ids = given["reviewer_ids"]
            request.reviewers = [readers[id] for id in ids if id in readers]
    for name, argument in [*commands, (given.get("state_event"), "")]:
        if name in ("close", "reopen") and request.state != "merged":
            request.state = "closed" if name == "close" else "opened"
        elif name in ("ready", "draft"):
            prefix = "Draft: " if name == "draft" else ""
            request.title = prefix + DRAFT.sub("", request.title)
        elif name == "title":
            request.title = argument
        elif name == "label":
            request.labels |= set(re.findall(r"~(\S+)", argument))
    request.updated_at = now()


@route(
    "GET merge_requests",
    f"state source_branch source_project_id target_branch order_by sort {PAGED}",
)
def list_merge_requests(call: Call) -> Reply:
    state = call.choice("state", "all", "opened closed locked merged all")
    found = [show(call.state, it) for it in of_project(call.state, call.project())]
    found = [it for it in found if state in ("all", it["state"])]
    found = call.matching(found, "source_branch source_project_id target_branch")
    return call.page(call.ordered(found, "created_at", "desc"))


@route("POST merge_requests", f"source_branch target_project_id {EDITABLE}")
def create(call: Call) -> Reply:
    state, source = call.state, call.project(DEVELOPER)
    target = call.arguments.get("target_project_id", source.id)
    project = state.project(str(target), call.account)
    branches = call["source_branch"], call["target_branch"]
    if project not in (source, source.parent):
        raise refuse(422, ["Source project is not a fork of the target project"])
    if not source.head(branches[0]):
        raise refuse(400, {"source_branch": ["does not exist"]})
    if not call["title"].strip():
        raise refuse(400, {"title": ["can't be blank"]})
    others = of_project(state, project)
    for other in others:
        is_same = (other.source_branch, other.target_branch) == branches
        if is_same and other.source is source and other.state == "opened":
            complaint = (
                "Another open merge request already exists for this source branch"
            )
            raise refuse(409, [f"{complaint}: !{other.iid}"])
    numbers = next(state.ids), len(others) + 1
    request = MergeRequest(*numbers, project, source, *branches, call.account)
    change(call, request)
    follow(request)
    state.merge_requests.append(request)
    return Reply(201, show(state, request))


@route(
    f"GET {ONE}",
    "render_html include_diverged_commits_count include_rebase_in_progress",
)
def read(call: Call) -> Reply:
    request = numbered(call)
    return Reply(200, show(call.state, request) | {"diff_refs": diff_refs(request)})


@route(f"PUT {ONE}", f"state_event reviewer_ids {EDITABLE}")
def update(call: Call) -> Reply:
    request = numbered(call)
    call.choice("state_event", None, "close reopen")
    if request.author is not call.account:
        call.require(request.project.name, DEVELOPER)
    change(call, request)
    return Reply(200, show(call.state, request))


@route(f"PUT {ONE}/merge")
def merge(call: Call) -> Reply:
    request = numbered(call, MAINTAINER)
    commit = request.trial_merge
    if request.state != "opened" or DRAFT.match(request.title) or not commit:
        raise refuse(405, "405 Method Not Allowed")
    request.project.git("update-ref", f"refs/heads/{request.target_branch}", commit)
    request.state, request.merge_commit_sha = "merged", commit
    request.updated_at = now()
    after_push(call.state, request.project)
    return Reply(200, show(call.state, request))


@route(f"GET {ONE}/pipelines")
def list_pipelines(call: Call) -> Reply:
    """Its own come first, and then its branch's."""
    pipelines.with_ci(call)
    request = numbered(call)
    found = [it for it in call.state.pipelines[::-1] if it.source != "parent_pipeline"]
    own = [it for it in found if it.merge_request is request]
    branch = (request.source, request.source_branch)
    pushed = [it for it in found if (it.project, it.ref) == branch]
    return call.page([pipelines.show(call.state, it) for it in own + pushed])
