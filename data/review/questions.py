"""What a reviewer was asked, and which of their answers count as labels."""

import math
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from data.files import fingerprint
from data.formats import explaining
from data.formats.builder import Point
from data.geometry import Size, Streak
from data.review.store import Label, Source, read_versioned, write_versioned

_ROUNDING_PX = 0.51
_NO_LEAD = (0.0, 0.0)
_PICTURE = re.compile(r"([0-9a-f]{12})_\d+\.jpg$")


@dataclass(frozen=True)
class Question:
    source: Source
    frame: int
    reasons: str
    guess: Point | None
    streak: Streak
    lead: Point
    """From the centre of the guessed streak to its leading end."""

    @property
    def hint(self) -> str:
        point = "leading end" if self.streak == "leading" else "centre"
        return f"{self.source.clip}, frame {self.frame}: {self.reasons}. Mark a streak at its {point}."


class Answer(NamedTuple):
    """A picture as the tool gives it back."""

    picture: str
    points: list[Point]
    """As fractions of the picture."""
    hidden: bool = False
    confirmed: bool = False
    shown: bool = True
    """False where a missing point need not be a deleted one."""


def label_from(question: Question, answer: Answer) -> Label | None:
    """None for a guess that was neither changed nor confirmed."""
    guess = question.guess
    if not answer.points:
        deleted = guess and answer.shown
        return Label("absent", None, question.streak, _NO_LEAD) if deleted or answer.confirmed else None
    xy = _position(answer, question.source.size)
    unmoved = guess and max(abs(xy[0] - guess[0]), abs(xy[1] - guess[1])) <= _ROUNDING_PX
    if unmoved and not (answer.confirmed or answer.hidden):
        return None
    same_streak = guess and math.dist(xy, guess) <= 2 * math.hypot(*question.lead)
    lead = question.lead if same_streak else _NO_LEAD
    return Label("hidden" if answer.hidden else "visible", xy, question.streak, lead)


def _position(answer: Answer, size: Size) -> Point:
    if len(answer.points) > 1:
        raise ValueError(f"{answer.picture} has {len(answer.points)} points; keep only the ball in play")
    x, y = (round(float(share * side), 2) for share, side in zip(answer.points[0], size, strict=True))
    if not (-1 < x <= size[0] and -1 < y <= size[1]):
        raise ValueError(f"{answer.picture}: ({x:g}, {y:g}) is outside the {size[0]}x{size[1]} picture")
    return x, y


def name_pictures(questions: list[Question]) -> dict[str, Question]:
    """Names sort in the order given, and start with a key that leads back to the saved questions."""
    batch = fingerprint([asdict(question) for question in questions])[:12]
    return {f"{batch}_{number:06}.jpg": question for number, question in enumerate(questions)}


def save_questions(reviews: Path, pictures: dict[str, Question]) -> None:
    """A tool's file no longer holds a guess that was moved or deleted, so the guesses are kept here."""
    rows = {name: asdict(question) for name, question in pictures.items()}
    write_versioned(reviews / "asked" / f"{min(rows).partition('_')[0]}.json", {}, rows)


def questions_for(reviews: Path, answers: list[Answer]) -> list[Question]:
    known: dict[str, Question] = {}
    asked = []
    for answer in answers:
        # Tools may put a folder or a prefix before the name.
        name = _PICTURE.search(answer.picture)
        if name and name[0] not in known and (path := reviews / "asked" / f"{name[1]}.json").exists():
            with explaining(path):
                for key, row in read_versioned(path)["rows"].items():
                    known[key] = Question(**row | {"source": Source.from_json(row["source"])})
        if not name or name[0] not in known:
            raise ValueError(
                f"the picture {answer.picture!r} is not from a `review export` of this workspace"
            )
        asked.append(known[name[0]])
    return asked
