"""Train a student with every combination of some settings."""

from itertools import product
from typing import Any

import yaml

from data.errors import InputError
from pipelines.settings import open_workspace
from pipelines.sweeping import sweep, table


def choices(options: list[str]) -> dict[str, list[Any]]:
    """From `--set NAME=VALUE,VALUE`."""
    found = {}
    for option in options:
        name, _, values = option.partition("=")
        try:
            found[name] = yaml.safe_load(f"[{values}]")
        except yaml.YAMLError as error:
            raise InputError(f"--set {option}: the values are not YAML") from error
        if not found[name]:
            raise InputError(f"--set {option}: expected NAME=VALUE,VALUE")
    return found


def run(student: str, changes: list[str], seeds: int) -> None:
    grid = choices(changes)
    combinations = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    variants = {
        ", ".join(f"{name}={value}" for name, value in own.items()) or "as set": own for own in combinations
    }
    print(table(sweep(*open_workspace(), student, variants, seeds)))
