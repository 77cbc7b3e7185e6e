"""Each reader of data files against its library called directly, and a corpus's memory.

A reader and its peer alternate, and the least processor time of each counts. The peer ends with
what a job needs too: a sorted sparse matrix, an array of points, or a list of tokens.
Arguments choose the cases whose names hold them.
"""

import gc
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from threadpoolctl import threadpool_limits

from simmodel.data.corpus import read_corpus
from simmodel.data.reading import Purpose, read_data

ENTRIES, SIDE, REPEATS = 2_000_000, 40_000, 5
MOST_RATIO, MOST_BYTES_A_TOKEN = 1.5, 12


def ratings():
    draws = np.random.default_rng(0)
    row, column = np.divmod(draws.choice(SIDE**2, ENTRIES, replace=False), SIDE)
    value = draws.integers(1, 11, ENTRIES) / 2
    return pd.DataFrame({"user": row + 1, "item": column + 1, "rating": value})


def named():
    frame = ratings()
    return frame.assign(user="u" + frame.user.astype(str), item="i" + frame.item.astype(str))


def points():
    return pd.DataFrame(np.random.default_rng(0).standard_normal((ENTRIES // 10, 10))).add_prefix(
        "x"
    )


def matrix():
    return as_matrix(ratings())


def as_matrix(frame):
    *ids, values = (frame[name] for name in frame)
    ids = [each - 1 if each.dtype.kind == "i" else each.factorize(sort=True)[0] for each in ids]
    found = sparse.coo_array((values, np.array(ids, np.int32)))
    found = found.tocsr() if len(ids) == 2 else found
    found.sum_duplicates()
    return found


def write_uci(path, entries=ENTRIES):
    with path.open("w") as stream:
        stream.write(f"{entries // 50}\n500\n{entries}\n")
        for document in range(1, entries // 50 + 1):
            stream.write("".join(f"{document} {w} {1 + w % 3}\n" for w in range(1, 500, 10)))


def write_lda_c(path, entries=ENTRIES):
    row = " ".join(f"{word}:{1 + word % 3}" for word in range(1, 500, 10))
    with path.open("w") as stream:
        stream.writelines(f"50 {row}\n" for _ in range(entries // 50))


def write_tensor(path):
    frame = ratings()
    frame.insert(2, "day", frame.item % 97 + 1)
    frame.to_csv(path, sep=" ", header=False, index=False)


def spaced(path, above=0):
    return pd.read_csv(path, sep=r"\s+", header=None, skiprows=above)


def tokens(frame):
    return np.bincount(frame[0], frame[2]), np.repeat(frame[1].to_numpy(np.int32) - 1, frame[2])


def lda_c_tokens(path):
    counts = load_svmlight_file(path, zero_based=True)[0]
    return np.repeat(counts.indices, counts.data.astype(int))


def as_(purpose):
    return lambda path: read_data(path, Purpose[purpose])


def csv(table, **options):
    return lambda path: table().to_csv(path, index=False, **options)


GERMAN = {"sep": ";", "decimal": ","}
CASES = {
    "ratings.csv": (csv(ratings), as_("RATINGS"), "pandas", lambda p: as_matrix(pd.read_csv(p))),
    "ratings.csv.gz": (csv(ratings), as_("RATINGS"), "pandas", lambda p: as_matrix(pd.read_csv(p))),
    "text-ids.csv": (csv(named), as_("RATINGS"), "pandas", lambda p: as_matrix(pd.read_csv(p))),
    "ratings.parquet": (
        lambda path: ratings().to_parquet(path),
        as_("RATINGS"),
        "pandas",
        lambda path: as_matrix(pd.read_parquet(path)),
    ),
    "points.csv": (csv(points), as_("POINTS"), "pandas", lambda p: pd.read_csv(p).to_numpy()),
    "decimal-commas.csv": (
        csv(points, **GERMAN),
        as_("POINTS"),
        "pandas",
        lambda path: pd.read_csv(path, **GERMAN).to_numpy(),
    ),
    "tensor.tns": (write_tensor, as_("TENSOR"), "pandas", lambda p: as_matrix(spaced(p))),
    "matrix.mtx": (
        lambda path: scipy.io.mmwrite(path, sparse.coo_array(matrix())),
        as_("MATRIX"),
        "pandas",
        lambda path: as_matrix(spaced(path, 3)),
    ),
    "scipy.mtx": (
        lambda path: scipy.io.mmwrite(path, sparse.coo_array(matrix())),
        as_("MATRIX"),
        "SciPy, which is not used",
        lambda path: scipy.io.mmread(path).tocsr(),
    ),
    "matrix.npz": (
        lambda path: sparse.save_npz(path, matrix()),
        as_("MATRIX"),
        "SciPy",
        lambda path: sparse.load_npz(path).tocoo(),
    ),
    "points.npy": (
        lambda path: np.save(path, np.tile(points(), (10, 1))),
        as_("POINTS"),
        "NumPy",
        lambda path: (found := np.load(path)).min() < found.max(),
    ),
    "rows.svmlight": (
        lambda path: dump_svmlight_file(matrix(), -np.ones(SIDE), str(path), zero_based=False),
        as_("LABELLED"),
        "scikit-learn",
        load_svmlight_file,
    ),
    "corpus.uci": (write_uci, read_corpus, "pandas", lambda path: tokens(spaced(path, 3))),
    "corpus.ldac": (write_lda_c, read_corpus, "scikit-learn", lda_c_tokens),
}


def chosen(cases):
    return [case for case in cases.items() if any(word in case[0] for word in sys.argv[1:] or [""])]


def seconds(read, path):
    began = time.process_time()
    read(path)
    return time.process_time() - began


def speeds(folder):
    print("| file | size | read in | peer | its time | ratio |\n|---|--:|--:|---|--:|--:|")
    for name, (write, ours, library, peer) in chosen(CASES):
        write(path := folder / name)
        times = [(seconds(ours, path), seconds(peer, path)) for _ in range(REPEATS)]
        own, theirs = np.min(times, axis=0)
        size = f"{path.stat().st_size / 1e6:.0f} MB"
        print(
            f"| {name} | {size} | {own:.2f} s | {library} | {theirs:.2f} s | {own / theirs:.2f} |"
        )
        if own > MOST_RATIO * theirs and "not used" not in library:
            yield f"{name}: more than {MOST_RATIO} times as slow"
        path.unlink()


def kilobytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field))


def bytes_a_token(small, large):
    """The peak beyond what the process held after it had read a small file."""
    read_corpus(small)
    before, count = kilobytes("VmRSS"), read_corpus(large).tokens
    return count, 1024 * (kilobytes("VmHWM") - before) / count


def memory(folder):
    print("\n| corpus | text | tokens | bytes a token |\n|---|--:|--:|--:|")
    for name, write in chosen({"memory.uci": write_uci, "memory.ldac": write_lda_c}):
        write(small := folder / f"small-{name}", 100)
        write(large := folder / name, 10 * ENTRIES)
        with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
            count, each = process.submit(bytes_a_token, small, large).result()
        print(f"| {name} | {large.stat().st_size / 1e6:.0f} MB | {count:,} | {each:.1f} |")
        if each > MOST_BYTES_A_TOKEN:
            yield f"{name}: more than {MOST_BYTES_A_TOKEN} bytes a token"


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as the commands do
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        sys.exit("\n".join([*speeds(Path(scratch)), *memory(Path(scratch))]) or None)
