"""What a trace is made of, and how its values become TLA+ values."""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, TypeVar

import msgspec

from walproof.tools import tla_values

# No string in a trace can hold anything that TLC or a terminal would read as syntax.
Word = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]*$(?!\n)", max_length=64)]
Number = Annotated[int, msgspec.Meta(ge=-1, le=2**31 - 1)]
Size = Annotated[int, msgspec.Meta(ge=1, le=64)]
Argument = bool | Number | Word


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    """A TLA+ record. In it, a tuple is a sequence, a frozenset a set and a dict a function."""


class Constants(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="pascal"):
    """The values of a spec's constants."""

    def config_lines(self) -> list[str]:
        return [f"{name} = {tla_values.show(value)}" for name, value in plain(self).items()]


State = TypeVar("State", bound=Record)


class Step(
    msgspec.Struct,
    Generic[State],
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    omit_defaults=True,
):
    action: Word
    args: dict[Word, Argument] = {}
    # The implementation declined the step, so the spec must not allow it either.
    blocked: bool = False
    state: State


@dataclass(frozen=True)
class Kind:
    """A spec that traces can be checked against. Its name is also its narrator's."""

    name: str
    module: str
    constants: type[Constants]
    state: type[Record]
    # The parameters of each action.
    actions: Mapping[str, Mapping[str, type]]
    # If the state's type has defaults: the fields, as in a file, that each action must still give.
    required: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Lines for the config, each of which replaces an operator.
    replacements: str = ""


@dataclass(frozen=True)
class Trace:
    kind: Kind
    constants: Constants
    # The first is Init.
    steps: Sequence[Step[Any]]


def plain(value: Any) -> Any:
    """The value as `tla_values` would read it from TLC's output."""
    if isinstance(value, int | str):
        return value
    if isinstance(value, msgspec.Struct):
        fields = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        return tla_values.Mapping((name, plain(each)) for name, each in fields)
    if isinstance(value, dict):
        return tla_values.Mapping((key, plain(each)) for key, each in value.items())
    if isinstance(value, tuple | frozenset):
        return type(value)(map(plain, value))
    return value


def wire(value: Any) -> str:
    """The value as TraceLines.java reads it."""
    kind = type(value)
    if kind is int:
        return f"i{value}"
    if kind is str:
        return f"s{value}"
    if kind is bool:
        return "T" if value else "F"
    if kind is tuple or kind is frozenset:
        return " ".join([f"{'(' if kind is tuple else '{'}{len(value)}", *map(wire, value)])
    if kind is dict:
        return _wire_fields(value.items())
    try:
        return _wire_record(value)
    except TypeError:
        # It holds a dict.
        return _wire_record.__wrapped__(value)


@functools.lru_cache(maxsize=1024)
def _wire_record(value: Any) -> str:
    """Most of a state's records were in the last state too."""
    names = value.__struct_encode_fields__
    return _wire_fields(list(zip(names, msgspec.structs.astuple(value), strict=True)))


def _wire_fields(fields: Collection[tuple[str, Any]]) -> str:
    return " ".join([f"[{len(fields)}", *(f"{name} {wire(each)}" for name, each in fields)])


def assignments(constants: Constants) -> str:
    """The constants as lines of a TLC config."""
    return "".join(f"    {line}\n" for line in constants.config_lines())
