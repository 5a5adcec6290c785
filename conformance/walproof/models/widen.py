"""`check --widen`: raises the bounds of a model that holds, for as long as the time lasts."""

import re
import time
from collections.abc import Callable, Iterator, Mapping

import msgspec

from walproof import paths
from walproof.results import Result, Widening
from walproof.tools.tlc_config import Config, read_text

_amend = msgspec.structs.replace
_NUMBERS = r"\d+|\{\s*\d+(?:\s*,\s*\d+)*\s*\}"

# Constants that rise together.
Bound = tuple[str, ...]
# Checks the model with these values in place of its own, for at most so many seconds.
Check = Callable[[Mapping[str, str], float], Result]


def listed() -> dict[str, list[Bound]]:
    """By module."""
    return msgspec.toml.decode(read_text(paths.MODELS / "bounds.toml"), type=dict[str, list[Bound]])


def bounds_of(config: Config) -> list[Bound]:
    bounds: list[Bound] = [(name,) for name in config.values if re.match(r"Max(?![a-z])", name)]
    bounds += [b for module, own in listed().items() if module in config.modules for b in own]
    return [
        bound
        for bound in bounds
        if all(re.fullmatch(_NUMBERS, config.values.get(name, "")) for name in bound)
    ]


def with_values(config: str, values: Mapping[str, str]) -> str:
    for name, value in values.items():
        config = re.sub(rf"\b{name}\s*=\s*(?:{_NUMBERS})", f"{name} = {value}", config)
    return config


def widened(own: Result, config: Config, check: Check, seconds: float) -> Result:
    """`own` holds. It still does only if some wider bounds were searched to the end."""
    started, bounds = time.monotonic(), bounds_of(config)
    search = _Search(own, config.values, check, started + seconds)
    failed = next((each for each in search.results(bounds) if each.outcome == "violated"), None)
    if failed:
        words = f"It holds at its own bounds, and fails with {search.tried[-1].raised}."
        result = _amend(failed, cause=words)
    elif broken := next(filter(_met_an_error, search.tried), None):
        words = f"It holds at its own bounds, but TLC meets an error with {broken.raised}."
        result = _amend(own, outcome="inconclusive", cause=words)
    elif search.widest:
        result = _amend(own, bounds=search.widest.bounds)
        result = _amend(result, distinct_states=search.widest.distinct_states)
    else:
        why = "no wider ones gave a verdict" if bounds else "has no number named Max… to raise"
        words = f"It holds at its own bounds, but {why}."
        result = _amend(own, outcome="inconclusive", cause=words)
    total = round(own.seconds + time.monotonic() - started, 2)
    return _amend(result, seconds=total, widened=tuple(search.tried))


def _met_an_error(tried: Widening) -> bool:
    """Such as a false Assert. An ASSUME and the size of memory only limit a bound."""
    return bool(
        re.match(r"TLC failed: (?!Assumption .* is false|.*out of memory)", tried.cause or "")
    )


class _Search:
    def __init__(
        self, own: Result, values: Mapping[str, str], check: Check, deadline: float
    ) -> None:
        self.tried: list[Widening] = []
        # Of those that held, the one with most states.
        self.widest: Result | None = None
        self._own, self._values, self._check, self._deadline = own, values, check, deadline

    def results(self, bounds: list[Bound]) -> Iterator[Result]:
        # Each alone comes first, as together they may leave no time for the one that matters.
        alone: dict[Bound, Result] = {}
        for bound in bounds:
            if result := self._try(self._raised({}, bound), is_last=len(bounds) == 1):
                yield result
                alone |= {bound: result} if result.outcome == "holds" else {}
        rising = sorted(alone, key=lambda bound: alone[bound].distinct_states or 0)
        reached: dict[str, str] = {}
        before, states = None, self._own.distinct_states
        # A round that adds no state ends it, or a small model would go on until the time is up.
        while rising and states != before:
            before = states
            for bound in list(rising):
                values = self._raised(reached, bound)
                result = self._try(values, is_last=len(rising) == 1) if reached else alone[bound]
                if result:
                    yield result
                if result and result.outcome == "holds":
                    reached, states = values, result.distinct_states
                else:
                    rising.remove(bound)

    def _raised(self, values: Mapping[str, str], bound: Bound) -> dict[str, str]:
        return {**values, **{name: _next(values.get(name, self._values[name])) for name in bound}}

    def _try(self, values: Mapping[str, str], is_last: bool) -> Result | None:
        left = self._deadline - time.monotonic()
        seconds = round(left if is_last else left / 2, 1)
        # Wider bounds take at least as long as its own, though those also counted each action.
        if seconds <= self._own.seconds / 2:
            return None
        result = self._check(values, seconds)
        raised = ", ".join(map(" = ".join, values.items()))
        states = result.distinct_states if result.outcome == "holds" else None
        self.tried.append(Widening(raised, result.outcome, result.seconds, states, result.cause))
        if states and states >= ((self.widest and self.widest.distinct_states) or 0):
            self.widest = result
        return result


def _next(value: str) -> str:
    numbers = [int(number) for number in re.findall(r"\d+", value)]
    if not value.startswith("{"):
        return str(numbers[0] + 1)
    return f"{{{', '.join(map(str, [*numbers, max(numbers) + 1]))}}}"
