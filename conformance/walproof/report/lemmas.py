"""The lemmas with their explanations: models/proofs/lemmas.toml."""

import msgspec

from walproof import paths


class Lemma(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    # The first part of its modules' names.
    family: str
    name: str
    says: str
    because: str
    # The actions that could break it.
    threats: tuple[str, ...]


class _File(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    lemma: tuple[Lemma, ...]


def load() -> tuple[Lemma, ...]:
    return msgspec.toml.decode((paths.PROOFS / "lemmas.toml").read_bytes(), type=_File).lemma
