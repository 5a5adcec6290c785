"""What Apalache is asked of a design: its obligations, and the guards against an empty proof."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from walproof.proofs.designs import (
    DESIGN_MODULE,
    ROOT_MODULE,
    RULES_MODULE,
    Constants,
    Design,
    Obligation,
)
from walproof.tools import tla_modules
from walproof.tools.tlc_config import read_text


@dataclass(frozen=True)
class Question:
    name: str
    purpose: str
    invariants: Sequence[str]
    constants: Constants
    overrides: Mapping[str, str]
    init: str = "IndInit"
    next: str = "Next"
    length: int = 0
    # The module that the question needs, if it is more than the design's.
    module: str = DESIGN_MODULE
    must_fail: bool = False


def _obligation(design: Design, part: Obligation) -> Question:
    entry = design.entry
    asked = Question(
        f"proof-{design.name}-{part}", "", design.lemmas, entry.constants, entry.overrides
    )
    match part:
        case "init":
            return replace(asked, purpose="The lemmas hold at the start.", init="Init")
        case "step":
            return replace(asked, purpose="Every step keeps the lemmas.", length=1)
        case "safety":
            purpose = "The lemmas imply the properties."
            return replace(asked, purpose=purpose, invariants=design.properties)
        case "reduction":
            return replace(
                asked,
                purpose="Each step of a large core, seen from one page, is one of the small core.",
                invariants=["MapsOntoSmallCore"],
                constants=entry.constants | entry.reduced_from,
                init="LargeInit",
                next="LargeNext",
                length=1,
                module=f"{entry.family}Reduction",
            )


def obligations(design: Design) -> list[Question]:
    return [_obligation(design, part) for part in design.obligations]


def needed_by(name: str, every: Iterable[Design]) -> list[str]:
    """The results, among those of `every`, that must hold before that design is proved."""
    by_name = {design.name: design for design in every}
    whole = [by_name[each] for each in (name, *by_name[name].entry.rests_on) if each in by_name]
    return [f"proof-{design.name}-{part}" for design in whole for part in design.obligations]


def guards(design: Design) -> list[Question]:
    not_empty = replace(
        _obligation(design, "safety"),
        name=f"guard-{design.name}-not-empty",
        purpose="The lemmas allow this hard state, so the step does not start from nothing.",
        invariants=[str(design.entry.hard_state)],
        must_fail=True,
    )
    controls = []
    for control in design.entry.control:
        swaps = " and ".join(f"{by} in the place of {r}" for r, by in control.overrides.items())
        wrong = replace(
            _obligation(design, control.fails),
            name=f"guard-{design.name}-{control.name}",
            purpose=f"With {swaps}, the obligation `{control.fails}` fails.",
            invariants=[control.breaks],
            overrides=design.entry.overrides | control.overrides,
            must_fail=True,
        )
        controls.append(wrong)
    return [not_empty, *controls]


def modules(design: Design, question: Question) -> dict[str, str]:
    """The files that put the question. The root is ROOT_MODULE."""
    # What the step assumes is made from the very list that it has to keep.
    lemmas = " /\\ ".join(design.lemmas)
    of_design = [f"EXTENDS {', '.join(design.modules)}", f"Lemmas == {lemmas}"]
    of_root = [f"EXTENDS {question.module}", "IndInit == AnyState /\\ Lemmas"]
    written = {DESIGN_MODULE: of_design, ROOT_MODULE: of_root}
    # Apalache puts OVERRIDE_x in the place of x. Its config can do so only without parameters.
    for rule, by in question.overrides.items():
        of_root.append(_definition(design, rule, f"OVERRIDE_{rule}", by))
    if question.module != DESIGN_MODULE:
        steps = {f"NextLine{number}": step for number, step in enumerate(design.steps, 1)}
        of_design += [f"{name} == {step}" for name, step in steps.items()]
        # The constants may rule a step out, and Apalache skips a claim with no variable left in it.
        claims = [f"StepMaps({name} \\/ UNCHANGED vars, Small!{name})" for name in steps]
        of_root.append("MapsOntoSmallCore == " + " /\\ ".join(["StatesMap", *claims]))
        if question.overrides:
            written[RULES_MODULE], instance = _small_overrides(design, question.overrides)
            of_root += instance
    used = tla_modules.closure([*design.modules, question.module], design.files.values())
    return {file.name: read_text(file) for file in used} | {
        f"{name}.tla": "\n".join([f"---- MODULE {name} ----", *lines, "====\n"])
        for name, lines in written.items()
    }


def _small_overrides(design: Design, overrides: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """A module, and its instance. Only an instance can define a name like OVERRIDE_Small!x."""
    module, instance = [], []
    for rule, by in overrides.items():
        arity, own = design.arity(rule) or 0, f"Small{rule}"
        module.append(f"CONSTANT {own}({', '.join('_' * arity)})" if arity else f"CONSTANT {own}")
        module.append(_definition(design, rule, rule, own))
        instance.append(_definition(design, rule, own, f"Small!{by}"))
    return module, [*instance, f"OVERRIDE_Small == INSTANCE {RULES_MODULE}"]


def _definition(design: Design, rule: str, name: str, body: str) -> str:
    """With the rule's parameters."""
    parameters = ", ".join(f"given{n}" for n in range(design.arity(rule) or 0))
    return f"{name}({parameters}) == {body}({parameters})" if parameters else f"{name} == {body}"


def replaced(question: Question) -> list[str]:
    """The operators that Apalache must say it has replaced."""
    places = [""] if question.module == DESIGN_MODULE else ["", "Small!"]
    return [place + rule for place in places for rule in question.overrides]
