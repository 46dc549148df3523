"""Read free text as hashed words, weighted by TF-IDF.

Only hashes are kept, so nothing here can be read back as a sentence. Model files hold those hashes,
so the way in which a text is split and hashed must never change.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
import scipy.sparse as sp

from costspan.arrays import Array, require
from costspan.preprocessing.cells.text import MISSING_WORDS, WORD
from costspan.validation import is_missing

_LEAST_ROWS = 2  # Nothing can be learned of a word that only one row has.
_COMMON_ROWS = 10


class Words(NamedTuple):
    """The words of a column's distinct texts. A missing text is one empty word, of hash 0."""

    ids: Array
    """The sorted hashes of the texts, as floats."""
    of_row: Array
    """The index of each row's text."""
    texts: Array
    hashes: Array
    repeats: Array
    """With ``texts`` and ``hashes``, how often each text has each of its words."""

    @classmethod
    def from_cells(cls, cells: Sequence[object]) -> Self:
        written = list(map(_normalised, cells))
        ids, first, of_row, _ = np.unique_all(np.fromiter(map(_id, written), float, len(written)))
        hashes = [_word_hashes(written[row]) for row in first.tolist()]
        texts = np.arange(len(ids)).repeat(list(map(len, hashes)))
        pairs, repeats = np.unique_counts(texts << 32 | np.concatenate([texts[:0], *hashes]))
        return cls(ids, of_row, pairs >> 32, pairs.astype(np.uint32), repeats)


def _normalised(cell: object) -> str:
    text = "" if is_missing(cell) else unicodedata.normalize("NFKC", str(cell)).lower().strip()
    return "" if text in MISSING_WORDS else text


def _id(text: str) -> int:
    """Hash a text into the 53 bits that a float holds exactly."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest()) >> 11


def _word_hashes(text: str) -> Array:
    words = " ".join(WORD.findall(text)).encode(errors="replace").split(b" ")
    return np.fromiter(map(crc32, words), np.int64, len(words))


class Texts(NamedTuple):
    """The distinct texts of a column. Among typed columns, a cell holds the ID of its text."""

    ids: Array
    """Sorted, of shape (n_texts,)."""
    weights: sp.csr_array
    """The TF-IDF weights, of shape (n_texts, n_words). Rows have unit length, or are empty."""
    common_shares: Array
    """The share of each text's words that were common in training, or NaN if it is missing."""

    def common_shares_of(self, ids: Array) -> Array:
        """Return the share of common words for each of the IDs, and NaN for an ID that is NaN."""
        return np.append(self.common_shares, np.nan)[self.ids.searchsorted(ids)]

    def weights_of(self, ids: Array) -> sp.csr_array:
        """Return the weights for each of the IDs, and an empty row for an ID that is NaN."""
        at, starts = self.ids.searchsorted(ids), np.append(self.weights.indptr, self.weights.nnz)
        shape = len(starts) - 1, self.weights.shape[1]
        return sp.csr_array((self.weights.data, self.weights.indices, starts), shape)[at]

    def joined(self, other: "Texts") -> "Texts":
        """Return the texts of both."""
        ids, kept = np.unique(np.r_[self.ids, other.ids], return_index=True)
        weights = sp.vstack([self.weights, other.weights], format="csr")
        return Texts(ids, weights[kept], np.r_[self.common_shares, other.common_shares][kept])


@dataclass(frozen=True)
class TextCode:
    """How a column of free text is encoded: by the words that several training rows have.

    Only the default classifier learns from them. The encoded matrix has no feature for the column.
    """

    words: Array = field(repr=False)
    """The sorted hashes of those words."""
    counts: Array = field(repr=False)
    """The number of training rows with each word."""
    rows: int
    background: sp.csr_array = field(repr=False)
    """The weights of the common words in the texts of the reference profile's background."""

    n_features = 0
    missing_value = np.nan

    def __post_init__(self) -> None:
        words, counts = self.words, self.counts
        require(words.dtype == np.uint32 and words.ndim == 1, "words")
        require(words.shape == counts.shape == self.background.shape[1:], "words")
        require((words[1:] > words[:-1]).all(), "words")
        require(((counts > 0) & (counts <= self.rows)).all(), "words")

    @classmethod
    def fit(cls, found: Words) -> Self:
        words, indices = np.unique_inverse(found.hashes)
        counts = np.bincount(indices, np.bincount(found.of_row)[found.texts]).astype(np.uint32)
        kept = counts >= _LEAST_ROWS
        no_rows = sp.csr_array((0, np.count_nonzero(kept)))
        return cls(words[kept], counts[kept], len(found.of_row), no_rows)

    @property
    def marks_missing(self) -> bool:
        """Whether training had enough missing texts to learn from them."""
        return 0 in self.words[:1]

    def names(self, column: str) -> list[str]:
        return []

    def write_values(self, ids: Array, out: Array) -> None:
        """Write nothing, since ``out`` has no columns."""

    def encode(self, found: Words) -> tuple[Array, Texts]:
        """Return the ID of each row's text, and the texts.

        The ID of a missing text is NaN, unless training has learned what such a one means.
        """
        count, at = len(found.ids), self.words.searchsorted(found.hashes)
        is_known = np.append(self.words, -1)[at] == found.hashes
        texts, words = found.texts[is_known], at[is_known]
        rarity = 1 + np.log(self.rows / self.counts[words])
        weights = (1 + np.log(found.repeats[is_known])) * rarity
        weights /= np.sqrt(np.bincount(texts, weights**2))[texts]
        starts = texts.searchsorted(np.arange(count + 1))
        matrix = sp.csr_array((weights, words, starts), (count, len(self.words)))

        common = np.bincount(texts, self.counts[words] >= _COMMON_ROWS, count)
        shares = np.where(found.ids == _id(""), np.nan, common / np.bincount(found.texts))
        ids = found.ids if self.marks_missing else np.where(np.isnan(shares), np.nan, found.ids)
        return ids[found.of_row], Texts(found.ids, matrix, shares)

    def with_background(self, weights: sp.csr_array) -> Self:
        """Keep the background's texts, without the rarer words, which could identify someone."""
        common = sp.csr_array(weights * (self.counts >= _COMMON_ROWS))
        common.eliminate_zeros()
        return replace(self, background=common)

    @property
    def background_texts(self) -> Texts:
        """The background's texts. Their IDs are negative, so that no other text has one."""
        count = self.background.shape[0]
        return Texts(np.arange(-count, 0.0), self.background, np.full(count, np.nan))
