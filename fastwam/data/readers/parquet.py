"""From Parquet columns to arrays."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fastwam.data.readers.checks import checked_rows
from fastwam.errors import InputError


def is_numeric(kind: pa.DataType) -> bool:
    """Say whether a column holds numbers, bare or in lists of any depth."""
    if _is_list(kind):
        return is_numeric(kind.value_type)
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or kind == pa.bool_())


def first_value(file: pq.ParquetFile, name: str) -> np.ndarray:
    """Return a column's first cell: an array of numbers, or of one object."""
    cells = next(file.iter_batches(1, columns=[name]), None)
    cell = cells[0][0].as_py() if cells else None
    if not is_numeric(file.schema_arrow.field(name).type):
        return np.array(cell, object)
    sizes: list[int] = []
    leaf = cell
    while isinstance(leaf, list) and leaf:  # rows may be ragged, which is reported later
        sizes, leaf = [*sizes, len(leaf)], leaf[0]
    return np.array(cell) if len(sizes) == 1 else np.empty(sizes)


def column_rows(where: str, table: pa.Table, name: str) -> np.ndarray:
    """Return a numeric column as finite (T, D) float32."""
    return checked_rows(where, name, column_values(where, table, name), len(table))


def column_values(where: str, table: pa.Table, name: str) -> np.ndarray:
    """Return a numeric column as (T, D), in its own type. Nulls become NaN."""
    values = table[name].combine_chunks()
    while _is_list(values.type):
        sizes = pc.list_value_length(values).fill_null(0).to_numpy()
        if (sizes != sizes[:1]).any():
            raise InputError(f"{where}: {name} has rows of {sizes.min()} to {sizes.max()} values.")
        values = values.flatten()
    if len(values) == 0:
        raise InputError(f"{where}: {name} is empty.")
    return np.asarray(values.to_numpy(zero_copy_only=False)).reshape(len(table), -1)


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
