"""CSV as spreadsheets save it: any separator, decimal mark, letter case and column order, below any title."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice

Row = dict[str, str]

_MAX_TITLE_LINES = 50
_NO_VALUE = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_MAYBE_GROUPED = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([,. '\u00a0\u202f\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def column_key(heading: str) -> str:
    """`x-coordinate`, `X Coordinate` and `x_coordinate` are one column."""
    return re.sub(r"[\W_]", "", heading.lower())


class Table:
    def __init__(self, text: str, is_header: Callable[[set[str]], bool]) -> None:
        """Raises LookupError if no line passes `is_header`."""
        self._text = text
        for index, line in enumerate(islice(io.StringIO(text), _MAX_TITLE_LINES)):
            for separator in ",;\t|":
                headings = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                columns = [column_key(heading) for heading in headings]
                if is_header(set(columns)):
                    self.headings = [heading.strip() for heading in headings]
                    self.columns, self._separator = columns, separator
                    self._header_line = self.line = index + 1
                    return
        raise LookupError

    def rows(self, required: list[str]) -> Iterator[Row]:
        """The rows that hold anything. `line` follows them."""
        if twice := {name for name in self.columns if name and self.columns.count(name) > 1}:
            raise ValueError(f"the column {min(twice)!r} appears twice")
        needed = 1 + max(map(self.columns.index, required))
        for line, cells in self._cells():
            self.line = line
            if any(cells[len(self.columns) :]):
                raise ValueError(
                    f"{len(cells)} cells under {len(self.columns)} headings; "
                    "with decimal commas, separate the cells by semicolons"
                )
            if any(cells) and cells != self.headings:
                if len(cells) < needed:
                    raise ValueError(f"the row stops after {len(cells)} cells; is the file cut off?")
                cells = ["" if cell.lower() in _NO_VALUE else cell for cell in cells]
                yield dict(zip(self.columns, cells + [""] * len(self.columns), strict=False))

    def number(self, cell: str) -> float:
        """NaN for an empty cell."""
        if not cell:
            return math.nan
        text = cell.replace("\u2212", "-")
        if grouped := _GROUPED.fullmatch(text):
            mark = grouped[1]
            if not _MAYBE_GROUPED.fullmatch(text.lstrip("-")) or not self._is_decimal(mark, cell):
                text = text.replace(mark, "")
        try:
            return float(text.replace(",", "."))
        except ValueError:
            raise ValueError(f"{cell!r} is not a number") from None

    def integer(self, cell: str, meaning: str) -> int:
        if not (value := self.number(cell)).is_integer():
            raise ValueError(f"the {meaning} is {cell!r}, not a whole number")
        return int(value)

    def _cells(self) -> Iterator[tuple[int, list[str]]]:
        lines = islice(io.StringIO(self._text), self._header_line, None)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        for cells in reader:
            yield self._header_line + reader.line_num, [cell.strip() for cell in cells]

    def _is_decimal(self, mark: str, cell: str) -> bool:
        """Whether `mark` in a cell such as 1,234 is a decimal mark, going by the file's other numbers."""
        if self._decimal_marks:
            return mark in self._decimal_marks
        if mark == "." and self._separator == ",":
            return True
        raise ValueError(
            f"{cell!r} may hold a decimal mark or a thousands separator; save without the latter"
        )

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that some number uses where no thousands separator could stand."""
        decimal = re.compile(r"-?(?:0([.,])\d+|\d{3,}([.,])\d+|[\d.,]*\d([.,])(?:\d{1,2}|\d{4,}))")
        matches = (decimal.fullmatch(cell) for _, cells in self._cells() for cell in cells)
        return {match[match.lastindex or 0] for match in matches if match}
