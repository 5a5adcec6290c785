"""`walproof bench`: what safety costs on the engine, and how fast traces are checked."""
