"""Where the numbers of a table start, and whether every row of them is whole."""

import re
from collections import Counter

from fourf.data.tables.cells import MISSING, Row, reading_in, split_row
from fourf.exceptions import FourfError

SAMPLED_LINES = 500
_SEPARATORS = ("\t", ";", ",", " ")


def find_separator(sample: list[tuple[int, str]]) -> str:
    """The separator that best cuts the lines into numbers."""
    purity = {}
    for separator in _SEPARATORS:
        rows = [split_row(*each, separator) for each in sample]
        purity[separator] = [len(r.numeric) / len(r.cells) for r in rows if len(r.numeric) >= 2]
    most = max(map(len, purity.values()))
    if most == 0:
        glimpse = f'line {sample[-1][0]} is "{sample[-1][1][:60]}"' if sample else "it is empty"
        raise FourfError(
            f"no row holds two numbers ({glimpse}); write two columns, such as 10.5,3.2, "
            f"starting within the first {SAMPLED_LINES} lines"
        )
    # Commas and spaces also occur inside numbers, so a tab or a semicolon outranks them.
    for separator in "\t;":
        if 2 * len(purity[separator]) >= most:
            return separator
    return max(", ", key=lambda separator: sum(purity[separator]))


def find_first_data_row(rows: list[Row]) -> int:
    """The first row with numbers where most rows have them, or with nothing but numbers."""
    patterns = [row.numeric for row in rows[:SAMPLED_LINES]]
    usual = Counter(each for each in reversed(patterns) if len(each) >= 2).most_common(1)[0][0]
    return next(
        index
        for index, pattern in enumerate(patterns)
        if set(usual) <= set(pattern) or 2 <= len(pattern) == len(rows[index].cells)
    )


def refuse_damaged_first_row(preamble: list[Row], first: Row, columns: list[int]) -> None:
    """A spoilt row at the top of the data would otherwise pass for a line of the preamble."""
    above = [row for row in preamble if not row.is_comment]
    if not above:
        return
    row = above[-1]
    # "Wavelength;894" is a setting if it is marked as one, set apart, or one of several.
    is_setting = _is_label(row[0]) and (
        row[0].endswith((":", "="))
        or first.line > row.line + 1
        or (len(above) > 1 and _is_label(above[-2][0]) and any(map(str.isdigit, above[-2][1][:1])))
    )
    has_number = any(column in columns for column in row.numeric)
    has_no_word = len(row.cells) > 1 and all(
        MISSING.fullmatch(row[column]) or not re.search(r"[^\W\d]|[°%]", row[column])
        for column in columns
    )
    is_ruler = not row.text.strip("-=_;,\t ")
    is_cut_otherwise = not re.search(r"[^-+\d.,;eE\s]", row.text) and any(
        len(split_row(row.line, row.text, separator).numeric) >= 2 for separator in _SEPARATORS
    )
    if (has_number or has_no_word or is_cut_otherwise) and not (is_setting or is_ruler):
        refuse_bad_cells([row], columns)


def _is_label(cell: str) -> bool:
    return cell[:1].isalpha() and not re.search(r"\d", cell) and not MISSING.fullmatch(cell)


def refuse_bad_cells(rows: list[Row], columns: list[int]) -> None:
    widths = Counter(len(row.numeric) for row in rows)
    usual = widths.most_common(1)[0][0]
    for row in rows:
        if len(row.numeric) > usual >= 2 and len(row.cells) > len(rows[0].cells):
            raise FourfError(
                f'line {row.line}: "{row.text[:60]}" has {len(row.numeric)} numbers where most '
                f"rows have {usual}; give every row the same columns, with no thousands separators"
            )
    for row in rows:
        for column in columns:
            if not reading_in(row[column]):
                found = f'"{row[column][:60]}" is not a finite number' if row[column] else "empty"
                raise FourfError(
                    f"line {row.line}, column {column + 1}: {found}; "
                    "write the reading there, or delete the line or start it with #"
                )
