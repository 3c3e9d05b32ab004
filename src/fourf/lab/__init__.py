"""The bench: aligning it, capturing from it, calibrating for it, and fits to measurements."""
