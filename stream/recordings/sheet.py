"""A table's cells as text in a temporary DuckDB database, which spills to disk what does not fit in memory."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb

from stream.recordings.layout import find_layout, respelled
from stream.recordings.options import ReadOptions
from stream.recordings.source import Content, File

_HEAD_LINES = 200
_SPARE_COLUMNS = 24
_MOST_COLUMNS = 200
_LONGEST_LINE = 2 << 20
_SETTINGS: dict[str, Any] = {
    "memory_limit": "400MB",
    "threads": 2,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


@dataclass(frozen=True, slots=True)
class Sheet:
    """The table `cells`, in the file's order: trimmed, with NULL for a blank."""

    database: duckdb.DuckDBPyConnection
    file: File
    columns: dict[str, str]
    """From a column's name to its name in SQL. Nothing from a file is ever part of a query's text."""
    separator: str = ""

    def one(self, query: str, *parameters: Any) -> tuple[Any, ...]:
        return self.database.execute(query, parameters).fetchone() or ()

    def first(self, value: str, condition: str, rows: str = "cells") -> tuple[int, str]:
        """How many rows meet a condition, and `value` in the first of them, for a message."""
        query = f"SELECT count(*), min(cells.rowid), arg_min({value}, cells.rowid) FROM {rows} WHERE {condition}"
        count, row, example = self.one(query)
        return count, f"{str(example)[:60]!r} in data row {row + 1}" if count else ""

    def drop(self, condition: str, value: str, subject: str, rows: str = "cells") -> None:
        """Removes the rows that meet a condition, with a note."""
        count, example = self.first(value, condition, rows)
        if count:
            self.file.note(subject, count, example)
            kept = f"SELECT cells.* FROM {rows} WHERE ({condition}) IS NOT TRUE ORDER BY cells.rowid"
            self.database.execute(f"CREATE OR REPLACE TABLE cells AS {kept}")


@contextmanager
def open_sheet(content: Content, file: File, options: ReadOptions, known: Collection[str]) -> Iterator[Sheet]:
    with (
        TemporaryDirectory(prefix="beliefstream-") as folder,
        duckdb.connect(config=_SETTINGS | {"temp_directory": folder}) as database,
    ):
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        # DuckDB reads a plain copy: it cannot follow a pipe twice, and takes some characters in a name as a pattern.
        copy = Path(folder, "table")
        try:
            load = _load_parquet if content.head.startswith(b"PAR1") else _load_text
            names, separator = load(database, content, copy, file, options, known)
            copy.unlink()
            if twice := [name for name in known if names.count(name) > 1]:
                raise file.error(f"two columns are called {twice[0]!r}; rename them with --columns")
            yield Sheet(database, file, {name: f"c{index}" for index, name in enumerate(names) if name}, separator)
        except (duckdb.InvalidInputException, duckdb.IOException, duckdb.OutOfMemoryException) as error:
            cause = " ".join(str(error).replace(str(copy), file.path.name).splitlines()[:3])
            raise file.error(f"it cannot be read as a table: {cause[:400]}") from None


def _kept(names: list[str], known: Collection[str], options: ReadOptions) -> list[str]:
    """Blanks the names that nothing reads, if there are many. A few are kept, to suggest when a field is misspelt."""
    spare = _MOST_COLUMNS if options.every_column else _SPARE_COLUMNS
    return [name if name in known or index < spare else "" for index, name in enumerate(names)]


def _trimmed(cell: str) -> str:
    """`trim` looks up every character in Unicode's tables, so it is spared a cell of ASCII that needs none."""
    tidy = f"strlen({cell}) = length({cell}) AND NOT prefix({cell}, ' ') AND NOT suffix({cell}, ' ')"
    return f"CASE WHEN {tidy} AND {cell} <> '' THEN {cell} ELSE nullif(trim({cell}), '') END"


def _load_parquet(
    database: duckdb.DuckDBPyConnection,
    content: Content,
    copy: Path,
    file: File,
    options: ReadOptions,
    known: Collection[str],
) -> tuple[list[str], str]:
    with copy.open("wb") as plain:
        shutil.copyfileobj(content.stream, plain)
    table = database.read_parquet(str(copy))
    names = _kept(respelled(table.columns, known), known, options)
    cells = [f"TRY(decode(#{n}))" if kind == "BLOB" else f"#{n}::VARCHAR" for n, kind in enumerate(table.types, 1)]
    table.project(", ".join(f"{cells[index]} AS c{index}" for index, name in enumerate(names) if name)).create("cells")
    return names, ""


def _load_text(
    database: duckdb.DuckDBPyConnection,
    content: Content,
    copy: Path,
    file: File,
    options: ReadOptions,
    known: Collection[str],
) -> tuple[list[str], str]:
    with content.text() as text, copy.open("w", encoding="utf-8", newline="") as plain:
        head = list(islice(iter(lambda: text.readline(_LONGEST_LINE), ""), _HEAD_LINES))
        layout = find_layout(head, file, options, known)
        plain.writelines(head[layout.skip :])
        shutil.copyfileobj(text, plain)
    names = _kept(layout.columns, known, options)
    in_file = [f"c{index}" for index in range(len(names))]
    cells = [cell for cell, name in zip(in_file, names, strict=True) if name]
    trimmed = ", ".join(f"{_trimmed(cell)} AS {cell}" for cell in [*cells, "extra"])
    database.execute(
        f"""
        CREATE TABLE cells AS
        SELECT * FROM (
            SELECT {trimmed} FROM read_csv(
                $path, columns = $columns, delim = $separator, quote = '"', escape = '"', header = false,
                auto_detect = false, null_padding = true, strict_mode = false, parallel = false, buffer_size = 8000000
            )
        )
        WHERE coalesce({", ".join(cells)}, extra) IS NOT NULL
        """,
        {"path": str(copy), "columns": dict.fromkeys([*in_file, "extra"], "VARCHAR"), "separator": layout.separator},
    )
    sheet = Sheet(database, file, {})
    # A quote that is never closed takes the rows below it into its cell.
    swallowed = rf"'\n([^\n]*\x{{{ord(layout.separator):x}}}){{{min(len(names), 20) - 1}}}'"
    cases = [f"WHEN contains({cell}, chr(10)) AND regexp_matches({cell}, {swallowed}) THEN {cell}" for cell in cells]
    cell = f"CASE {' '.join(cases)} END"
    count, example = sheet.first(cell, f"{cell} IS NOT NULL")
    if count:
        raise file.error(f"the quote before {example} is not closed on its line")
    count, example = sheet.first("extra", "extra IS NOT NULL")
    if count and not options.skip_bad_lines:
        advice = "quote a value that holds the separator, or pass over such rows with --skip-bad-lines"
        raise file.error(f"{example} lies beyond the last of the {len(names)} columns; {advice}")
    sheet.drop("extra IS NOT NULL", "extra", "rows skipped for having too many cells")
    return names, layout.separator
