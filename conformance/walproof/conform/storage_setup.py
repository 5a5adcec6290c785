"""The constants under which the storage engine is tested, and the probe's Init for them."""

from msgspec.structs import replace

from walproof.traces.storage import StorageConstants
from walproof.traces.values import Argument

PAGE_SIZE = 8192

PROTECTED = StorageConstants(
    page_count=4,
    blocks_per_relation=3,
    initial_pages=frozenset({1, 2}),
    backends=frozenset({"backend1", "backend2"}),
    evictors=frozenset({"evictor1", "evictor2"}),
    pool_size=3,
    combine_limit=3,
    modes=frozenset({"full_pages", "double_writes"}),
    slot_counts=frozenset({1, 3, 4}),
    checksums=True,
    atomic_pages=False,
    slots_per_extent=2,
)
NO_CHECKSUMS = replace(PROTECTED, checksums=False, combine_limit=2)
ATOMIC_DEVICE = replace(
    PROTECTED,
    atomic_pages=True,
    slots_per_extent=64,
    pool_size=2,
    modes=PROTECTED.modes | {"off", "atomic_writes"},
)
# One relation, which is longer than a batch.
IN_PLACE = replace(
    PROTECTED, combine_in_place=True, blocks_per_relation=4, pool_size=4, slots_per_extent=3
)
UNPROTECTED = replace(PROTECTED, modes=frozenset({"off", "atomic_writes"}))


def sector_sizes(constants: StorageConstants) -> list[int]:
    if constants.atomic_pages:
        return [PAGE_SIZE]
    # Smaller sectors could join one version's hint to another's rows, which the spec calls torn.
    return [4096, 512] if constants.checksums else [4096]


def init_command(constants: StorageConstants, **options: Argument) -> dict[str, Argument]:
    return {
        "pages": constants.page_count,
        "blocks": constants.blocks_per_relation,
        "backends": len(constants.backends),
        "evictors": len(constants.evictors),
        "pool": constants.pool_size,
        "combine": constants.combine_limit,
        "extent": constants.slots_per_extent,
        "in_place": constants.combine_in_place,
        "checksums": constants.checksums,
        **{f"exists{page}": 1 for page in constants.initial_pages},
        **options,
    }
