"""Where a table starts in a text file, and what its columns are called.

Nothing is guessed from the look of the text: the header is the row that names the fields that the config reads.
"""

import csv
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from stream.recordings.options import ReadOptions
from stream.recordings.source import File

_SEPARATORS = ("\t", ";", "|", ",", " ")


@dataclass(frozen=True, slots=True)
class Layout:
    """What was found out about a table from its first lines."""

    separator: str
    skip: int
    """Lines above the first row of data."""
    columns: list[str]
    """An empty name marks a column to leave out."""


def respelled(header: Iterable[str], known: Iterable[str]) -> list[str]:
    """The header, with the config's spelling for names that differ from it only in letter case."""
    names, known = [name.strip() for name in header], list(known)
    spelling = {name.casefold(): name for name in reversed(known) if name not in names}
    return [name if name in known else spelling.get(name.casefold(), name) for name in names]


def find_layout(lines: Sequence[str], file: File, options: ReadOptions, known: Collection[str]) -> Layout:
    """`lines` are the start of the file, and `known` the names that a header may hold."""
    if not lines:
        raise file.error("it is empty")
    separators = [options.separator] if options.separator else _SEPARATORS
    tables = {separator: [_cells(line, separator) for line in lines] for separator in separators}
    if options.columns:
        return _named_by_option(tables, file, respelled(options.columns, known))
    folded = {name.casefold() for name in known}
    # A title may mention a field too. Spaces separate columns only if nothing else does.
    ranked = [
        ((separator != " " and len(row) > 1, matches, -number, len(row)), separator, number)
        for separator, rows in tables.items()
        for number, row in enumerate(rows)
        if (matches := len(folded & {cell.casefold() for cell in row})) and (separator != " " or _even(rows, number))
    ]
    if not ranked:
        raise file.error(_no_header(tables, options))
    _, separator, number = max(ranked, key=lambda candidate: candidate[0])
    header = respelled(tables[separator][number], known)
    if len(header) == 1 and not options.separator:
        separator = "," if _has_row_names(lines[number + 1 :], ",", header) else "\t"
    if _has_row_names(lines[number + 1 :], separator, header):
        header.insert(0, "")
    return Layout(separator, number + 1, header)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []


def _even(rows: Sequence[list[str]], header: int) -> bool:
    return all(len(row) - len(rows[header]) in (0, 1) for row in rows[header:] if row)


def _has_row_names(lines: Sequence[str], separator: str, header: list[str]) -> bool:
    """R starts each row with a quoted name, or a count, for which the header has no cell."""
    lines = [line for line in lines if line.strip()]
    rows = [_cells(line, separator) for line in lines]
    last_named = max(index for index, name in enumerate(header) if name)
    longer = [row for row in rows if len(row) == len(header) + 1 and row[last_named + 1]]
    if 2 * len(longer) <= len(rows):
        return False
    counted = [row[0] for row in longer] == [str(number + 1) for number in range(len(longer))]
    return counted or 2 * sum(line.startswith('"') for line in lines) > len(lines)


def _named_by_option(tables: dict[str, list[list[str]]], file: File, columns: list[str]) -> Layout:
    def fits(row: list[str]) -> bool:
        return len(row) >= len(columns) and not any(row[len(columns) :])

    for separator, rows in tables.items():
        rows_with_cells = [row for row in rows if any(row)]
        if 2 * sum(map(fits, rows_with_cells)) >= len(rows_with_cells):
            # The names replace any header, which shows by having no cell that starts with a digit.
            numeric = (n for n, row in enumerate(rows) if fits(row) and any(c.lstrip("-+.")[:1].isdigit() for c in row))
            named = (n + 1 for n, row in enumerate(rows) if respelled(row, columns) == columns)
            return Layout(separator, next(named, None) or next(numeric, 0), columns)
    raise file.error(f"--columns gives {len(columns)} names, but a row is {_likeliest_row(tables)}; name every column")


def _likeliest_row(tables: dict[str, list[list[str]]]) -> list[str]:
    first_rows = [max(rows[:20], key=len) for separator, rows in tables.items() if separator != " " or len(tables) == 1]
    return [cell[:40] for cell in max(first_rows, key=len)[:20]]


def _no_header(tables: dict[str, list[list[str]]], options: ReadOptions) -> str:
    row = _likeliest_row(tables)
    sought = (
        "a column of times, which --time-column can give" if options.every_column else "a field that the config reads"
    )
    return (
        f"no row names {sought}; the table starts {row}. "
        "If it has no header, name its columns in order, as in --columns time,power"
    )
