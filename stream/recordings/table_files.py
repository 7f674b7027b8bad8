"""Loads the cells of a CSV or Parquet file into a `Sheet`."""

import csv
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from io import StringIO
from itertools import chain, compress, islice, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

from stream.recordings.layout import find_layout, respelled
from stream.recordings.options import ReadOptions
from stream.recordings.sheet import Sheet, shown
from stream.recordings.source import Content, File
from stream.recordings.spill import Spill

_HEAD_LINES = 200
_SPARE_COLUMNS = 24
_MOST_COLUMNS = 200
_LONGEST_LINE = 2 << 20
_BLOCK = 1 << 18
_PARQUET_CELLS = 1 << 15
_DUCKDB_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "memory_limit": "400MB",
    "threads": 2,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


@contextmanager
def open_sheet(content: Content, file: File, options: ReadOptions, known: Collection[str]) -> Iterator[Sheet]:
    with closing(Spill()) as spill:
        load = _load_parquet if content.head.startswith(b"PAR1") else _load_text
        yield load(content, file, spill, options, known)


def _kept(names: list[str], file: File, options: ReadOptions, known: Collection[str]) -> dict[str, int]:
    """By name, where the columns are. Of those that nothing reads, a few are kept, to suggest for a misspelt field."""
    if twice := [name for name in known if names.count(name) > 1]:
        raise file.error(f"two columns are called {twice[0]!r}; rename them with --columns")
    spare = _MOST_COLUMNS if options.every_column else _SPARE_COLUMNS
    return {name: index for index, name in enumerate(names) if name and (name in known or index < spare)}


def _load_parquet(content: Content, file: File, spill: Spill, options: ReadOptions, known: Collection[str]) -> Sheet:
    try:
        import duckdb
    except ImportError:
        raise file.error("Parquet needs an extra; in the project's folder, run: pip install '.[parquet]'") from None
    with TemporaryDirectory(prefix="beliefstream-") as folder, duckdb.connect(config=_DUCKDB_SETTINGS) as database:
        database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        # DuckDB reads a plain copy: it cannot seek in a pipe, and takes some characters in a name as a pattern.
        with (copy := Path(folder, "table")).open("wb") as plain:
            shutil.copyfileobj(content.stream, plain)
        try:
            table = database.read_parquet(str(copy))
            names = options.columns or table.columns
            if len(names) != len(table.columns):
                raise file.error(f"--columns gives {len(names)} names, but it has {table.columns}; name every column")
            kept = _kept(respelled(names, known), file, options, known)
            as_text = ["TRY(decode(#{}))" if kind == "BLOB" else "#{}::VARCHAR" for kind in table.types]
            cells = ", ".join(f"coalesce({as_text[index].format(index + 1)}, '')" for index in kept.values())
            result = database.execute(f"SELECT {cells or 'NULL'} FROM read_parquet(?)", [str(copy)])
            sheet = Sheet(file, spill, list(kept))
            while kept and (rows := result.fetchmany(_PARQUET_CELLS // max(len(kept), 4) + 1)):
                sheet.append(dict(zip(kept, zip(*rows, strict=True), strict=True)))
        except duckdb.Error as error:
            cause = " ".join(str(error).replace(str(copy), file.path.name).splitlines()[:3])
            raise file.error(f"it cannot be read as a table: {cause[:400]}") from None
    return sheet


def _load_text(content: Content, file: File, spill: Spill, options: ReadOptions, known: Collection[str]) -> Sheet:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
    with content.text() as text:
        head = list(islice(iter(lambda: text.readline(_LONGEST_LINE), ""), _HEAD_LINES))
        layout = find_layout(head, file, options, known)
        kept, width = _kept(layout.columns, file, options, known), len(layout.columns)
        sheet, start = Sheet(file, spill, list(kept), layout.separator), "".join(head[layout.skip :])
        skipped, first_skipped = 0, ""
        while block := start + text.read(_BLOCK):
            block, start = block + (rest := text.readline(_LONGEST_LINE)), ""
            if len(rest) == _LONGEST_LINE:
                raise file.error(f"it cannot be read as a table: a line is longer than {_LONGEST_LINE:,} characters")
            *in_file, extra = _plain_columns(block, sheet, width) or _columns(block, text, sheet, width)
            columns = [in_file[index] for index in kept.values()]
            if not block.isascii() or any(each in block for each in {" ", "\t", '"'} - {layout.separator}):
                columns = [list(map(str.strip, each)) for each in columns]
            if extra or not all(columns[0]):
                filled = list(map(any, zip_longest(*columns, extra)))
                columns, extra = [list(compress(each, filled)) for each in columns], list(compress(extra, filled))
            if beyond := [row for row, cell in enumerate(extra) if cell]:
                first_skipped = first_skipped or shown(extra[beyond[0]], sum(sheet.sizes) + beyond[0])
                if not options.skip_bad_lines:
                    advice = "quote a value that holds the separator, or pass over such rows with --skip-bad-lines"
                    raise file.error(f"{first_skipped} lies beyond the last of the {width} columns; {advice}")
                file.note("rows skipped for having too many cells", skipped := skipped + len(beyond), first_skipped)
                columns = [[cell for cell, more in zip(each, extra, strict=True) if not more] for each in columns]
            sheet.append(dict(zip(kept, columns, strict=True)))
    return sheet


def _plain_columns(block: str, sheet: Sheet, width: int) -> Sequence[Sequence[str]]:
    """What `_columns` gives, much sooner, if nothing is quoted and every row is of the full width. Else nothing."""
    if '"' in block or not block.endswith("\n"):
        return []
    separator, rows, step = sheet.separator, block.count("\n"), width + 1
    cells = block.replace("\n", f"{separator}\n{separator}").split(separator)  # The end of a line is a cell too.
    if len(cells) != rows * step + 1 or cells[width::step].count("\n") != rows:
        return []
    return [*(cells[index:-1:step] for index in range(width)), []]


def _columns(block: str, text: TextIO, sheet: Sheet, width: int) -> Sequence[Sequence[str]]:
    """The block's columns, and then each row's first cell beyond them. A quoted cell may go on into `text`."""
    lines, rows = StringIO(block).readlines(), list[list[str]]()
    more = iter(lambda: text.readline(_LONGEST_LINE), "")
    reader = csv.reader(chain(lines, more), delimiter=sheet.separator, skipinitialspace=sheet.separator != " ")
    try:
        for row in reader:
            if len(row) > width and sheet.separator == " " and len(row) - row.count("") == width:
                row[:] = filter(None, row)  # The columns are lined up with more spaces.
            if len(row) != width:
                beyond = next(filter(None, map(str.strip, row[width:])), None)
                row[width:] = [beyond] if beyond else [""] * (width - len(row))
            rows.append(row)
            if reader.line_num >= len(lines):
                break
    except csv.Error:
        cause = f"a cell is longer than {_LONGEST_LINE:,} characters, or its quote is not closed"
        raise sheet.file.error(cause, f"data row {sum(sheet.sizes) + len(rows) + 1}") from None
    if len(rows) < reader.line_num:
        _check_quotes(rows, sheet, width)
    columns = list(zip_longest(*rows, fillvalue=""))
    return columns if len(columns) > width else [*columns, []]


def _check_quotes(rows: list[list[str]], sheet: Sheet, width: int) -> None:
    """A quote that is never closed takes the rows below it into its cell."""
    separator = re.escape(sheet.separator)
    swallowed = re.compile(rf"\n([^\n{separator}]*{separator}){{{min(width, 20) - 1}}}")
    for number, row in enumerate(filter(any, rows), sum(sheet.sizes)):
        for cell in filter(swallowed.search, row):
            raise sheet.file.error(f"the quote before {shown(cell.strip(), number)} is not closed on its line")
