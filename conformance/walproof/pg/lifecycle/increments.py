"""What pg_combinebackup has made must have the files of the primary, which has been idle since."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from walproof.cluster.node import Node
from walproof.pg.checkers import visibility
from walproof.pg.io import layout
from walproof.pg.io.layout import FORKS, Layout, Page
from walproof.pg.lifecycle.server import Broken

_TRUNCATIONS = """
    SELECT FROM pg_available_wal_summaries(), pg_wal_summary_contents(tli, start_lsn, end_lsn)
    WHERE (relfilenode::bigint, reldatabase::bigint, relforknumber) = (%s, %s, 0)
      AND is_limit_block AND relblocknumber BETWEEN 1 AND %s
"""


def of_blocks(
    combined: Path, chain: Sequence[Path], primary: Node, sizes: Layout
) -> Iterator[Broken]:
    """Redo will not mend a block that changed between the starts of two backups."""
    labels = ((each / "backup_label").read_text("utf-8") for each in chain[-2:])
    # An older LSN may differ, as redo sets it for a hint's image where a primary need not.
    since, began = (layout.parse_lsn(label.split()[3]) for label in labels)
    for path, first in _logged_files(sizes, combined, primary.data):
        ours, theirs = (_lsns(data / path, sizes.block_size) for data in (combined, primary.data))
        if len(ours) != len(theirs):
            cause = "an incremental backup restores a file with another length"
            where = f"{path}: {len(ours)} blocks, not {len(theirs)}"
            yield Broken(f"{cause}\n{where}", "RecoveredIsPrefix")
        for block, (our, their) in enumerate(zip(ours, theirs, strict=False)):
            if our != their and (since < their < began or not their):
                with primary.connect() as connection:
                    given = [first.relation, first.database, first.block + block]
                    was_cut = connection.execute(_TRUNCATIONS, given).rowcount
                cause = "an incremental backup restores an old version of a block"
                where = f"block {block} of {path}{', which VACUUM had cut off' * bool(was_cut)}"
                yield Broken(f"{cause}\n{where}", "RecoveredIsPrefix")
                break


def of_maps(combined: Path, primary: Node, sizes: Layout) -> Iterator[Broken]:
    def wrong_bits(main: Path) -> set[tuple[int, str]]:
        return set(visibility.wrong_bits(main, sizes.block_size, sizes.checksums))

    for path, _ in _logged_files(sizes, combined):
        # A crash can leave the files of a dropped table behind, in any state.
        if (wrong := wrong_bits(combined / path)) and not _is_in_the_catalog(primary, path):
            wrong -= wrong_bits(primary.data / path)
        if wrong:
            block, why = min(wrong)
            cause = f"the visibility map has a bit for block {block} that should be clear"
            yield Broken(f"{cause}\nin the combined backup's {path}, {why}", "RecoveredIsPrefix")


def _is_in_the_catalog(primary: Node, path: Path) -> bool:
    with primary.connect() as connection:
        asked = "SELECT FROM pg_class WHERE pg_relation_filepath(oid) = %s"
        return bool(connection.execute(asked, [str(path)]).rowcount)


def _logged_files(sizes: Layout, *folders: Path) -> Iterator[tuple[Path, Page]]:
    """Main and init forks that any of these data directories has."""
    patterns = "global/*", "base/*/*", "pg_tblspc/*/*/*/*"
    paths = {file.relative_to(data) for data in folders for p in patterns for file in data.glob(p)}
    for path in sorted(paths):
        first, init = sizes.first_page(str(path)), path.with_name(f"{path.stem}_init")
        if first and FORKS[first.fork] in ("main", "init") and init not in paths:
            yield path, first


def _lsns(file: Path, block_size: int) -> list[int]:
    """A file that is missing has none, as a checkpoint may just have removed an empty one."""
    try:
        with file.open("rb", buffering=0) as opened:
            starts = range(0, os.fstat(opened.fileno()).st_size, block_size)
            halves = (os.pread(opened.fileno(), 8, at) for at in starts)
            return [int.from_bytes(each[4:] + each[:4], "little") for each in halves]
    except FileNotFoundError:
        return []
