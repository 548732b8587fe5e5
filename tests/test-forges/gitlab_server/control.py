"""What a test does that no client can. Each method is `POST /_control/<name>`."""

from forge_server.messages import Json

from . import merge_requests, notes, pipelines
from .state import (
    DEVELOPER,
    REPORTER,
    Account,
    Job,
    MergeRequest,
    Pipeline,
    Project,
    State,
)


class Control:
    def __init__(self, state: State) -> None:
        self.state = state

    def create(self, names: list[str], source: str | None, is_fork: bool) -> None:
        for name in names:
            project = Project(self.state.root, name, next(self.state.ids))
            if source:
                project.copy_branches(self.state.project(source))
                project.parent = self.state.project(source) if is_fork else None
            self.state.projects.append(project)

    def pipeline(
        self, repo: str, commit: str, branch: str, source: str, jobs: list[Json]
    ) -> Json:
        """`source` is GitLab's word, or else `merged_result` or `merge_train`."""
        project = self.state.project(repo)
        pipeline = Pipeline(next(self.state.ids), project, commit, branch, source)
        kinds = {"merge_request_event": "head", "merged_result": "merge"}
        if kind := (kinds | {"merge_train": "train"}).get(source):
            requests = merge_requests.of_project(self.state, project)
            request = next(it for it in requests[::-1] if it.source_branch == branch)
            pipeline.source, pipeline.merge_request = "merge_request_event", request
            pipeline.ref = f"refs/merge-requests/{request.iid}/{kind}"
            if kind == "head":
                pipeline.project = request.source
            else:
                pipeline.sha = request.trial_merge or commit
        self.state.pipelines.append(pipeline)
        return self.add_jobs(pipeline.id, jobs)

    def add_jobs(self, id: int, jobs: list[Json]) -> Json:
        """Each is another try of the job of its name, if the pipeline has one."""
        pipeline = next(it for it in self.state.pipelines if it.id == id)
        return {"id": id, "jobs": [self._add(pipeline, dict(job)) for job in jobs]}

    def _add(self, pipeline: Pipeline, given: Json) -> int:
        """A job with `child` is a trigger job. With `project`, that pipeline runs there."""
        child, other = given.pop("child", None), given.pop("project", None)
        kind = "build" if child is None else "bridge"
        job = Job(next(self.state.ids), kind, **given)
        if child:
            project = self.state.project(other) if other else pipeline.project
            source = "pipeline" if other else "parent_pipeline"
            job.downstream = Pipeline(
                next(self.state.ids), project, pipeline.sha, pipeline.ref, source
            )
            self.state.pipelines.append(job.downstream)
            self.add_jobs(job.downstream.id, child)
        pipelines.add(pipeline, job)
        return job.id

    def configure(self, repo: str, settings: Json) -> None:
        self.state.project(repo).settings |= settings

    def add(self, owner: str, kind: str, item: Json) -> None:
        items = self.state.lists.setdefault((owner, kind), [])
        has_id = kind != "variables"
        items.append(({"id": next(self.state.ids)} if has_id else {}) | item)

    def set_bot(self, fields: Json) -> None:
        vars(self.state.bot).update(fields)

    def add_user(self, login: str) -> Json:
        token = f"{self.state.person.token}-{login}"
        account = Account(next(self.state.ids), login, 0, token=token)
        self.state.accounts.append(account)
        return {"id": account.id, "token": account.sign_in_token, "full_token": token}

    def set_user(self, login: str, fields: Json) -> None:
        vars(self.state.account(login)).update(fields)

    def grant(self, repo: str, login: str, access: str | None) -> None:
        roles = {None: 0, "read": REPORTER, "write": DEVELOPER}
        self.state.account(login).roles[repo] = roles[access]

    def block(self, login: str) -> None:
        self.state.account(login).state = "blocked"

    def request_changes(
        self, repo: str, iid: int, login: str, body: str, remarks: list[Json]
    ) -> None:
        """A review is its notes, and then a system note."""
        where = self.state, self._numbered(repo, iid), self.state.account(login)
        for path, line, text in remarks:
            position = {"new_path": path, "new_line": line}
            notes.add(*where, text, type="DiffNote", position=position)
        if body:
            notes.add(*where, body)
        notes.add(*where, "requested changes", system=True)

    def flood(self, repo: str, number: int, login: str, count: int) -> None:
        request, author = self._numbered(repo, number), self.state.account(login)
        for text in map(str, range(count)):
            notes.add(self.state, request, author, text)

    def _numbered(self, repo: str, iid: int) -> MergeRequest:
        return merge_requests.of_project(self.state, self.state.project(repo))[iid - 1]

    def set_page_size(self, size: int) -> None:
        self.state.page_size = size

    def quick_actions(self) -> list[str]:
        return self.state.quick_actions
