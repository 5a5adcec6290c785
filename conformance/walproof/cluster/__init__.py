"""A build, and throw-away servers of it. Nothing here knows of workloads or checkers."""
