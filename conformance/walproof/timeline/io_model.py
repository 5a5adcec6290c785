"""Narrates models/io, where only a step's I/O matters, by what it does to the files."""

from collections.abc import Iterator

from walproof.timeline.narrate import Line, State


def describe(_action: str, before: State, after: State) -> Line:
    broken = ", ".join(sorted(after["broken"]))
    return Line("server", ", ".join(_deeds(before, after)), broken and f"breaks {broken}")


def _deeds(before: State, after: State) -> Iterator[str]:
    if after["written"] > before["written"]:
        yield f"writes WAL up to record {after['written']}"
    if after["durable"] > before["durable"]:
        yield "syncs the WAL"
    for slot, (old, new) in enumerate(zip(before["copies"], after["copies"], strict=False), 1):
        if new["cached"] != old["cached"]:
            yield f"copies page {new['cached']['page']} into slot {slot}"
        elif old["unsynced"] and not new["unsynced"]:
            yield f"syncs slot {slot}"
    for page, (old, new) in enumerate(zip(before["data"], after["data"], strict=True), 1):
        if new["cached"] != old["cached"]:
            yield f"writes page {page} with LSN {new['cached']['lsn']}"
        elif old["unsynced"] and not new["unsynced"]:
            yield f"syncs page {page}"
    if after["control"] != before["control"]:
        yield f"writes the control file with redo point {after['control']['redo']}"
