"""The conditions that follow weights and footage into everything made from them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Terms:
    source: str
    licence: str
    commercial: bool | None = None
    """Whether commercial use is allowed; None if the source does not say."""
