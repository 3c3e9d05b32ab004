"""Columns of cells as numbers, under one decimal mark and in one unit."""

import math
import re
from collections import Counter

from fourf.data.tables.cells import NUMBER, Row, reading_in
from fourf.exceptions import FourfError
from fourf.units import Dimension, split_quantity


def find_decimal_mark(body: list[Row], columns: list[int], separator: str) -> str:
    numbers = [
        (row.line, reading[0])
        for row in body
        for column in columns
        if (reading := reading_in(row[column]))
    ]
    misfits = {
        mark: [(line, text) for line, text in numbers if not pattern.fullmatch(text)]
        for mark, pattern in NUMBER.items()
    }
    mark = min(misfits, key=lambda mark: len(misfits[mark]))
    if misfits[mark]:
        line, text = misfits[mark][0]
        raise FourfError(
            f'line {line}: "{text}" lacks the decimal mark "{mark}" of the other numbers; '
            "use one mark throughout"
        )
    if not any(misfits.values()):
        # Every mark is followed by three digits. A point is taken at its word, unless semicolons
        # and whole hundreds beside it suggest a spreadsheet that writes 950 and then 1.050.
        hundreds = any(re.fullmatch(r"\d{3}", text) for _, text in numbers)
        doubtful = ",." if separator == ";" and hundreds else ","
        for line, text in numbers:
            if any(each in text for each in doubtful):
                raise FourfError(
                    f'line {line}: "{text}" could be {text.replace(",", ".")} or '
                    f"{re.sub('[.,]', '', text)}; remove the thousands separators, "
                    f'or if these are decimals write one more digit, as in "{text}0"'
                )
    return mark


def read_column(
    body: list[Row], column: int, header_unit: str | None, mark: str
) -> tuple[list[float], str | None]:
    """A column's numbers in one unit: a meter that changes range writes 950 uW, then 1.05 mW."""
    readings = [(row, reading) for row in body if (reading := reading_in(row[column]))]
    unit = header_unit or Counter(own for _, (_, own) in readings).most_common(1)[0][0]
    values = []
    for row, (text, own_unit) in readings:
        place = f'line {row.line}, column {column + 1}: "{row[column]}"'
        value = float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
        if not math.isfinite(value):
            raise FourfError(f"{place} is not a finite number; mend it or delete the line")
        if (own_unit or header_unit) != unit:
            try:
                target = split_quantity(f"1 {unit or ''}", "")[1]  # a header may hold anything
                value = Dimension("", target, "")(f"{value!r} {own_unit or ''}")
            except FourfError:
                raise FourfError(
                    f"{place} is not like the rest of its column, which is in "
                    f"{unit or 'plain numbers'}; write them all the same way"
                ) from None
        values.append(value)
    return values, unit
