"""Turns the output of `tlc -tool` into a verdict. Anything not understood is no verdict."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from walproof.results import Outcome
from walproof.tools.tla_values import parse_state

# Message codes, from tlc2.output.EC.
_INITIAL_INVARIANT = 2107
_INITIAL_PROPERTY = 2108
_INVARIANT = 2110
_ACTION_PROPERTY = 2112
_DEADLOCK = 2114
_TEMPORAL = 2116
_BEHAVIOUR_FOLLOWS = 2121
_BACK_TO_STATE = 2122
_FINISHED = 2186
_SUCCESS = 2193
_STATISTICS = 2199
PROGRESS = 2200
_STATE = 2217
_STUTTERING = 2218
_COUNTEREXAMPLE_FOLLOWS = 2264
_ACTION_COVERAGE = 2772

# How 2.18, and how later releases, count the states of a simulation.
_SIMULATED = re.compile(
    r"([\d,]+) states generated, -1 distinct|number of states generated: ([\d,]+)"
)

_BAD_MODULE_STATUS, _BAD_CONFIG_STATUS = 150, 151

_ERROR = 1
_BUG = 2
_WARNING = 3
# These say that TLC could be quicker, or that it checks a property against more behaviours.
_NO_SPECIFICATION, _NO_FAIRNESS, _SMALL_SYMMETRY_SET, _GARBAGE_COLLECTOR = 2257, 2259, 2300, 2401
_ADVICE = {_NO_SPECIFICATION, _NO_FAIRNESS, _SMALL_SYMMETRY_SET, _GARBAGE_COLLECTOR}
_VIOLATIONS = {
    _INITIAL_INVARIANT,
    _INITIAL_PROPERTY,
    _INVARIANT,
    _ACTION_PROPERTY,
    _DEADLOCK,
    _TEMPORAL,
}
_HARMLESS = _VIOLATIONS | {_BEHAVIOUR_FOLLOWS, _COUNTEREXAMPLE_FOLLOWS}


@dataclass(frozen=True)
class Message:
    code: int  # 0 for a line outside any message
    severity: int
    text: str


@dataclass(frozen=True)
class Step:
    action: str
    state: dict[str, Any]


@dataclass
class Run:
    outcome: Outcome = "inconclusive"
    # None for a violation that TLC does not name: a temporal property or a refinement.
    violated: str | None = None
    cause: str | None = None
    # What TLC could not make sense of, if that is why there is no verdict.
    unreadable: Literal["module", "config"] | None = None
    distinct_states: int | None = None
    simulated_states: int | None = None
    # From the initial state on.
    behaviour: list[Step] = field(default_factory=list)
    # For a lasso, the index in `behaviour` of the state that the run returns to or rests in.
    loops_to: int | None = None
    times_taken: dict[str, int] = field(default_factory=dict)


def messages(lines: Iterable[str]) -> Iterator[Message]:
    opened: list[tuple[int, int, list[str]]] = []
    for raw in lines:
        line = raw.rstrip("\n")
        if start := re.match(r"@!@!@STARTMSG (-?\d+):(\d+)", line):
            opened.append((int(start[1]), int(start[2]), []))
        elif line.startswith("@!@!@ENDMSG") and opened:
            code, severity, text = opened.pop()
            yield Message(code, severity, "\n".join(text))
        elif opened:
            opened[-1][2].append(line)
        else:
            yield Message(0, 0, line)


def interpret(output: list[Message], exit_status: int) -> Run:
    run = Run()
    try:
        for message in output:
            _absorb(run, message)
    except ValueError as error:
        return Run(cause=str(error))
    codes = {message.code for message in output}
    if failure := first_error(output):
        run.cause = f"TLC failed: {failure}"
        if exit_status == _BAD_CONFIG_STATUS or "ConfigFileException" in failure:
            run.unreadable = "config"
        elif exit_status == _BAD_MODULE_STATUS:
            run.unreadable = "module"
    elif _FINISHED not in codes:
        run.cause = f"TLC ended early, with status {exit_status}: {last_words(output)}"
    elif codes & _VIOLATIONS:
        run.outcome = "violated"
    elif (_SUCCESS not in codes and not run.simulated_states) or exit_status != 0:
        run.cause = f"TLC gave no verdict, and status {exit_status}: {last_words(output)}"
    elif not run.distinct_states and not run.simulated_states:
        run.cause = "the model has no states, so nothing was checked"
    elif warning := _first_warning(output):
        run.cause = f"TLC found no violation, but warns: {warning}"
    else:
        run.outcome = "holds"
    return run


def _first_warning(output: list[Message]) -> str | None:
    warnings = [m.text for m in output if m.severity == _WARNING and m.code not in _ADVICE]
    loose = "\n".join(m.text for m in output if m.code == 0)
    warnings += re.findall(
        r"(?s)\*\*\* Warnings: \d+(.*?)(?=Semantic processing|Linting|\Z)", loose
    )
    return " ".join(warnings[0].split())[:900] if warnings else None


def first_error(output: list[Message]) -> str | None:
    for message in output:
        if message.severity in (_ERROR, _BUG) and message.code not in _HARMLESS:
            loose = "\n".join(m.text for m in output if m.code == 0)
            # The parser reports outside any message.
            detail = re.search(r"\*\*\* ?(Parse Error|Errors?|Abort).*|Cannot find.*", loose, re.S)
            text = re.sub(r"(?s).*ConfigFileException.*@!@!@", "ConfigFileException:", message.text)
            return " ".join(f"{text} {detail[0] if detail else ''}".split())[:900]
    return None


def last_words(output: list[Message]) -> str:
    said = [message.text for message in output if message.text.strip()]
    return " ".join(" ".join(said[-3:]).split())[-500:] or "it printed nothing"


def _absorb(run: Run, message: Message) -> None:
    code, text = message.code, message.text
    if code in _VIOLATIONS:
        named = re.match(r"(?:Invariant|Action property|Property) (\w+) is violated", text)
        run.violated = "Deadlock" if code == _DEADLOCK else named[1] if named else None
        if code in (_INITIAL_INVARIANT, _INITIAL_PROPERTY):
            run.behaviour = [Step("Init", parse_state(text.partition("\n")[2]))]
    elif code == _STATE:
        label, _, state = text.partition("\n")
        action = re.match(r"\d+: <(\w+)", label)
        name = action[1] if action and run.behaviour else "Init"
        run.behaviour.append(Step(name, parse_state(state)))
    elif code == _STUTTERING:
        run.loops_to = len(run.behaviour) - 1
    elif code == _BACK_TO_STATE and (target := re.search(r"\d+", text)):
        run.loops_to = int(target[0]) - 1
        closing = re.search(r"<(\w+)", text)
        run.behaviour.append(Step(closing[1] if closing else "", run.behaviour[run.loops_to].state))
    elif code == _STATISTICS and (found := re.search(r"([\d,]+) distinct states found", text)):
        run.distinct_states = int(found[1].replace(",", ""))
    elif found := _SIMULATED.search(text):
        run.simulated_states = int((found[1] or found[2]).replace(",", ""))
    elif code == _ACTION_COVERAGE and (taken := re.match(r"<(\w+) .*>: \d+:(\d+)", text)):
        run.times_taken[taken[1]] = max(run.times_taken.get(taken[1], 0), int(taken[2]))
