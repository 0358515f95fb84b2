"""Write simulated footage, if `params.yaml` asks for any."""

from data.simulator import write_footage
from pipelines.settings import Settings
from pipelines.workspace import Workspace


def run(workspace: Workspace, settings: Settings) -> None:
    folder = workspace.outputs / "simulated"
    folder.mkdir(parents=True, exist_ok=True)
    if settings.simulate:
        write_footage(folder, settings.simulate)
    else:
        (folder / "none").write_text("`simulate` is null in params.yaml.\n")
