"""What a test does behind the API's back. Each method is `POST /_control/<name>`."""

import zlib

from . import ci, conversation, deployments
from .access import Grant
from .messages import Json, timestamp
from .repository import Repository
from .state import State, user


class Control:
    def __init__(self, state: State) -> None:
        self.state = state

    def app_key(self) -> str:
        return self.state.access.key_file()

    def create(self, names: list[str], source: str | None, is_fork: bool) -> None:
        state = self.state
        for name in names:
            repository = Repository(state.root, name, len(state.repositories) + 1)
            if source:
                repository.copy_branches(state.repositories[source])
                repository.parent = state.repositories[source] if is_fork else None
            state.repositories[name] = repository
            state.installations.setdefault(repository.owner, 700 + repository.id)

    def run(self, repo: str, jobs: Json, **run: Json) -> Json:
        repository = self.state.repositories[repo]
        added = ci.add_run(self.state, repository, run)
        return ci.add_attempt(self.state, repository, added, jobs)

    def rerun(self, repo: str, id: int, jobs: Json) -> Json:
        repository = self.state.repositories[repo]
        run = ci.find(repository.runs, id)
        return ci.add_attempt(self.state, repository, run, jobs)

    def reruns(self, repo: str) -> list[list[int]]:
        return self.state.repositories[repo].reruns

    def amend_run(self, repo: str, id: int, fields: Json) -> None:
        ci.find(self.state.repositories[repo].runs, id).update(fields)

    def amend_job(self, repo: str, id: int, fields: Json) -> None:
        ci.find(self.state.repositories[repo].jobs, id).update(fields)

    def repeat_run(self, repo: str, id: int, count: int) -> None:
        runs = self.state.repositories[repo].runs
        run = ci.find(runs, id)
        runs.extend(run | {"id": next(self.state.ids)} for _ in range(count))

    def never_start(self, repo: str, job: int, reason: str) -> None:
        self.amend_job(repo, job, {"steps": [], "runner_id": 0})
        ci.annotate(self.state.repositories[repo], job, reason)

    def check_run(self, repo: str, app: str, fields: Json) -> None:
        owner = {"id": zlib.crc32(app.encode()), "slug": app, "name": app}
        ci.add_check_run(self.state, self.state.repositories[repo], owner, fields)

    def amend_pull(self, repo: str, number: int, author: str, updated_at: int) -> None:
        for pull in self.state.pulls:
            if (pull.repository.name, pull.number) == (repo, number):
                pull.author, pull.updated_at = author, timestamp(updated_at)

    def add_user(self, login: str) -> Json:
        access = self.state.access
        access.logins.add(login)
        signed_in = Grant("sign-in", login, permissions={"user": "read"})
        return {
            "id": user(login)["id"],
            "token": access.issue("ghu_", signed_in),
            "full_token": access.issue(access.person, Grant("person", login)),
        }

    def grant(self, repo: str, login: str, access: str | None) -> None:
        collaborators = self.state.repositories[repo].collaborators
        collaborators.pop(login, None)
        if access:
            collaborators[login] = access

    def block(self, login: str) -> None:
        for grant in self.state.access.grants.values():
            if grant.login == login:
                grant.expires = 0

    def make_public(self, repo: str) -> None:
        self.state.repositories[repo].is_private = False

    def flood(self, repo: str, number: int, login: str, count: int) -> None:
        for pull in self.state.pulls:
            if (pull.repository.name, pull.number) == (repo, number):
                for text in map(str, range(count)):
                    pull.comments.append(conversation.written(self.state, login, text))

    def add_rule(self, repo: str, branches: str, rule: Json) -> None:
        self.state.repositories[repo].rules.append((branches, rule))

    def paid_requests(self) -> int:
        return self.state.quota_used

    def deploy(self, repo: str, statuses: Json, **given: Json) -> None:
        deployments.add(self.state, self.state.repositories[repo], given, statuses)

    def expire_log(self, job: int) -> None:
        del self.state.logs[job]

    def expire_tokens(self) -> None:
        for grant in self.state.access.grants.values():
            if grant.kind == "installation":
                grant.expires = 0

    def set_permission(self, name: str, level: str | None) -> None:
        self.state.access.permissions.pop(name, None)
        if level:
            self.state.access.permissions[name] = level

    def set_drafts(self, are_allowed: bool) -> None:
        self.state.has_drafts = are_allowed

    def set_page_size(self, size: int) -> None:
        self.state.page_size = size
