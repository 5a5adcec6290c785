"""The benchmarks that need a PostgreSQL server."""

from walproof.pg.benchmarks import modes

BENCHMARKS = (modes.BENCHMARK,)
