"""What is known about the public weights of each network, and is not stored in their files."""

from dataclasses import dataclass, replace
from typing import Any

from data.errors import InputError
from data.geometry import Size, Streak
from data.terms import Terms


@dataclass(frozen=True)
class Publication:
    terms: Terms
    preprocessing: str
    sport: str = ""
    trained_on: tuple[str, ...] = ()
    size: Size = (512, 288)
    streak: Streak = "centre"
    streak_scale: float = 1.0
    absent_includes_hidden: bool = False


_TENNIS: dict[str, Any] = {"sport": "tennis", "trained_on": ("tracknet-tennis",), "streak": "leading"}
_BADMINTON: dict[str, Any] = {"sport": "badminton", "trained_on": ("shuttlecock",), "streak": "leading"}
_BLURBALL: dict[str, Any] = {"sport": "table tennis", "trained_on": ("blurball",)}
_BLURBALL_TERMS = Terms("github.com/cogsys-tuebingen/blurball", "MIT", True)
_TRACKNET_V3_TERMS = Terms("github.com/qaz812345/TrackNetV3", "MIT", True)
_WASB = Publication(
    Terms("github.com/nttcom/WASB-SBDT", "MIT", True),
    "RGB, ImageNet scaling, bilinear without antialiasing",
    absent_includes_hidden=True,
)

_PUBLICATIONS = {
    "tracknet_v1": Publication(
        Terms("github.com/yastrebksv/TrackNet", "none stated"),
        "BGR, newest frame first, divided by 255, bilinear",
        size=(640, 360),
        **_TENNIS,
    ),
    "tracknet_v2": _WASB,
    "tracknet_v3": Publication(
        _TRACKNET_V3_TERMS, "RGB, divided by 255, bicubic", absent_includes_hidden=True, **_BADMINTON
    ),
    "tracknet_v4": _WASB,
    "racketvision": Publication(
        Terms("huggingface.co/linfeng302/RacketVision-Models", "MIT", True),
        "BGR, divided by 255, bilinear",
        "badminton, table tennis, tennis",
        ("racketvision",),
        absent_includes_hidden=True,
    ),
    "inpaintnet": Publication(_TRACKNET_V3_TERMS, "x / width, y / height", **_BADMINTON),
    "wasb": _WASB,
    # Its targets have the centre in heatmap pixels, but the length in those of the 1280-pixel labels.
    "blurball": replace(_WASB, terms=_BLURBALL_TERMS, streak_scale=512 / 1280, **_BLURBALL),
    "totnet": Publication(
        Terms("github.com/AugustRushG/TOTNet", "MIT code; weights trained on TTA, for research only", False),
        "BGR, ImageNet scaling, Lanczos",
        "table tennis",
        ("tta",),
    ),
}

_BY_WORD_IN_NAME: dict[str, dict[str, Any]] = {
    "_tennis_": _TENNIS,
    "_badminton_": _BADMINTON,
    **{f"_{s}_": {"sport": s, "trained_on": (f"wasb-{s}",)} for s in ("soccer", "volleyball", "basketball")},
    "_midpoint_": _BLURBALL | {"terms": _BLURBALL_TERMS},
    "_endpoint_": _BLURBALL | {"terms": _BLURBALL_TERMS, "streak": "leading"},
}
"""WASB's layout comes in several sets of weights, which differ only by the file's name."""

HUB_REPOSITORIES = {"linfeng302/RacketVision-Models": "racketvision", "AugustRushG123/TOTNet": "totnet"}


def publication(arch: str, file_name: str) -> Publication:
    if arch not in _PUBLICATIONS:
        raise InputError(
            f"there is no public layout of {arch!r} to import; choose from {', '.join(_PUBLICATIONS)}"
        )
    known = _PUBLICATIONS[arch]
    variants = (facts for word, facts in _BY_WORD_IN_NAME.items() if known is _WASB and word in file_name)
    return replace(known, **next(variants, {}))
