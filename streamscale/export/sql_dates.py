"""Dates in SQL. They are read from their text, since each engine's own reading has its leniencies.

So 30 February is an error everywhere, and an offset never moves the clock.
"""

import calendar
import re

from streamscale.errors import DataError
from streamscale.export import formulas
from streamscale.export.formulas import Term, where
from streamscale.export.parts import Dated
from streamscale.export.sql_categories import label_in
from streamscale.export.sql_engines import Node, case, sql
from streamscale.export.sql_query import Query
from streamscale.table.categories import MISSING_WORDS
from streamscale.table.dates import EPOCH_UNITS

_DIGITS = "0123456789"
_BLANK = "0000-00-00 00:00:00.000000000"
_SHAPES = [_BLANK[:length] for length in (10, 13, 16, 19, *range(21, 30))]
_ZONES = ["", "Z", *(sign + form for sign in "+-" for form in ("00", "0000", "00:00"))]
# The fewest and the most digits that `strptime` takes for each code.
_WIDTHS = {"Y": (4, 4), "y": (2, 2), "f": (1, 6)} | dict.fromkeys("mdHIMS", (1, 2))
_WORDS = {"b": calendar.month_abbr[1:], "B": calendar.month_name[1:], "p": ["AM", "PM"]}


def date_parts(query: Query, part: Dated, cell: Node, name: str) -> list[Term]:
    engine, form = query.engine, part.date_format
    label = label_in(query, part.column, cell, name)
    is_word = sql("LOWER(:x)", x=label).isin("", *map(engine.text, sorted(MISSING_WORDS)))
    text = sql("CASE WHEN NOT (:is_word OR :x = 'NaT') THEN :x END", x=label, is_word=is_word)
    text, kind = query.kept(text), engine.type_of(cell)
    if part.parts != ("seconds",):
        problem = f"column {name} has lost the zone of its clock; convert it with AT TIME ZONE"
        has_zone = sql("LOWER(:kind) = 'timestamp with time zone'", kind=kind)
        text = query.checked(text, has_zone, problem)
    is_typed = sql("LOWER(:kind) = 'date' OR LOWER(:kind) LIKE 'timestamp%'", kind=kind)
    problem = f"column {name} has no date of the form {form or '2031-03-09T17:30:00+09:00'}"
    if form not in EPOCH_UNITS:
        iso = text if form is None else _as_iso(query, text, is_typed, form, name, problem)
        return formulas.date_parts(part, *_of_iso(query, iso, problem))
    # A column of a date type needs no format.
    typed = _of_iso(query, query.kept(case((is_typed, text))), problem)
    is_count = sql("NOT (:typed) AND :text IS NOT NULL", typed=is_typed, text=text)
    count = Term(query, case((is_count, engine.number_in(cell, text, name))))
    counted = formulas.of_epoch(query.shared(count), part)
    return formulas.date_parts(part, *map(query.filled, counted, typed))


def _of_iso(query: Query, text: Node, problem: str) -> tuple[Term, Term]:
    """Return the clock's whole seconds since 1970, and the microseconds since then in UTC."""
    plain = query.kept(sql("REPLACE(REPLACE(:x, ' UTC', 'Z'), 'T', ' ')", x=text))
    zone = query.kept(sql(f"LTRIM(SUBSTR(:x, 17), '{_DIGITS}:.')", x=plain))
    clock = query.kept(sql("SUBSTR(:x, 1, LENGTH(:x) - LENGTH(:zone))", x=plain, zone=zone))
    is_odd = ~(_shape(clock).isin(*_SHAPES) & _shape(zone).isin(*_ZONES))
    # This has a place for each field, and then the offset's hours and minutes.
    template = f"SUBSTR(:x || SUBSTR('{_BLANK}', LENGTH(:x) + 1), 1, 26) || :offset || '0000'"
    full = sql(template, x=clock, offset=sql("REPLACE(SUBSTR(:zone, 2), ':', '')", zone=zone))
    full = query.checked(full, is_odd, problem, text)
    year, month, day, hour, minute, second, micro, hours, minutes = (
        query.shared(Term(query, sql(f"CAST(SUBSTR(:x, {start}, {width}) AS DOUBLE)", x=full)))
        for start, width in zip((1, 6, 9, 12, 15, 18, 21, 27, 29), "422222622", strict=True)
    )
    first = query.shared(formulas.first_day(year, month))
    length = formulas.first_day(year, month + 1.0) - first
    wrong = [year < 1, month < 1, month > 12, day < 1, day > length, hour > 23, minute > 59]
    wrong += [second > 59, hours > 23, minutes > 59]
    error = Term(query, query.engine.error(problem, text))
    seconds = (((first + day - 1.0) * 24.0 + hour) * 60.0 + minute) * 60.0 + second
    for is_wrong in wrong:
        seconds = where(is_wrong, error, seconds)
    seconds, offset = query.shared(seconds), (hours * 60.0 + minutes) * 60.0
    is_west = Term(query, sql(":zone LIKE '-%'", zone=zone))
    return seconds, where(is_west, seconds + offset, seconds - offset) * 1e6 + micro


def _shape(text: Node) -> Node:
    for digit in _DIGITS[1:]:
        text = sql(f"REPLACE(:x, '{digit}', '0')", x=text)
    return text


def _as_iso(query: Query, text: Node, is_typed: Node, form: str, name: str, problem: str) -> Node:
    """Take one field after another from the start of a text. What does not fit becomes NULL."""
    engine, rest, fields = query.engine, text, dict[str, Node]()
    for code, literal in re.findall("(?s)%(.?)|([^%]+)", form.removesuffix("%z")):
        if code in _WIDTHS:
            fewest, most = _WIDTHS[code]
            start = f"SUBSTR(:x, 1, {most})"
            size = f"LENGTH({start}) - LENGTH(LTRIM({start}, '{_DIGITS}'))"
            field = sql(f"CASE WHEN {size} >= {fewest} THEN SUBSTR(:x, 1, {size}) END", x=rest)
        elif literal or code in _WORDS:
            words = [engine.text(word) for word in _WORDS.get(code, [literal])]
            start = "SUBSTR(:x, 1, LENGTH(:word))"
            test = f"{start} = :word" if literal else f"LOWER({start}) = LOWER(:word)"
            field = case(*((sql(test, x=rest, word=word), word) for word in words))
        else:
            raise DataError(
                f"SQL cannot read the code %{code} in the date_format {form!r} of column {name!r}. "
                "Export to Python, or fit without date_format on dates such as 2031-03-09"
            )
        fields[code] = field if literal else query.kept(field)
        rest = query.kept(sql("SUBSTR(:x, LENGTH(:field) + 1)", x=rest, field=fields[code]))
    for code in filter(fields.__contains__, "bB"):
        months = [(engine.text(x), engine.text(str(at))) for at, x in enumerate(_WORDS[code], 1)]
        fields["m"] = case(*months, of=fields[code])
    if "y" in fields:
        fields["Y"] = sql("CASE WHEN :y < '69' THEN '20' ELSE '19' END || :y", y=fields["y"])
    if "I" in fields:
        hour = "CAST(:i AS INT) % 12 + CASE WHEN :p = 'PM' THEN 12 ELSE 0 END"
        hour = f"CASE WHEN CAST(:i AS INT) BETWEEN 1 AND 12 THEN CAST({hour} AS TEXT) END"
        fields["H"] = sql(hour, i=fields["I"], p=fields.get("p", "AM"))
    usual = dict(zip("YmdHMSf", ["1900", "1", "1", "0", "0", "0", "0"], strict=True))
    marks = zip("-- ::", "mdHMS", strict=True)
    padded = " || ".join(f"'{mark}' || SUBSTR('0' || :{x}, LENGTH(:{x}))" for mark, x in marks)
    zone = "SUBSTR(:rest, 1, 1) IN ('+', '-', 'Z') AND LENGTH(:rest) <> 3"
    is_over = zone if form.endswith("%z") else ":rest = ''"
    written = f":Y || {padded} || '.' || :f || :rest"
    iso = f"CASE WHEN :typed THEN :text WHEN {is_over} THEN {written} END"
    iso = query.kept(sql(iso, typed=is_typed, text=text, rest=rest, **(usual | fields)))
    is_odd = sql(":iso IS NULL AND :text IS NOT NULL", iso=iso, text=text)
    return query.checked(iso, is_odd, problem, text)
