"""Which columns of a table hold numbers, and how they are written. The results are SQL over `Sheet`'s cells."""

from collections.abc import Collection, Mapping

from stream.recordings.sheet import Sheet

_NO_VALUE = "('NA', 'N/A', 'n/a', '#N/A', 'NULL', 'null', 'NaN', 'nan', 'None', 'unknown', 'unavailable')"
_GAP = "\\s\\p{Zs}’"  # noqa: RUF001 - the Swiss apostrophe
_LIKE_AN_ID = r"^0\d|^\d{16,}$"


def present(cell: str) -> str:
    """The cell, or NULL if it says that there is no value."""
    return f"CASE WHEN {cell} NOT IN {_NO_VALUE} THEN {cell} END"


def _written_with(decimal: str) -> str:
    group = "," if decimal == "." else "."
    whole = rf"[1-9]\d{{0,2}}([{group}{_GAP}]\d{{3}})+|\d*"
    return rf"[-+\x{{2212}}]?({whole})([{decimal}]\d+)?([eE][-+]?\d+)?"


def _is(cell: str, decimal: str) -> str:
    return f"regexp_full_match({cell}, '{_written_with(decimal)}')"


def _plain(cell: str, decimal: str) -> str:
    """The cell with a decimal point and no grouping, if it is a number."""
    group = "," if decimal == "." else "."
    digits = f"translate(regexp_replace({cell}, '[{group}{_GAP}]', '', 'g'), chr(8722) || ',', '-.')"
    return f"CASE WHEN {_is(cell, decimal)} THEN {digits} ELSE {cell} END"


def typed_cells(sheet: Sheet, names: Collection[str], read: Collection[str], decimal: str | None) -> dict[str, str]:
    """For each of these columns, its value: a number if the whole column is numbers, else text.

    Only a column that is `read` can stop the file by being ambiguous.
    """
    cells = {name: present(sheet.columns[name]) for name in names}
    if not cells:
        return {}
    # Most tables hold only plain numbers and words, and need no closer look.
    marked = ", ".join(
        f"bool_or(TRY_CAST({cell} AS DOUBLE) IS NULL AND regexp_matches({cell}, '^[-+\\x{{2212}}\\d,].*\\d$'))"
        for cell in map(sheet.columns.get, names)
    )
    if decimal == "," or sheet.separator == ";" or any(sheet.one(f"SELECT {marked} FROM cells")):
        marks = dict.fromkeys(cells, decimal) if decimal else _decimal_marks(sheet, cells, read)
        cells = {name: _plain(cell, marks[name]) for name, cell in cells.items()}
    return {name: _narrowest(sheet, cell) for name, cell in cells.items()}


def _decimal_marks(sheet: Sheet, cells: Mapping[str, str], read: Collection[str]) -> dict[str, str]:
    """A column shows its own mark by a number that can be read only one way. Failing that, the others show it."""
    shown: dict[str, set[str]] = {}
    for name, cell in cells.items():
        point, comma = _is(cell, "."), _is(cell, ",")
        proofs = sheet.one(f"SELECT bool_or({point} AND NOT {comma}), bool_or({comma} AND NOT {point}) FROM cells")
        shown[name] = {mark for mark, proof in zip(".,", proofs, strict=True) if proof}
    anywhere = set[str]().union(*shown.values())
    marks = {}
    for name, cell in cells.items():
        candidates = shown[name] or anywhere
        if len(candidates) != 1 and name in read:
            # Semicolons come from where a point may group thousands.
            suspects = ",." if sheet.separator == ";" and not candidates else ","
            doubtful = f"regexp_matches({cell}, '[{suspects}]') AND ({_is(cell, '.')} OR {_is(cell, ',')})"
            count, example = sheet.first(cell, doubtful)
            if count:
                cause = f"the mark in {example} may be for decimals or thousands; give --decimal , or --decimal ."
                raise sheet.file.error(cause, f"column {name!r}")
        marks[name] = "," if candidates == {","} else "."
    return marks


def _narrowest(sheet: Sheet, cell: str) -> str:
    numeric, whole = sheet.one(
        f"""
        SELECT bool_and(coalesce(isfinite(number), false) AND NOT regexp_matches(cell, '{_LIKE_AN_ID}')),
               bool_and(number = trunc(number) AND abs(number) < 1e15)
        FROM (SELECT {cell} AS cell, TRY_CAST(cell AS DOUBLE) AS number FROM cells) WHERE cell IS NOT NULL
        """
    )
    return f"({cell})::DOUBLE{'::BIGINT' if whole else ''}" if numeric else f"nfc_normalize({cell})"
