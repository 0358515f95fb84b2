"""What the later stages need to know of a teacher, whether or not it is one of our networks."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from data.files import write_json
from data.geometry import Size
from data.terms import Terms
from pipelines.workspace import Workspace


@dataclass(frozen=True)
class About:
    name: str
    key: str
    """Of its inputs. It also finds its MLflow run."""
    terms: list[Terms]
    python: str | None = None
    predictions: str | None = None
    size: Size = (512, 288)

    @property
    def is_network(self) -> bool:
        return not (self.python or self.predictions)

    @staticmethod
    def _path(workspace: Workspace, name: str) -> Path:
        return workspace.teacher(name).with_name("about.json")

    def save(self, workspace: Workspace) -> None:
        write_json(self._path(workspace, self.name), asdict(self))

    @classmethod
    def load(cls, workspace: Workspace, name: str) -> Self:
        fields = json.loads(cls._path(workspace, name).read_text())
        return cls(
            **fields | {"terms": [Terms(**entry) for entry in fields["terms"]], "size": tuple(fields["size"])}
        )
