"""Compares the state of transactions in two data directories: commits, multixacts, timestamps."""

from collections.abc import Iterator
from pathlib import Path

# Of the four two-bit states in a byte of pg_xact, those that are TRANSACTION_STATUS_COMMITTED.
# The others all mean that a transaction has not committed.
_COMMITTED = bytes(
    sum(1 << 2 * n for n in range(4) if byte >> 2 * n & 3 == 1) for byte in range(256)
)
_PAGES_IN_A_SEGMENT = 32


def differences(
    ours: Path, replayed: Path, block_size: int, timestamps: bool, is_exact: bool = False
) -> Iterator[tuple[str, str]]:
    """Each with its file. `replayed` is where a clean replay of the same WAL has led."""
    for file, mine, wanted in _segments(ours, replayed, "pg_xact"):
        if unlike := _number(mine.translate(_COMMITTED)) ^ _number(wanted.translate(_COMMITTED)):
            bit = (unlike & -unlike).bit_length() - 1
            xid = int(file.name, 16) * _PAGES_IN_A_SEGMENT * block_size * 4 + bit // 2
            here = _number(mine.translate(_COMMITTED)) >> bit & 1
            what = f"pg_xact says that transaction {xid} has {'' if here else 'not '}committed"
            yield what, f"pg_xact/{file.name}"
    # These pages have no LSN, so after a crash they may be ahead of the WAL, but never behind.
    folders = ["pg_multixact/offsets", "pg_multixact/members", *["pg_commit_ts"] * timestamps]
    for folder in folders:
        for file, mine, wanted in _segments(ours, replayed, folder):
            if _number(wanted) & ~_number(mine):
                yield f"{folder}/{file.name} lacks entries", f"{folder}/{file.name}"
        for file, wanted, mine in _segments(replayed, ours, folder) if is_exact else ():
            if _number(mine) & ~_number(wanted):
                yield (
                    f"{folder}/{file.name} has entries that the replay lacks",
                    f"{folder}/{file.name}",
                )


def _segments(ours: Path, replayed: Path, folder: str) -> Iterator[tuple[Path, bytes, bytes]]:
    for file in sorted((replayed / folder).iterdir()):
        mine = ours / folder / file.name
        # Multixact 0 is none, but a start just after a wraparound gives it an offset without WAL.
        unused = 4 if f"{folder}/{file.name}" == "pg_multixact/offsets/0000" else 0
        yield file, mine.read_bytes()[unused:] if mine.exists() else b"", file.read_bytes()[unused:]


def _number(content: bytes) -> int:
    return int.from_bytes(content, "little")
