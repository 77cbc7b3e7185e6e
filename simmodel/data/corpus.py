"""A bag-of-words corpus, and the readers of corpora and vocabulary files."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..spec.arrays import Ints
from ..spec.errors import InputError
from ..spec.files import read_text
from ..spec.host import require_memory
from .formats.contents import Cells, require_dimensions
from .formats.source import DataFile, Purpose, Source, open_source
from .formats.sparse_text import pair_cells, uci_cells
from .reading import read_source, refuse_keys

BATCH_TOKENS = 2**20
"""Code that needs temporary arrays per token processes this many tokens at a time."""
_BYTES_PER_TOKEN, _BYTES_PER_ID = 12, 24
_WORD_BITS = 31
_WORD_MASK = 2**_WORD_BITS - 1

_MAX_VOCABULARY_BYTES = 200 * 10**6
_NUMBERED = re.compile(r"(\d{1,10})[\t ,;]+([^\t]+?)(\t\d+)?")
"""Matches `3 word`, with an optional count after it, as gensim saves a dictionary."""
_NUMBER_LAST = re.compile(r"([^\t]+)[\t,;](\d{1,10})")


@dataclass(frozen=True, eq=False)
class Corpus:
    """Documents as word ids. Document d is `words[starts[d] : starts[d + 1]]`."""

    vocabulary: int
    starts: Ints
    words: Ints
    notes: tuple[str, ...] = ()
    """What the reader of its file assumed."""

    @property
    def documents(self) -> int:
        return len(self.starts) - 1

    @property
    def tokens(self) -> int:
        return len(self.words)

    def document_of_tokens(self, first: int = 0, last: int | None = None) -> Ints:
        """Return each token's document, for documents `first` to `last`, numbered from 0."""
        lengths = np.diff(self.starts[first : None if last is None else last + 1])
        return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)

    def transposed(self) -> Corpus:
        """Return the corpus with the roles of words and documents swapped."""
        starts = np.append(0, np.cumsum(np.bincount(self.words, minlength=self.vocabulary)))
        order = np.argsort(self.words, kind="stable")
        return Corpus(self.documents, starts, self.document_of_tokens()[order])

    def split_holdout(self, count: int, draws: np.random.Generator) -> tuple[Corpus, Corpus]:
        """Split off `count` random tokens, evenly from all batches. Return the rest, and those."""
        if not count:
            return self, Corpus(self.vocabulary, np.zeros_like(self.starts), self.words[:0].copy())
        rest, held = np.empty(self.tokens - count, np.int32), np.empty(count, np.int32)
        held_starts = np.full_like(self.starts, count)
        for first in range(0, self.tokens, BATCH_TOKENS):
            words = self.words[first : first + BATCH_TOKENS]
            low, high = (count * edge // self.tokens for edge in (first, first + len(words)))
            chosen = np.sort(draws.choice(len(words), high - low, replace=False))
            held[low:high] = words[chosen]
            rest[first - low : first + len(words) - high] = np.delete(words, chosen)
            inside = slice(*np.searchsorted(self.starts, (first, first + len(words))))
            held_starts[inside] = low + np.searchsorted(chosen, self.starts[inside] - first)
        return (
            Corpus(self.vocabulary, self.starts - held_starts, rest, self.notes),
            Corpus(self.vocabulary, held_starts, held),
        )


def read_corpus(file: DataFile | Path) -> Corpus:
    """Read a corpus from a file of any format."""
    with open_source(file, Purpose.CORPUS) as source:
        return corpus_from(source)


def corpus_from(source: Source) -> Corpus:
    """Read a corpus from an open file: UCI and LDA-C in pieces, and other formats whole."""
    pieces: Iterable[Cells]
    if source.format in ("uci", "lda-c"):
        refuse_keys(source)
        is_uci = source.format == "uci"
        pieces = uci_cells(source) if is_uci else (cells for cells, _ in pair_cells(source))
    else:
        entries = read_source(source).entries
        pieces = [Cells(entries.dimensions, list(entries.indices), entries.values)]
    return replace(_assemble(pieces, source), notes=tuple(source.notes))


def _assemble(pieces: Iterable[Cells], source: Source) -> Corpus:
    """Build a corpus sorted by document and word, so that results do not depend on the format.

    While the documents arrive in order, a token is stored as its word id. Otherwise it is stored as
    a key of document and word, which is twice as large. A bytearray can grow and shrink in place.
    """
    buffer, tokens, lengths = bytearray(), 0, np.zeros(0, np.int64)
    documents_in_order, words_in_order, last_key = True, True, 0
    for cells in pieces:
        (documents, vocabulary), counts = cells.dimensions, cells.values.astype(np.int64)
        tokens += int(counts.sum())
        require_dimensions(cells.dimensions, source)
        require_memory(
            _BYTES_PER_TOKEN * tokens + _BYTES_PER_ID * (documents + vocabulary),
            f"a corpus of {documents:,} documents, {vocabulary:,} words and {tokens:,} tokens",
            where=str(source.path),
        )
        document, word = (along.astype(np.int32) for along in cells.indices)
        keys = np.append(last_key, _keys(document, word))
        if (keys[1:] < keys[:-1]).any():
            words_in_order = False
            if documents_in_order and (np.diff(keys >> _WORD_BITS) < 0).any():
                documents_in_order = False
                _words_to_keys(buffer, vocabulary, lengths)
        buffer += np.repeat(word if documents_in_order else keys[1:], counts).data
        last_key = keys[-1]
        lengths.resize(documents, refcheck=False)
        np.add.at(lengths, document, counts)
    if not tokens:
        raise source.fault("the corpus has no tokens")
    if not documents_in_order:
        _keys_to_sorted_words(buffer)
    corpus = Corpus(vocabulary, np.append(0, np.cumsum(lengths)), np.frombuffer(buffer, np.int32))
    if documents_in_order and not words_in_order:
        for batch, keys in _key_batches(corpus):
            corpus.words[batch] = np.sort(keys) & _WORD_MASK
    return corpus


def _keys(documents: Ints, words: Ints) -> Ints:
    return documents.astype(np.int64) << _WORD_BITS | words


def _key_batches(corpus: Corpus) -> Iterator[tuple[slice, Ints]]:
    """Yield the slice and the keys of batches of whole documents, from the last to the first."""
    cuts = np.searchsorted(corpus.starts, range(0, corpus.tokens, BATCH_TOKENS)).tolist()
    for last, first in itertools.pairwise([corpus.documents, *reversed(cuts)]):
        batch = slice(corpus.starts[first], corpus.starts[last])
        yield batch, _keys(first + corpus.document_of_tokens(first, last), corpus.words[batch])


def _words_to_keys(buffer: bytearray, vocabulary: int, lengths: Ints) -> None:
    """Widen word ids to keys in place. Going backwards overwrites only words already read."""
    buffer *= 2
    starts = np.append(0, np.cumsum(lengths))
    corpus = Corpus(vocabulary, starts, np.frombuffer(buffer, np.int32)[: starts[-1]])
    for batch, keys in _key_batches(corpus):
        np.frombuffer(buffer, np.int64)[batch] = keys


def _keys_to_sorted_words(buffer: bytearray) -> None:
    keys = np.frombuffer(buffer, np.int64)
    keys.sort()
    words = np.frombuffer(buffer, np.int32, len(keys))
    for first in range(0, len(keys), BATCH_TOKENS):
        words[first : first + BATCH_TOKENS] = keys[first : first + BATCH_TOKENS] & _WORD_MASK
    del keys, words  # or the bytearray could not shrink
    del buffer[len(buffer) // 2 :]


def read_vocabulary(path: Path) -> list[str]:
    """Return the words of a vocabulary file, which has one per line, in the order of their ids.

    Only blank lines are skipped, because a word may start with #.
    """
    lines = [
        line.strip() for line in read_text(path, _MAX_VOCABULARY_BYTES).split("\n") if line.strip()
    ]
    if not lines:
        raise InputError("the file holds no words", where=f"{path}:1")
    swapped = [" ".join(m.group(2, 1)) if (m := _NUMBER_LAST.fullmatch(x)) else "" for x in lines]
    numbered = (_by_number(each) for each in (lines, lines[1:], swapped, swapped[1:]))
    words = next(filter(None, numbered), lines)
    are_quoted = all(len(word) > 2 and word[0] == word[-1] == '"' for word in words)
    return [word[1:-1] for word in words] if are_quoted else words


def _by_number(lines: list[str]) -> list[str]:
    """Return the words in order if the lines are numbered from 0 or 1, and otherwise nothing."""
    words = {}
    for line in lines:
        if (match := _NUMBERED.fullmatch(line)) is None:
            return []
        words[int(match[1])] = match[2]
    numbers = sorted(words)
    is_consecutive = numbers in (list(range(first, first + len(lines))) for first in (0, 1))
    return [words[number] for number in numbers] if is_consecutive else []
