"""The `streaming-…` scenarios: a real primary and its standbys, held to the streaming spec."""
