"""Find the weights that a setting names: a local file, or `hf://owner/repo[@revision]/path/to/file`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import huggingface_hub

from data.errors import InputError
from data.files import fingerprint, sha256
from data.terms import Terms
from teachers.importing import import_weights
from teachers.published import HUB_REPOSITORIES, publication
from teachers.weights import FORMAT_VERSION, is_safetensors, parse_card, read_card


class _HubFile(NamedTuple):
    repository: str
    revision: str | None
    path: str


def _hub_file(reference: str) -> _HubFile | None:
    if not reference.startswith("hf://"):
        return None
    if not (match := re.fullmatch(r"hf://([^/@]+/[^/@]+)(?:@([^/]+))?/(.*[^/])", reference)):
        raise InputError(f"{reference}: write it as hf://owner/repo/path/to/file")
    return _HubFile(*match.groups())


@contextmanager
def _fetching(reference: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client's errors and its transport's share no base class
        raise InputError(
            f"{reference}: cannot be fetched ({error}); download the file yourself and name its path"
        ) from error


def _public_arch(reference: str, arch: str | None) -> str:
    remote = _hub_file(reference)
    if not (arch := arch or (HUB_REPOSITORIES.get(remote.repository) if remote else None)):
        raise InputError(f"{reference}: not a balldistill teacher, so say which `arch` it holds")
    return arch


def resolve_weights(reference: str, arch: str | None, cache: Path) -> Path:
    """A teacher file of ours. A public checkpoint is imported into `cache`, once."""
    path = Path(reference).expanduser()
    if remote := _hub_file(reference):
        with _fetching(reference):
            path = Path(
                huggingface_hub.hf_hub_download(
                    remote.repository, remote.path, revision=remote.revision, cache_dir=cache / "hub"
                )
            )
    if is_safetensors(path):
        if arch not in (None, found := read_card(path).arch):
            raise InputError(f"{reference}: holds {found}, not {arch}")
        return path
    arch = _public_arch(reference, arch)
    imported = cache / f"{arch}-{fingerprint(sha256(path), path.name, FORMAT_VERSION)}.safetensors"
    if not imported.exists():
        import_weights(path, arch, imported, name=arch)
    return imported


def public_terms(reference: str, arch: str | None) -> list[Terms]:
    """The terms that `resolve_weights` would put on the card. It reads at most the file's header."""
    remote, path = _hub_file(reference), Path(reference).expanduser()
    if remote and path.suffix == ".safetensors":
        with _fetching(reference):
            header = huggingface_hub.parse_safetensors_file_metadata(
                remote.repository, remote.path, revision=remote.revision
            )
        return parse_card(header.metadata, reference).terms
    if not remote and is_safetensors(path):
        return read_card(path).terms
    return [publication(_public_arch(reference, arch), path.name).terms]
