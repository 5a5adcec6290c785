"""What runs on a server while it is recorded. Nothing here knows how it will be checked."""
