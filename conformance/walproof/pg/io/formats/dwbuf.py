"""The double-write buffer as posted: storage/dwbuf.h of baotiao/postgres at 59e27587ff."""

import re
import struct

from walproof.pg.io import sums
from walproof.pg.io.formats import Copy
from walproof.pg.io.layout import FORKS, Page, tablespace

PATH = re.compile(r"pg_dwbuf/dwbuf_[0-9]{3}")

_FILE_HEADER = 40
# Of DWBufPageSlot: CRC, tablespace, database, relation, fork, block, flags.
_SLOT = struct.Struct("<IIIIII12xH2x")
_IN_USE = 0x1


def slots(block_size: int) -> tuple[int, int]:
    return _FILE_HEADER, _SLOT.size + block_size


def read(slot: bytes) -> Copy | None:
    crc, space, database, relation, fork, block, flags = _SLOT.unpack_from(slot)
    if not flags & _IN_USE or fork >= len(FORKS):
        return None
    page = Page(database, relation, fork, block, tablespace(space))
    return Copy(page, slot[_SLOT.size :], crc == sums.crc32c(slot[4:]))
