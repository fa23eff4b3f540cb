"""CSV and other delimited text, as programs and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robodyn_control.arrays import Vector
from robodyn_control.errors import LogError, one_line
from robodyn_control.learning.logs.names import key, parse, unit_of
from robodyn_control.learning.logs.source import MAX_COLUMNS, Source, check_length, listing

HEAD_LINES = 300
"""Searched for the header and the first numbers: far more than any logger's preamble."""
CHUNK_CELLS = 2_000_000
"""Parsed at once, which bounds the memory that a long log's text takes."""
_SEPARATORS = (";", "\t", ",", "|", " ")
_NUMBER = re.compile(r"[-+\u2212]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?")
_LIST = re.compile(r"(?:\[|\((?=[^)]*,))[-+.,\deEnaN\s]*\d[-+.,\deEnaN\s]*[\])]")
"""A tuple has a comma. One number in round brackets is how some spreadsheets show a negative one."""
_MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "inf", "-inf", "#div/0!", "#value!")
_CLOCK = r"\d{1,2}:\d\d:\d\d(?:[.,]\d+)?"


class NoTableError(LogError):
    """A file has no rows of numbers, as a list of events beside a recording."""


def _cells(line: str, separator: str) -> list[str]:
    reader = csv.reader(
        [line.strip() if separator == " " else line], delimiter=separator, skipinitialspace=True
    )
    return [cell.strip() for cell in next(reader, [])]


def _numbers(cells: Sequence[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell) or _LIST.fullmatch(cell)) for cell in cells)


def _is_data(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell.lower() not in _MISSING]
    return (
        bool(filled)
        and 3 * _numbers(filled) > len(filled)
        and not re.match(r"[#%](?![A-Z/]+\d?[!?]?$)", cells[0])
    )


def _width(cells: Sequence[str]) -> int:
    return max((i + 1 for i, cell in enumerate(cells) if cell), default=0)


class TextSource(Source):
    """The separator, the decimal mark and the header are found from the first lines.

    Columns with no header are named 1, 2 and so on. A column ``q`` of lists becomes ``q[1]`` and on.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path, {})
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = [file.readline(csv.field_size_limit()) for _ in range(HEAD_LINES)]
        if "\0" in (head := "".join(lines))[:4096]:
            raise LogError(f"{path} is not a bag, a MATLAB file or UTF-8 text: save it as CSV in UTF-8")
        if max(map(len, lines)) == csv.field_size_limit():
            raise LogError(f"{path} has very long lines: give one row for each sample")
        lines = head.replace("\0", "").split("\n")
        check_length(path, path.stat().st_size * len(lines) / max(len(head), 1))
        self._separator = max(_SEPARATORS, key=lambda separator: self._fit(lines[-50:], separator))
        rows = [_cells(line, self._separator) for line in lines]
        self._first = self._first_data_row(rows)
        data = [row for row in rows[self._first :] if _is_data(row)]
        cells = [cell for row in data for cell in row if _NUMBER.fullmatch(cell)]
        self._decimal = "," if sum("," in c for c in cells) > sum("." in c for c in cells) else "."
        self._length = max(map(len, data))
        self.columns = self._header(rows[: self._first], max(map(_width, data)))
        self._name_joints(data)
        self._places = list(self._entries(data[0]))
        """Each column's name, its place in a row, and for an entry of a list its index and their count."""
        self._width, self.columns = max(self._length, len(self.columns)), [place[0] for place in self._places]
        if {"joint", "name", "joint name", "axis"} & set(map(key, self.columns)) and len(data) > 1:
            clock = next((i for i, name in enumerate(self.columns) if parse(name).signal == "time"), 0)
            if data[0][clock : clock + 1] == data[1][clock : clock + 1]:
                raise LogError(
                    f"{path} has a row for each joint: pivot it, so that each joint has its columns"
                )

    def _entries(self, row: list[str]) -> Iterator[tuple[str, int, int, int]]:
        for place, (name, cell) in enumerate(
            zip_longest(self.columns, row[: len(self.columns)], fillvalue="")
        ):
            count = len(cell.strip("[]()").replace(",", " ").split()) if _LIST.fullmatch(cell) else 0
            for entry in range(max(count, 1)):
                yield f"{name}[{entry + 1}]" if count else name, place, entry, count

    @staticmethod
    def _fit(lines: Sequence[str], separator: str) -> float:
        """The numbers that this separator gives, less a penalty for cells that it leaves joined."""
        cells = [cell for line in lines for cell in _cells(_LIST.sub("0", line), separator)]
        joined = sum(bool(re.search(r'\d["\s]*[;\t|]|\d +-?\d+,|^-?\d+ +-?\d', cell)) for cell in cells)
        return _numbers(cells) - 2 * joined

    def _first_data_row(self, rows: Sequence[list[str]]) -> int:
        data = [i for i, row in enumerate(rows) if _is_data(row)]
        if not data:
            raise NoTableError(f"{self.path} has no rows of numbers in its first {HEAD_LINES} lines")
        # A preamble such as "rate, 500" has fewer numbers than the table's rows, or the header below it.
        length = Counter(len(rows[i]) for i in data).most_common(1)[0][0]
        usual = np.median([_numbers(rows[i]) for i in data])
        wide = [i for i, row in enumerate(rows) if len(row) >= length - 1 and _numbers(row)]
        full = [i for i in data if i in wide and _numbers(rows[i]) >= min(usual, 2)] or data
        named = [i for i, row in enumerate(rows[:50]) if sum(bool(parse(c).signal) for c in row[:50]) > 1]
        first = next((i for i in full if i > min(named, default=-1)), full[0])
        # Below the header, even a row with a spoilt cell belongs to the table.
        header = max((i for i in named if i < first), default=first)
        return next((i for i in wide if header < i < first), first)

    def _header(self, above: Sequence[list[str]], width: int) -> list[str]:
        if width > MAX_COLUMNS:
            raise LogError(f"{self.path} has more than {MAX_COLUMNS} columns: give one row for each sample")
        rows = [row for row in above if any(re.search(r"\w", cell) for cell in row)]
        if self._separator == " ":
            rows = [row[1:] if row[0] in "#%" else row for row in rows]
        units: list[str] = []
        if len(rows) > 1 and 2 * sum(bool(unit_of(cell)) for cell in rows[-1]) >= _width(rows[-1]):
            units = rows.pop()
        header = max(reversed(rows), key=lambda row: sum(map(bool, row)), default=[])
        if sum(map(bool, header)) < 2 and not any(parse(cell).signal for cell in header):
            return [str(i + 1) for i in range(width)]
        if _width(header) < width and len(header) < self._length:
            raise LogError(
                f"{self.path}: the header has {_width(header)} names and the rows have {width} cells;"
                " with decimal commas, separate the cells by semicolons"
            )
        names = [cell.lstrip("#% ") or str(i + 1) for i, cell in enumerate(header)]
        for i, unit in enumerate(units[: len(names)]):
            names[i] += f" [{unit_of(unit)}]" if unit_of(unit) else ""
        return names

    def _name_joints(self, data: Sequence[list[str]]) -> None:
        """``rostopic echo -p`` puts the joints' names in cells, under field.name0 and so on."""
        for index, column in enumerate(self.columns):
            if not (found := re.fullmatch(r"(.*)name\.?\[?(\d+)\]?", column)):
                continue
            names = {row[index] for row in data if index < len(row) and row[index]}
            if len(names) != 1:
                raise LogError(f"{self.path}: {column} changes from row to row; train on the bag itself")
            own = re.compile(rf"{re.escape(found[1])}(position|velocity|effort)\.?\[?{found[2]}\]?")
            joint = names.pop()
            self.columns = [f"{joint}/{m[1]}" if (m := own.fullmatch(c)) else c for c in self.columns]

    def read(self, columns: Sequence[str]) -> dict[str, Vector]:
        for column in columns:
            if self.columns.count(column) > 1:
                raise LogError(f"{self.path} has more than one column named {listing([column])}")
        places = {column: self._places[self.columns.index(column)][1:] for column in columns}
        counts = {place: count for place, _, count in places.values()}
        parts: dict[str, list[Vector]] = {column: [] for column in columns}
        for chunk in self._chunks(sorted(counts)):
            lists = {place: self._split(chunk[place], count) for place, count in counts.items() if count}
            cells = {c: lists[place][i] if count else chunk[place] for c, (place, i, count) in places.items()}
            values = {
                column: self._as_numbers(cells[column], "." if places[column][2] else self._decimal)
                for column in places
            }
            # A row with no number at all is a title, a repeated header or a footer.
            is_data = np.any([np.isfinite(numbers) for numbers, _ in values.values()], axis=0)
            for column, (numbers, unread) in values.items():
                if (wrong := np.flatnonzero(unread & is_data)).size:
                    raise LogError(
                        f"{self.path}, line {self._first + chunk.index[wrong[0]] + 1}:"
                        f" {cells[column].iloc[wrong[0]]!r:.40} under {listing([column])} is not a"
                        f" number; write it like 1234{self._decimal}5, or leave the cell empty"
                    )
                parts[column].append(numbers[is_data])
            check_length(self.path, chunk.index[-1])
        return {column: np.concatenate(parts.pop(column)) for column in places}

    def _split(self, cells: pd.Series, count: int) -> pd.DataFrame:
        """A column for each entry of the lists. One that a killed recorder cut short has no values."""
        text = cells.fillna("").astype(str).str.strip()
        entries = text.str.strip("[]()").str.replace(",", " ").str.split()
        whole = text.str.endswith(("]", ")"))
        if (wrong := np.flatnonzero(whole & ~entries.str.len().isin((0, count)))).size:
            line = self._first + cells.index[wrong[0]] + 1
            raise LogError(f"{self.path}, line {line}: {text.iloc[wrong[0]]!r:.40} is no list of {count}")
        return pd.DataFrame(entries.tolist(), cells.index).reindex(columns=range(count)).where(whole, axis=0)

    def _chunks(self, places: list[int]) -> Iterator[pd.DataFrame]:
        try:
            with self.path.open(encoding="utf-8-sig", errors="replace") as file:
                for _ in range(self._first):
                    file.readline()
                yield from pd.read_csv(
                    file,
                    sep=r"\s+" if self._separator == " " else self._separator,
                    decimal=self._decimal,
                    header=None,
                    names=range(self._width),
                    usecols=places,
                    index_col=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    low_memory=False,
                    chunksize=CHUNK_CELLS // max(self._width, len(self.columns)),
                )
        except ValueError as cause:
            raise LogError(f"{self.path} is not a regular table: {one_line(cause)}") from cause

    def _as_numbers(self, cells: pd.Series, decimal: str) -> tuple[Vector, Any]:
        """The values, and which cells hold something else."""
        if pd.api.types.is_numeric_dtype(cells):
            return cells.to_numpy(float), np.zeros(len(cells), bool)
        text = cells.fillna("").astype(str).str.strip().str.replace("\u2212", "-")
        if text.str.contains(_CLOCK).mean() > 0.3:
            numbers = _seconds(text.str.replace(",", "."))
        else:
            swapped = text.str.translate(str.maketrans(",.", ".,")) if decimal == "," else text
            numbers = pd.to_numeric(swapped, errors="coerce").to_numpy(float, na_value=np.nan)
        unread = np.isnan(numbers) & ~text.str.lower().isin(_MISSING).to_numpy(bool)
        # A recorder that is killed can leave half a number on the last line.
        unread[-1] &= not re.fullmatch(r"[-+\d.eE]+", text.iloc[-1])
        return numbers, unread


def _seconds(text: pd.Series) -> Vector:
    """Dates in ISO 8601, or times of day, as seconds."""
    dated = text.where(~text.str.fullmatch(_CLOCK), "1970-01-01 " + text)
    stamps = pd.to_datetime(dated, format="ISO8601", utc=True, errors="coerce")
    return (stamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy(float)
