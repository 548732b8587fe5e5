"""Operations on pull requests and labels."""

from .messages import Json, Refusal, Reply, invalid, timestamp
from .repository import Repository
from .state import Call, Pull, State, operation, user

LONGEST_BODY = 65_536


def follow(pull: Pull) -> None:
    """Brings an open pull request, and its two refs, up to date with its branches."""
    repository, refs = pull.repository, f"refs/pull/{pull.number}"
    head, base = pull.source.head(pull.branch), repository.head(pull.base)
    if head is None or base is None:
        pull.closed_at = pull.updated_at = timestamp()
        return
    if (head, base) == (pull.head_sha, pull.base_sha):
        return
    if head != pull.head_sha:
        repository.git("fetch", str(pull.source.path), f"+{head}:{refs}/head")
        pull.updated_at = timestamp()
    pull.head_sha, pull.base_sha, pull.merge_sha = head, base, None
    if tree := repository.try_git("merge-tree", "--write-tree", base, head):
        message = f"Merge {head} into {base}"
        pull.merge_sha = repository.git(
            "commit-tree", tree, "-p", base, "-p", head, "-m", message
        )
        repository.git("update-ref", f"{refs}/merge", pull.merge_sha)
    else:
        repository.git("update-ref", "-d", f"{refs}/merge")


def after_push(state: State, repository: Repository) -> None:
    for pull in state.pulls:
        if pull.state == "open" and repository in (pull.repository, pull.source):
            follow(pull)


def summary(state: State, pull: Pull) -> Json:
    def end(repository: Repository, branch: str, sha: str) -> Json:
        return {
            "label": f"{repository.owner}:{branch}",
            "ref": branch,
            "sha": sha,
            "repo": state.describe(repository),
            "user": user(repository.owner),
        }

    name = pull.repository.name
    return {
        "id": pull.repository.id * 1000 + pull.number,
        "number": pull.number,
        "url": f"{state.url}/api/v3/repos/{name}/pulls/{pull.number}",
        "html_url": f"{state.url}/{name}/pull/{pull.number}",
        "state": pull.state,
        "title": pull.title,
        "body": pull.body,
        "draft": pull.is_draft,
        "user": user(pull.author),
        "labels": [pull.repository.labels[label] for label in pull.labels],
        "head": end(pull.source, pull.branch, pull.head_sha),
        "base": end(pull.repository, pull.base, pull.base_sha),
        "merge_commit_sha": pull.merge_sha,
        "created_at": pull.created_at,
        "updated_at": pull.updated_at,
        "closed_at": pull.closed_at,
        "merged_at": pull.merged_at,
    }


def detail(state: State, pull: Pull) -> Json:
    return summary(state, pull) | {
        "merged": pull.merged_at is not None,
        "mergeable": None if pull.closed_at else pull.merge_sha is not None,
        "mergeable_state": "clean" if pull.merge_sha else "dirty",
    }


def pulls_of(call: Call) -> list[Pull]:
    repository = call.repository
    return [pull for pull in call.state.pulls if pull.repository is repository]


def numbered(call: Call) -> Pull:
    number = call.arguments.get("pull_number", call.arguments.get("issue_number"))
    for pull in pulls_of(call):
        if pull.number == number:
            return pull
    raise Refusal(404, "Not Found")


def check_body(call: Call) -> None:
    if len(call.body.get("body", "")) > LONGEST_BODY:
        message = f"body is too long (maximum is {LONGEST_BODY} characters)"
        raise invalid("Issue", "custom", field="body", message=message)


@operation("pulls/list", "pull_requests:read")
def list_pulls(call: Call) -> Reply:
    head, sort = call.arguments.get("head", ""), call.arguments.get("sort", "created")
    pulls = [
        pull
        for pull in pulls_of(call)
        if call.arguments.get("state", "open") in ("all", pull.state)
        and call.wants("base", pull.base)
        # GitHub ignores a head without its owner.
        and (":" not in head or head == f"{pull.source.owner}:{pull.branch}")
    ]
    if sort == "updated":
        pulls.sort(key=lambda pull: pull.updated_at)
    default = "desc" if sort == "created" else "asc"
    if call.arguments.get("direction", default) == "desc":
        pulls.reverse()
    return call.page([summary(call.state, pull) for pull in pulls])


@operation("pulls/get", "pull_requests:read")
def get_pull(call: Call) -> Reply:
    return Reply(200, detail(call.state, numbered(call)))


@operation("pulls/create", "pull_requests:write")
def create_pull(call: Call) -> Reply:
    state, repository, base = call.state, call.repository, call.body["base"]
    owner, _, branch = call.body["head"].rpartition(":")
    source = state.repositories.get(
        f"{owner or repository.owner}/{repository.short_name}"
    )
    head = source.head(branch) if source else None
    if source is None or head is None:
        raise invalid("PullRequest", "invalid", field="head")
    if repository.head(base) is None:
        raise invalid("PullRequest", "invalid", field="base")
    if not call.body.get("title"):
        raise invalid("PullRequest", "missing_field", field="title")
    check_body(call)
    is_draft = call.body.get("draft", False)
    if is_draft and not state.has_drafts:
        raise Refusal(422, "Draft pull requests are not supported in this repository.")
    others = pulls_of(call)
    ends = ("open", source, branch, base)
    if any((p.state, p.source, p.branch, p.base) == ends for p in others):
        message = f"A pull request already exists for {source.owner}:{branch}."
        raise invalid("PullRequest", "custom", message=message)
    if repository.try_git("merge-base", head, f"refs/heads/{base}") == head:
        message = f"No commits between {base} and {branch}"
        raise invalid("PullRequest", "custom", message=message)

    pull = Pull(
        number=len(others) + 1,
        author=call.grant.login,
        repository=repository,
        base=base,
        source=source,
        branch=branch,
        title=call.body["title"],
        body=call.body.get("body"),
        is_draft=is_draft,
    )
    follow(pull)
    state.pulls.append(pull)
    return Reply(201, detail(state, pull))


@operation("pulls/update", "pull_requests:write")
def update_pull(call: Call) -> Reply:
    pull = numbered(call)
    check_body(call)
    state = call.body.get("state", pull.state)
    if state == "open" and pull.merged_at:
        raise invalid("PullRequest", "custom", message="state cannot be changed.")
    pull.title = call.body.get("title", pull.title)
    pull.body = call.body.get("body", pull.body)
    pull.base = call.body.get("base", pull.base)
    pull.updated_at = timestamp()
    pull.closed_at = None if state == "open" else pull.closed_at or timestamp()
    if state == "open":
        follow(pull)
    return Reply(200, detail(call.state, pull))


@operation("pulls/merge", "contents:write")
def merge_pull(call: Call) -> Reply:
    pull = numbered(call)
    # A person would mark a draft as ready first, for which REST has no operation.
    is_blocked = pull.is_draft and call.grant.kind != "person"
    if is_blocked or pull.closed_at or pull.merge_sha is None:
        raise Refusal(405, "Pull Request is not mergeable")
    pull.repository.git("update-ref", f"refs/heads/{pull.base}", pull.merge_sha)
    pull.merged_at = pull.closed_at = pull.updated_at = timestamp()
    pull.is_draft = False
    after_push(call.state, pull.repository)
    return Reply(200, {"sha": pull.merge_sha, "merged": True})


@operation("issues/list-labels-for-repo", "issues|pull_requests:read")
def list_labels(call: Call) -> Reply:
    return call.page(list(call.repository.labels.values()))


@operation("issues/create-label", "issues|pull_requests:write")
def create_label(call: Call) -> Reply:
    if call.body["name"] in call.repository.labels:
        raise invalid("Label", "already_exists", field="name")
    label = {"id": next(call.state.ids), "color": "ededed"} | call.body
    call.repository.labels[label["name"]] = label
    return Reply(201, label)


@operation("issues/add-labels", "issues|pull_requests:write")
def add_labels(call: Call) -> Reply:
    pull, known = numbered(call), call.repository.labels
    given = call.body.get("labels", []) if isinstance(call.body, dict) else call.body
    for label in given:
        name = label if isinstance(label, str) else label["name"]
        known.setdefault(
            name, {"id": next(call.state.ids), "name": name, "color": "ededed"}
        )
        if name not in pull.labels:
            pull.labels.append(name)
    pull.updated_at = timestamp()
    return Reply(200, [known[name] for name in pull.labels])
