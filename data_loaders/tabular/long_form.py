"""Tables with one value a row, and a column that says what it is a value of."""

import numpy as np

from wattline.data_loaders.arrays import rows_by_code
from wattline.data_loaders.limits import Limits
from wattline.data_loaders.tabular.cells import Cells, labels
from wattline.data_loaders.tabular.columns import LONGEST_NAME, check_width
from wattline.data_loaders.tabular.head import TableHead

LongForm = tuple[str, str]  # the field column and the value column


def find_long_form(head: TableHead) -> LongForm | None:
    fields = [name for name in head.labelled("field") if not head.is_numeric(name)]
    values = head.labelled("value")
    chosen = head.choices.power, head.choices.memory, *(head.choices.metrics or ())
    return (fields[0], values[0]) if fields and values and values[0] not in chosen else None


def pivot(cells: Cells, long_form: LongForm | None, limits: Limits) -> Cells:
    """Give each field a column of its own, with cells in its own rows."""
    if long_form is None:
        return cells
    columns = {name: array for name, array in cells.columns.items() if name not in long_form}
    rows = {name: at for name, at in cells.rows.items() if name not in long_form}
    codes, texts = labels(cells.dense(long_form[0]))
    check_width(len(texts), limits)
    texts = [text[:LONGEST_NAME] for text in texts]
    fields, codes_of_texts = np.unique(np.array(texts, object), return_inverse=True)
    of_row, values = codes_of_texts[codes], cells.dense(long_form[1])
    for at in rows_by_code(of_row):
        if (field := fields[of_row[at[0]]]) and field not in columns:
            columns[field], rows[field] = values.take(at), at
    return Cells(cells.lines, columns, rows)
