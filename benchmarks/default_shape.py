"""Refits the defaults of a corpus's shape (simmodel/spec/shapes.py). usage: default_shape.py FOLDER

The folder holds docword.kos.txt.gz, docword.nips-filtered.txt.gz and ap.dat.
"""

import sys
from pathlib import Path

import numpy as np

from simmodel.data.corpus import read_corpus
from simmodel.data.shaping import fitted_law
from simmodel.data.zipf import word_shares
from simmodel.spec.shapes import CorpusShape

FILES = {"KOS": "docword.kos.txt.gz", "NIPS": "docword.nips-filtered.txt.gz", "AP": "ap.dat"}


def main(folder):
    corpora = {name: read_corpus(folder / file) for name, file in FILES.items()}
    for key, value in fitted_law(list(corpora.values())).items():
        print(f"{key}: {value:.3f} (the default is {CorpusShape.model_fields[key].default})")
    for name, corpus in corpora.items():
        sizes = {key: getattr(corpus, key) for key in ("documents", "vocabulary", "tokens")}
        counted = np.bincount(corpus.words).max() / corpus.tokens
        expected = word_shares(CorpusShape(**sizes))[0]
        print(f"{name}: the top word has {counted:.2%} of the tokens; by default, {expected:.2%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
