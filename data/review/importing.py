"""Store the corrections in a labelling tool's export."""

from collections import Counter, defaultdict
from pathlib import Path

from data.catalogue import Clip
from data.footage import Footage
from data.formats import explaining
from data.review.questions import label_from, questions_for
from data.review.store import Label, Review, Source, locate
from data.review.tools import read_answers


def import_answers(file: Path, clips: list[Clip], footage: Footage, folder: Path) -> Counter[str]:
    """Counts what became of the pictures. Nothing is written until the whole file has been checked."""
    counts: Counter[str] = Counter()
    given: dict[Source, dict[int, Label]] = defaultdict(dict)
    with explaining(file):
        answers = read_answers(file)
        for question, answer in zip(questions_for(folder, answers), answers, strict=True):
            if (label := label_from(question, answer)) is None:
                counts["untouched"] += 1
            elif _differ(given[question.source].setdefault(question.frame, label), label):
                raise ValueError(
                    f"frame {question.frame} of {question.source.clip} has two different answers"
                )
        for source, showing in locate(set(given), clips, footage).items():
            if not showing:
                raise ValueError(
                    f"it reviews another video: what was {source.clip} at the export is not in {footage.root}"
                )
    reviews = [Review.open(folder, source) for source in given]
    for review, labels in zip(reviews, given.values(), strict=True):
        for frame, label in labels.items():
            old = review.labels.get(frame)
            counts["new" if old is None else "replaced" if _differ(old, label) else "already stored"] += 1
        review.labels |= labels
        review.save()
    return counts


def _differ(a: Label, b: Label) -> bool:
    return (a.state, a.xy) != (b.state, b.xy)
