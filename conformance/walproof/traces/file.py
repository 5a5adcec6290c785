"""Trace files: a header, an Init step, more steps, and a last line that counts them."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from walproof.errors import BadInput
from walproof.traces.kinds import KINDS
from walproof.traces.values import Constants, Kind, Step, Trace

FORMAT = "walproof-trace"
VERSION = 1
MAX_LINE_BYTES = 4 << 20

_Constants = TypeVar("_Constants", bound=Constants)


class Header(msgspec.Struct, Generic[_Constants], forbid_unknown_fields=True):
    format: str
    version: int
    spec: str
    constants: _Constants


class End(msgspec.Struct, forbid_unknown_fields=True):
    """The number of steps after Init. Without it, a cut-off trace could pass for a whole one."""

    end: int


def write(path: Path, trace: Trace) -> None:
    header = Header(FORMAT, VERSION, trace.kind.name, trace.constants)
    lines = [header, *trace.steps, End(len(trace.steps) - 1)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.Encoder().encode_lines(lines))


def read(path: Path) -> Trace:
    number = 0
    trace: Trace | None = None
    ended = False
    try:
        for number, line in _lines(path):  # noqa: B007 (the handlers below name the line)
            if len(line) > MAX_LINE_BYTES:
                raise ValueError(f"the line is longer than {MAX_LINE_BYTES} bytes")
            fields = msgspec.json.decode(line, type=dict[str, Any])
            if ended:
                raise ValueError("there is more after the last line")
            if trace is None:
                trace = _begin(fields)
            elif ended := "end" in fields:
                _check_end(msgspec.convert(fields, End), trace)
            else:
                trace.steps.append(_step(fields, trace))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from error
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"{path}:{number}: {error}") from error
    if trace is None:
        raise BadInput(f"{path}:1: the file is empty")
    if not ended:
        raise BadInput(f'{path}:{number}: the trace is cut off: its last line must be {{"end": N}}')
    return trace


def step_type(kind: Kind) -> Any:
    return Step[kind.state]  # type: ignore[name-defined]


def schema(kind: Kind) -> str:
    """The JSON Schema of one line."""
    lines, definitions = msgspec.json.schema_components([_header_type(kind), step_type(kind), End])
    encoded = msgspec.json.encode({"oneOf": lines, "$defs": definitions})
    return msgspec.json.format(encoded, indent=1).decode() + "\n"


def _header_type(kind: Kind) -> Any:
    return Header[kind.constants]  # type: ignore[name-defined]


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        for number, raw in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
            if number == 1 and raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                raise BadInput(f"{path}:1: the file is UTF-16; save it as UTF-8")
            if raw.strip():
                yield number, raw.removeprefix(codecs.BOM_UTF8) if number == 1 else raw


def _begin(fields: dict[str, Any]) -> Trace:
    if fields.get("format") != FORMAT:
        raise ValueError(f'the first line must be a header with "format": "{FORMAT}"')
    if fields.get("version") != VERSION:
        found = fields.get("version")
        raise ValueError(f"the format version is {found!r}, and this walproof reads {VERSION}")
    kind = KINDS.get(str(fields.get("spec")))
    if kind is None:
        raise ValueError(f"the spec is {fields.get('spec')!r}, not one of {', '.join(KINDS)}")
    return Trace(kind, msgspec.convert(fields, _header_type(kind)).constants, [])


def _step(fields: dict[str, Any], trace: Trace) -> Step[Any]:
    step: Step[Any] = msgspec.convert(fields, step_type(trace.kind))
    if (step.action == "Init") != (not trace.steps):
        raise ValueError("Init must be the first step, and only the first")
    parameters = trace.kind.actions.get(step.action) if trace.steps else {}
    if parameters is None:
        raise ValueError(f"the {trace.kind.name} spec has no action {step.action!r}")
    if {name: type(value) for name, value in step.args.items()} != parameters:
        wanted = ", ".join(f"{name} ({kind.__name__})" for name, kind in parameters.items())
        raise ValueError(f"{step.action} takes {wanted or 'no arguments'}")
    return step


def _check_end(end: End, trace: Trace) -> None:
    if len(trace.steps) < 2:
        raise ValueError("the trace has no steps")
    if end.end != len(trace.steps) - 1:
        raise ValueError(
            f"the last line counts {end.end} steps, but there are {len(trace.steps) - 1}"
        )
