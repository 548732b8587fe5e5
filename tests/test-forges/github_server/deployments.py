"""Operations on deployments and their statuses."""

from .ci import find
from .messages import Json, Reply, timestamp
from .repository import Repository
from .state import Call, State, operation


def add(state: State, repository: Repository, given: Json, statuses: Json) -> None:
    """`statuses` are pairs of a state and a time, the oldest first."""
    added = [
        {"id": next(state.ids), "state": name, "created_at": timestamp(seconds)}
        for name, seconds in statuses
    ]
    repository.deployments.append(given | {"id": next(state.ids), "statuses": added})


@operation("repos/list-deployments", "deployments:read")
def list_deployments(call: Call) -> Reply:
    return call.page(
        [
            {name: deployment[name] for name in ("id", "sha", "environment")}
            for deployment in reversed(call.repository.deployments)
            if call.wants("environment", deployment["environment"])
        ]
    )


@operation("repos/list-deployment-statuses", "deployments:read")
def list_statuses(call: Call) -> Reply:
    deployment = find(call.repository.deployments, call.arguments["deployment_id"])
    return call.page(deployment["statuses"][::-1])
