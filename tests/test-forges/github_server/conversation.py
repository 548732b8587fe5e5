"""Operations on a pull request's comments, reviews and reviewers."""

from .accounts import APP
from .messages import Json, Refusal, Reply, timestamp
from .pulls import check_body, numbered, pulls_of, summary
from .state import Call, Pull, State, operation, user

REVIEW_STATES = {
    "APPROVE": "APPROVED",
    "REQUEST_CHANGES": "CHANGES_REQUESTED",
    "COMMENT": "COMMENTED",
}


def written(state: State, login: str, body: str) -> Json:
    now = timestamp()
    times = {"created_at": now, "updated_at": now}
    return {"id": next(state.ids), "user": user(login), "body": body} | times


@operation("issues/list-comments", "issues|pull_requests:read")
def list_comments(call: Call) -> Reply:
    return call.page(numbered(call).comments)


@operation("issues/create-comment", "issues|pull_requests:write")
def create_comment(call: Call) -> Reply:
    pull = numbered(call)
    check_body(call)
    comment = written(call.state, call.grant.login, call.body["body"])
    is_app = call.grant.kind == "installation"
    comment["performed_via_github_app"] = APP if is_app else None
    pull.comments.append(comment)
    pull.updated_at = timestamp()
    return Reply(201, comment)


@operation("issues/update-comment", "issues|pull_requests:write")
def update_comment(call: Call) -> Reply:
    check_body(call)
    for pull in pulls_of(call):
        for comment in pull.comments:
            if comment["id"] == call.arguments["comment_id"]:
                comment |= {"body": call.body["body"], "updated_at": timestamp()}
                return Reply(200, comment)
    raise Refusal(404, "Not Found")


@operation("pulls/list-files", "pull_requests:read")
def list_files(call: Call) -> Reply:
    pull = numbered(call)
    diffs = pull.repository.diffs(pull.base_sha, pull.head_sha)
    return call.page([{"filename": path, "patch": it} for path, it in diffs.items()])


@operation("pulls/list-reviews", "pull_requests:read")
def list_reviews(call: Call) -> Reply:
    return call.page(numbered(call).reviews)


@operation("pulls/list-review-comments", "pull_requests:read")
def list_review_comments(call: Call) -> Reply:
    is_falling = call.arguments.get("direction") == "desc" and "sort" in call.arguments
    return call.page(numbered(call).review_comments[:: -1 if is_falling else 1])


def check_place(pull: Pull, commit: str, comment: Json) -> None:
    shown = pull.repository.shown_lines(pull.base_sha, commit, comment["path"])
    last = comment["line"]
    first = comment.get("start_line", last)
    if "start_line" in comment and first >= last:
        raise Refusal(422, "Start line must precede the end line")
    if any(line not in shown for line in range(first, last + 1)):
        raise Refusal(422, "Line could not be resolved")


@operation("pulls/create-review", "pull_requests:write")
def create_review(call: Call) -> Reply:
    pull, state, login = numbered(call), call.state, call.grant.login
    commit = call.body.get("commit_id", pull.head_sha)
    event, comments = call.body.get("event"), call.body.get("comments", [])
    if login == pull.author and event in ("APPROVE", "REQUEST_CHANGES"):
        raise Refusal(422, "Can not review your own pull request")
    for comment in comments:
        check_place(pull, commit, comment)
    review = {
        "id": next(state.ids),
        "user": user(login),
        "body": call.body.get("body", ""),
        "state": REVIEW_STATES.get(event, "PENDING"),
        "commit_id": commit,
    } | ({"submitted_at": timestamp()} if event else {})
    pull.reviews.append(review)
    for comment in comments:
        own = written(state, login, "") | {"pull_request_review_id": review["id"]}
        pull.review_comments.append(own | comment)
    if login in pull.reviewers:
        pull.reviewers.remove(login)
    pull.updated_at = timestamp()
    return Reply(200, review)


@operation("pulls/list-requested-reviewers", "pull_requests:read")
def list_reviewers(call: Call) -> Reply:
    return Reply(200, {"users": [user(it) for it in numbered(call).reviewers]})


@operation("pulls/request-reviewers", "pull_requests:write")
def request_reviewers(call: Call) -> Reply:
    pull, logins = numbered(call), call.body["reviewers"]
    if pull.author in logins:
        raise Refusal(422, "Review cannot be requested from pull request author.")
    if not set(logins) <= pull.repository.collaborators.keys():
        raise Refusal(422, "Reviews may only be requested from collaborators.")
    pull.reviewers += [login for login in logins if login not in pull.reviewers]
    pull.updated_at = timestamp()
    return Reply(201, summary(call.state, pull))
