"""Turn a public checkpoint into safetensors with a card."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

from torch import nn

from data.errors import InputError
from data.geometry import Size, Streak
from heatmaps.recipe import Recipe
from teachers.checkpoints import read_state_dict
from teachers.layouts import LAYOUTS
from teachers.networks import NETWORKS
from teachers.networks.inpaintnet import InpaintNet
from teachers.published import publication
from teachers.weights import INPAINTNET, Card, Teacher, is_safetensors, load_inpaint, read_card, save_inpaint

Network = TypeVar("Network", bound=nn.Module)

_MAX_GAP = 8
"""Half of the published InpaintNet's window, so that it sees the track on both sides."""


def import_weights(
    checkpoint: Path,
    arch: str,
    out: Path,
    *,
    inpaint: Path | None = None,
    name: str | None = None,
    sport: str | None = None,
    trained_on: Sequence[str] | None = None,
    source: str | None = None,
    licence: str | None = None,
    commercial: bool | None = None,
    size: Size | None = None,
    streak: Streak | None = None,
    options: dict[str, Any] | None = None,
) -> Card:
    """Write `out`. Whatever is not given is taken to be as in the public weights of `arch`.

    `options` are the network's arguments that shapes do not show, such as TOTNet's `causal`.
    `checkpoint` and `inpaint` may also be files of ours, which keep their own cards.
    """
    if arch == INPAINTNET:
        if inpaint:
            raise InputError("an InpaintNet is attached to a tracker, not to another InpaintNet")
        card, inpaint_network = _inpaint(checkpoint)
    else:
        teacher = _tracker(checkpoint, arch, options or {})
        card = teacher.card
    terms = _given(source=source, licence=licence, commercial=commercial)
    if licence is not None:
        terms["commercial"] = commercial  # what the usual licence allows says nothing of this one
    card = replace(
        card,
        name=name or out.stem,
        terms=[replace(entry, **terms) for entry in card.terms[:1]] + card.terms[1:],
        **_given(sport=sport, trained_on=trained_on and list(trained_on), size=size, streak=streak),
    )
    if arch == INPAINTNET:
        save_inpaint(out, card, inpaint_network)
        return card
    if min(card.size) <= 0 or any(side % teacher.network.size_multiple for side in card.size):
        raise InputError(f"size {card.size} must be in positive multiples of {teacher.network.size_multiple}")
    teacher = replace(teacher, card=card)
    if inpaint:
        teacher = _with_inpaint(teacher, *_inpaint(inpaint))
    teacher.save(out)
    return teacher.card


def _given(**fields: object) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _public(
    path: Path, arch: str, build: Callable[..., Network], options: dict[str, Any]
) -> tuple[Card, Network]:
    known, state = publication(arch, path.name), read_state_dict(path)
    try:
        options = LAYOUTS[arch].options(state) | options
        network = build(**options).eval()
        LAYOUTS[arch].fill(network, state)
    except (InputError, TypeError) as error:
        raise InputError(f"{path}: cannot be read as {arch}: {error}") from error
    recipe = replace(NETWORKS[arch].recipe, rectify=False) if arch in NETWORKS else Recipe()
    facts: dict[str, Any] = asdict(known) | {"terms": [known.terms], "trained_on": list(known.trained_on)}
    return Card(path.stem, arch, options, recipe=recipe, **facts), network


def _tracker(path: Path, arch: str, options: dict[str, Any]) -> Teacher:
    if arch not in NETWORKS:
        raise InputError(f"unknown arch {arch!r}; choose from {', '.join([*NETWORKS, INPAINTNET])}")
    if not is_safetensors(path):
        return Teacher(*_public(path, arch, NETWORKS[arch].build, options))
    teacher = Teacher.load(path)
    if teacher.card.arch != arch or options:
        raise InputError(f"{path}: already a {teacher.card.arch} teacher, whose arch and options are fixed")
    return teacher


def _inpaint(path: Path) -> tuple[Card, InpaintNet]:
    if is_safetensors(path):
        return replace(read_card(path), arch=INPAINTNET), load_inpaint(path)
    card, network = _public(path, INPAINTNET, InpaintNet, {})
    return replace(
        card, inpaint_width=card.options["width"], inpaint_residual=False, max_gap=_MAX_GAP
    ), network


def _with_inpaint(teacher: Teacher, theirs: Card, inpaint: InpaintNet) -> Teacher:
    ours = teacher.card
    card = replace(
        ours,
        recipe=replace(ours.recipe, rectify=True),
        max_gap=theirs.max_gap,
        inpaint_width=theirs.inpaint_width,
        inpaint_residual=theirs.inpaint_residual,
        trained_on=list(dict.fromkeys(ours.trained_on + theirs.trained_on)),
        trained_clips=list(dict.fromkeys(ours.trained_clips + theirs.trained_clips)),
        terms=list(dict.fromkeys(ours.terms + theirs.terms)),
    )
    return Teacher(card, teacher.network, inpaint)
