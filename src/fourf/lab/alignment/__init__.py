"""Test patterns that find where the parts of a bench are."""
