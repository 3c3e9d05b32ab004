"""Users' own data: read from any source, decoded once, and split."""
