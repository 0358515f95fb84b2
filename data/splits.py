"""Puts whole matches on the training, validation or test side."""

import json
import logging
from collections import Counter
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, Self, get_args

import yaml

from data.errors import InputError
from data.files import fingerprint, write_json

log = logging.getLogger(__name__)

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)

_SHARES: dict[Split, float] = {"train": 0.7, "val": 0.15, "test": 0.15}

LabelledClips = dict[str, list[str]]
"""Every match, with the ids of its labelled clips."""


@dataclass
class Assignment:
    matches: dict[str, Split] = field(default_factory=dict)
    clips: dict[str, Split] = field(default_factory=dict)
    """Clips that were assigned singly, because no other match could be held out."""

    def split_of(self, match: str, clip_id: str) -> Split:
        return self.clips.get(clip_id, self.matches[match])

    @classmethod
    def load(cls, path: Path) -> Self:
        """An empty assignment if none was saved."""
        if not path.exists():
            return cls()
        try:
            saved = cls(**json.loads(path.read_text("utf-8-sig")))
            if unknown := {*saved.matches.values(), *saved.clips.values()} - set(SPLITS):
                raise ValueError(f"unknown side {unknown.pop()!r}")
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: not a saved split ({error}); delete it to assign anew") from error
        return saved

    def save(self, path: Path) -> None:
        if not path.exists() or self != Assignment.load(path):
            write_json(path, asdict(self))

    def extend(self, labelled: LabelledClips) -> None:
        """Assign the matches that are new. Those already assigned stay where they are."""
        new = [match for match in labelled if match not in self.matches]
        self.matches |= {match: "train" for match in new if not labelled[match]}
        _spread([match for match, clips in labelled.items() if clips], self.matches)
        sides = {self.matches[match] for match, clips in labelled.items() if clips}
        if sides == {"train"}:
            _spread([clip for clips in labelled.values() for clip in clips], self.clips)


def _spread(names: list[str], sides: dict[str, Split]) -> None:
    """Give each unassigned name to the first empty side, or else to the one furthest below its share."""
    counts = Counter(sides[name] for name in names if name in sides)
    # The order of hashes is fixed, yet unrelated to dates and events.
    for name in sorted(set(names) - set(sides), key=fingerprint):
        side = min(SPLITS, key=lambda side: (counts[side] + 0.5) / _SHARES[side] if counts[side] else 0)
        sides[name] = side
        counts[side] += 1


def from_patterns(path: Path, labelled: LabelledClips) -> Assignment:
    """Follow a `splits.yaml`, which lists glob patterns of match names under each side."""
    sides: dict[str, list[Split]] = {match: [] for match in labelled}
    for side, pattern in _patterns(path):
        matched = [match for match in labelled if match == pattern or fnmatchcase(match, pattern)]
        if not matched:
            log.warning("%s: %r under %s matches no match", path, pattern, side)
        for match in matched:
            sides[match] += [] if side in sides[match] else [side]
    problems = [f"{match} is under both {' and '.join(on)}" for match, on in sides.items() if len(on) > 1]
    problems += [
        f"{match} has labels but is on no side" for match in sides if labelled[match] and not sides[match]
    ]
    if problems:
        raise InputError("\n".join(f"{path}: the match {problem}" for problem in problems))
    return Assignment({match: on[0] if on else "train" for match, on in sides.items()})


def _patterns(path: Path) -> list[tuple[Split, str]]:
    try:
        # This loader keeps every value as text, so the match `07` is not the number 7.
        document = yaml.compose(path.read_text("utf-8-sig"), yaml.BaseLoader)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path}: not valid YAML ({error})") from error
    if not isinstance(document, yaml.MappingNode):
        raise InputError(f"{path}: expected lines such as `train: [match1, cup_*]`")
    patterns = []
    for key, value in document.value:
        if key.value not in SPLITS:
            raise InputError(f"{path}: unknown key {key.value!r}; use {', '.join(SPLITS)}")
        for item in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            if not isinstance(item, yaml.ScalarNode):
                raise InputError(f"{path}: {key.value} must be a list of match names or patterns")
            patterns += [(key.value, item.value)] if item.value else []
    return patterns
