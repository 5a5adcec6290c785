"""The benchmarks that need a PostgreSQL server."""

from walproof.bench.postgres import crash_images, modes, recorder

BENCHMARKS = (modes.BENCHMARK, crash_images.BENCHMARK, recorder.BENCHMARK)
