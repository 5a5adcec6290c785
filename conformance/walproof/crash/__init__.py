"""From a program's recorded I/O to the folders that a power loss could have left.

recorder → journal → history → disk → image; `sampling` chooses where to crash and what survives.
"""
