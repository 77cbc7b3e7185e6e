"""Data files as each kind of workload reads them, with its keys as arguments."""

from pathlib import Path

import numpy as np

from simmodel.data.reading import DataFile, Purpose, read_data
from simmodel.data.sparse import Entries
from simmodel.spec.data import DataKeys

CASES = Path(__file__).with_name("cases") / "data"


def read(path, kind="nmf", label=None, label_column=None, **keys):
    file = DataFile(path, DataKeys(data=str(path), **keys), label, label_column)
    return read_data(file, Purpose(kind))


def read_matrix(path, **keys):
    return read(path, "nmf", **keys).array


def read_signed(path, **keys):
    return read(path, "kmeans", **keys).array


def read_ratings(path, **keys):
    return read(path, "mf", **keys).entries


def read_tensor(path, **keys):
    return read(path, "ntf", **keys).entries


def dense(found):
    if not isinstance(found, Entries):
        return found
    array = np.zeros(found.dimensions)
    array[tuple(found.indices)] = found.values
    return array
