"""A bare git repository, with what GitHub keeps beside it."""

from pathlib import Path

from forge_server.git import BareRepository

from .messages import Json


class Repository(BareRepository):
    def __init__(self, root: Path, name: str, id: int) -> None:
        super().__init__(root / f"{name}.git")
        self.name = name
        self.owner, self.short_name = name.split("/")
        self.id = id
        self.parent: Repository | None = None
        self.is_private = True
        self.collaborators = {"maintainer": "admin", "healhost-bot": "write"}
        self.labels: dict[str, Json] = {}
        self.runs: list[Json] = []
        self.jobs: list[Json] = []
        self.statuses: list[tuple[str, Json]] = []
        self.check_runs: list[Json] = []
        self.annotations: dict[int, list[Json]] = {}
        self.reruns: list[list[int]] = []
        self.rules: list[tuple[str, Json]] = []
        """Each with the pattern of the branches that it is for."""
        self.deployments: list[Json] = []
