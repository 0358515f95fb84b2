"""Turn a public checkpoint into a teacher file."""

from pathlib import Path
from typing import Any

import yaml

from data.errors import InputError
from teachers.importing import import_weights


def run(checkpoint: Path, arch: str, out: Path, option: list[str], **card_fields: Any) -> None:
    if out.suffix != ".safetensors":
        raise InputError(f"{out}: the name must end in .safetensors")
    if malformed := [text for text in option if "=" not in text]:
        raise InputError(f"--option {malformed[0]}: write it as NAME=VALUE")
    options = {name: yaml.safe_load(value) for name, _, value in (text.partition("=") for text in option)}
    card = import_weights(checkpoint, arch, out, options=options, **card_fields)
    print(f"Wrote {out}: {card.arch} {card.options}")
    for terms in card.terms:
        print(f"Terms of {terms.source}: {terms.licence}")
