"""The proposals under review: models/proposals.toml."""

from pathlib import Path
from typing import Literal

import msgspec

from walproof import paths


class Proposal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    authors: str
    # Our own design: models with such names that must hold, and whose configs match the pattern.
    design: tuple[str, ...]
    design_bounds: str
    # Results other than models' that the design needs.
    design_needs: tuple[str, ...] = ()
    # Globs of names: the patch as posted, and with each fault mended.
    posted: str | None = None
    mended: str | None = None
    # A glob of traces from a real build of the patch, and the setting that turns the patch on.
    recordings: str | None = None
    setting: str | None = None
    # Settings that are unsafe without the patch, and that it claims to make safe.
    replaces: tuple[str, ...] = ()
    proofs: tuple[str, ...] = ()


class _File(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    proposal: tuple[Proposal, ...]


def load() -> tuple[Proposal, ...]:
    return msgspec.toml.decode((paths.MODELS / "proposals.toml").read_bytes(), type=_File).proposal


def recordings() -> list[Path]:
    globs = [each.recordings for each in load() if each.recordings]
    return [file for glob in globs for file in sorted(paths.TRACES.glob(glob))]
