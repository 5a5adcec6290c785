"""Shows results as text, JSON or TAP, and keeps them in the output folder."""
