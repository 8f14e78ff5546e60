"""Writes the files in this folder with NumPy and PyArrow, which share no code with the readers under test."""

import datetime
import os
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

os.chdir(os.path.dirname(os.path.abspath(__file__)))

values = np.arange(24).reshape(2, 3, 2, 2)
for name, dtype in {
    "u1": "u1",
    "i8": "<i8",
    "u2_big": ">u2",
    "f2": "<f2",
    "f4_big": ">f4",
}.items():
    np.save(f"{name}.npy", values.astype(dtype))
np.save("f8_fortran.npy", np.asfortranarray(values.astype("f8")))
np.save("bool.npy", values % 2 == 1)
np.save("half_edges.npy", np.array([[-1.5, 65504], [2.0**-24, 0]], "f2"))
with open("version2.npy", "wb") as file:
    np.lib.format.write_array(file, values.astype("i1"), version=(2, 0))
np.save("labels.npy", np.array([1, 0]))
np.save("strings.npy", np.array(["cat", "dog"]))
np.save("records.npy", np.zeros(2, [("shape", "f4"), ("b", "i4")]))


def column(value, kind, missing=7):
    return pa.array([None if i % missing == 3 else value(i) for i in range(150)], kind)


start = datetime.datetime(1969, 12, 1, 8, 30, tzinfo=datetime.UTC)
table = pa.table(
    {
        "count": pa.array([i * i - 900 for i in range(150)], pa.int32()),
        "large": column(lambda i: 2**32 - 1 - i * 10**7, pa.uint32()),
        "single": column(lambda i: i / 7, pa.float32()),
        "double": column(lambda i: 1.234 * 3.0 ** (i % 50 - 20), pa.float64(), 5),
        "price": column(lambda i: Decimal(i * 37 - 2000) / 100, pa.decimal128(9, 2)),
        "wide": column(lambda i: Decimal(i - 70) * 10**18 / 1000, pa.decimal128(30, 3)),
        "day": column(lambda i: start.date() + datetime.timedelta(i), pa.date32()),
        "at": column(
            lambda i: start + datetime.timedelta(i, i, 1000 * i), pa.timestamp("ms")
        ),
        "zoned": column(
            lambda i: start + datetime.timedelta(i, i, i), pa.timestamp("us", "UTC")
        ),
        "town": column(
            lambda i: ["Oslo", "São Paulo", "a, b"][i % 3], pa.string()
        ).dictionary_encode(),
        "ok": column(lambda i: i % 4 == 0, pa.bool_()),
        "nothing": pa.nulls(150),
        "y": column(lambda i: "ab"[i % 2], pa.string(), 50),
    }
)
pa.csv.write_csv(table, "table.csv")
pq.write_table(table, "table.parquet", store_schema=False, write_statistics=False)
pq.write_table(
    table.append_column("__index_level_0__", pa.array(range(150))),
    "table_as_spark.parquet",
    store_schema=False,
    write_statistics=False,
    row_group_size=140,
    data_page_size=256,
    write_batch_size=50,
    data_page_version="2.0",
    compression="zstd",
    use_dictionary=False,
    use_deprecated_int96_timestamps=True,
    store_decimal_as_integer=True,
)
nested = {
    "point": [{"a": 1, "b": 2}] * 2,
    "tags": [[1], []],
    "x": [1.5, 2.5],
    "y": ["a", "b"],
}
pq.write_table(pa.table(nested), "nested.parquet", store_schema=False)
