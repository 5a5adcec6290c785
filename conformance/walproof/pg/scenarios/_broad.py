"""What the scenarios that run the scripts of sql/ have in common."""

SETTINGS = {
    "shared_buffers": "1MB",
    "wal_level": "logical",
    "max_prepared_transactions": "10",
    "track_commit_timestamp": "on",
    "autovacuum": "off",
}
