"""Files for the tests of reading."""

import io

import numpy as np
import xlsxwriter


def workbook(*sheets, hidden=()):
    """Each sheet is (name, rows). A cell may be (value, format), or an error such as #REF!."""
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as book:
        for name, rows in sheets:
            sheet = book.add_worksheet(name)
            sheet.hide() if name in hidden else sheet.activate()
            for k, row in enumerate(rows):
                for j, cell in enumerate(row):
                    if isinstance(cell, tuple):
                        sheet.write(k, j, cell[0], book.add_format({"num_format": cell[1]}))
                    elif isinstance(cell, str) and cell.startswith("#"):
                        sheet.write_formula(k, j, "=1/0", None, cell)
                    elif cell is not None:
                        sheet.write(k, j, cell)
    return stream.getvalue()


def csv(*rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def signal(rows=80):
    """A column around 20 that decides the label, and a column of noise."""
    random = np.random.default_rng(0)
    a, x = random.normal(20, 4, rows).round(1), random.normal(size=rows).round(2)
    return a.tolist(), x.tolist(), (a + random.normal(size=rows) > 20).astype(int).tolist()
