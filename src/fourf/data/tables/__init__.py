"""Lab tables."""

from fourf.data.tables.reading import LARGEST_FILE, Table, read_table

__all__ = ["LARGEST_FILE", "Table", "read_table"]
