"""Show what each part of the data engine adds to a student."""

from data.errors import InputError
from data.mining import OVERSAMPLED
from pipelines.commands.sweep import choices
from pipelines.settings import open_workspace
from pipelines.sweeping import Changes, sweep, table, varied


def run(student: str, changes: list[str], seeds: int) -> None:
    workspace, settings = open_workspace()
    given = choices(changes)
    if any(values[1:] for values in given.values()):
        raise InputError("--set takes one value here; `balldistill sweep` tries several")
    settings = varied(settings, student, {name: value for name, (value,) in given.items()})
    oversampling = {f"mine.{case}": getattr(settings.mine, case) for case in OVERSAMPLED}
    oversampling["recipe.missed_boost"] = settings.students[student].full_recipe.missed_boost
    bare = dict.fromkeys(oversampling, 1) | {"labels": "human", "mine.filled": False, "recipe.hlsm": False}
    additions: dict[str, Changes] = {
        "human labels alone": bare,
        "with pseudo-labels": {"labels": "all"},
        "with rectification": {"mine.filled": True},
        "with HLSM": {"recipe.hlsm": True},
        "with oversampling": oversampling,
    }
    variants: dict[str, Changes] = {}
    so_far: Changes = {}
    for title, added in additions.items():
        variants[title] = so_far = {**so_far, **added}
    print(table(sweep(workspace, settings, student, variants, seeds)))
