"""One table, saved in each of the ways that editors and spreadsheets save it."""

import csv
import io

import openpyxl


def text(rows, delimiter=",", newline="\n", **dialect):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator=newline, **dialect).writerows(rows)
    return file.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append([int(c) if str(c).isdigit() else c or None for c in row])
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def _with_header(rows, change):
    return text([list(map(change, rows[0])), *rows[1:]])


def _between_rows(rows, filler):
    return filler + "".join(text([row]) + filler for row in rows)


TITLE = [["算子测试用例, 2026"], []]

WAYS = {
    "utf-8": text,
    "bom": lambda rows: text(rows).encode("utf-8-sig"),
    "gbk": lambda rows: text(rows, newline="\r\n").encode("gbk"),
    "utf-16": lambda rows: text(rows, "\t", "\r\n").encode("utf-16"),
    "utf-16-be": lambda rows: f"\ufeff{text(rows)}".encode("utf-16-be"),
    "pipes": lambda rows: "\n".join(map("|".join, rows)),
    "quoted pipes": lambda rows: text(rows, "|"),
    "semicolons": lambda rows: f"sep=;\n{text(rows, ';')}",
    "tabs": lambda rows: text(rows, "\t"),
    "cr": lambda rows: text(rows, newline="\r"),
    "all quoted": lambda rows: text(rows, quoting=csv.QUOTE_ALL),
    "title": lambda rows: text(TITLE + rows),
    "comments": lambda rows: _between_rows(rows, f'# "a, {rows[0][0]}\n####\n'),
    "empty rows": lambda rows: _between_rows(rows, "\n,,,\n  \n"),
    "empty columns": lambda rows: text([["", *row, "", ""] for row in rows]),
    "padded": lambda rows: "\n".join(" | ".join(f"{c:30}" for c in row) for row in rows),
    "upper case": lambda rows: _with_header(rows, str.upper),
    "lower case": lambda rows: _with_header(rows, str.lower),
    "reversed": lambda rows: text([row[::-1] for row in rows]),
    "header repeated": lambda rows: text([*rows[:2], rows[0], *rows[2:]]),
    "xlsx": workbook,
    "xlsx with a cover": lambda rows: workbook(TITLE, TITLE + rows),
}


def save(rows, way, folder):
    """`rows` start with the header."""
    data = WAYS[way](rows)
    path = folder / ("table.xlsx" if "xlsx" in way else "table.csv")
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path
