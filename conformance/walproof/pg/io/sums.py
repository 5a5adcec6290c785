"""PostgreSQL's two checksums."""

import google_crc32c


def crc32c(data: bytes) -> int:
    return int(google_crc32c.value(data))


# The page checksum is 32 sums side by side (storage/checksum_impl.h), and these are their seeds.
# It is worked on big integers, as a loop over bytes is too slow.
_SEEDS = bytes.fromhex(
    "5B1F36E9 B8525960 02AB50AA 1DE66D2A 79FF467A 9BB9F8A3 217E7CD2 83E13D2C"
    "F8D4474F E39EB970 42C6AE16 993216FA 7B093B5D 98DAFF3C F718902A 0B1C9CDB"
    "E58F764B 187636BC 5D7B3BB1 E73DE7DE 92BEC979 CCA6C0B2 304A0979 85AA43D4"
    "783125BB 6CA8EAA2 E407EAC6 4B5CFC3E 9FBF8C76 15CA20BE F2CA9FD3 959BD756"
)
_ROW = len(_SEEDS)
_PRIME = 16777619
# Each sum has a lane of 64 bits, so that its product cannot spill into the next.
_HALF_OF_LANES = sum(0xFFFF_FFFF << 64 * lane for lane in range(16))
_LANES = _HALF_OF_LANES | _HALF_OF_LANES << 1024


def _spread(row: int) -> int:
    return row & _HALF_OF_LANES | (row >> 32 & _HALF_OF_LANES) << 1024


_START = _spread(sum(int.from_bytes(_SEEDS[at : at + 4]) << 8 * at for at in range(0, _ROW, 4)))


def page_checksum(page: bytes, block: int) -> int:
    """What pd_checksum must be."""
    data = page[:8] + bytes(2) + page[10:] + bytes(2 * _ROW)
    sums = _START
    for at in range(0, len(data), _ROW):
        mixed = sums ^ _spread(int.from_bytes(data[at : at + _ROW], "little"))
        sums = (mixed * _PRIME ^ mixed >> 17) & _LANES
    for width in (1024, 512, 256, 128, 64):
        sums ^= sums >> width
    return (sums & 0xFFFF_FFFF ^ block) % 65535 + 1
