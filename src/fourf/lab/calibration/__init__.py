"""Winning back the accuracy that a bench loses."""
