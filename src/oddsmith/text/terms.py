"""Words, pairs of words and runs of characters, counted by their hashes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.events.grouping import Numbering
from oddsmith.execution import each, spans
from oddsmith.jit import kernel

Unit = Literal["words", "pairs", "characters"]
"""Single words; words and their pairs; or runs of characters."""

SPACE, MARK, LETTER, SIGN = range(4)  # A sign, as in Chinese or an emoji, is a word by itself.
_UNSPACED = [(0x0E00, 0x0EFF), (0x3040, 0x30FF), (0x3400, 0x9FFF), (0xF900, 0xFAFF)]
_FIRST, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_CHARACTERS_AT_ONCE = 2**21
_FITTED_CHARACTERS = 60_000_000


@cache
def _classes() -> Array:
    """The class of each code point. The last stands for all above it."""
    kinds = {"L": LETTER, "N": LETTER, "M": LETTER, "P": MARK, "S": MARK}
    table = [kinds.get(unicodedata.category(chr(point))[0], SPACE) for point in range(2**16)]
    classes = np.array([*table, SIGN], np.uint8)
    for low, high in _UNSPACED:
        classes[low : high + 1] += classes[low : high + 1] == LETTER
    return classes


def hashed_terms(texts: Sequence[str], unit: Unit) -> tuple[Array, Array, Array]:
    """Each term's hash, where each text's terms end, and each term's span in the joined texts."""
    points = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
    classes = _classes().take(points, mode="clip")
    ends = np.cumsum([len(text) for text in texts], dtype=np.int64)
    hashes, places = np.empty(3 * len(points), np.uint64), np.empty((3 * len(points), 2), np.int32)
    if unit == "characters":
        count = _character_runs(points, classes, ends, hashes, places)
    else:
        count = _words(points, classes, ends, unit == "pairs", hashes, places)
    return hashes[:count], np.searchsorted(places[:count, 1], ends, "right"), places[:count]


@kernel
def _words(points: Array, classes: Array, ends: Array, pairs: bool, out: Array, at: Array) -> int:
    count = place = 0
    for end in ends:
        last, last_start = _FIRST, -1
        while place < end:
            start, word = place, (_FIRST ^ np.uint64(points[place])) * _PRIME
            place += 1
            if classes[start] < LETTER:
                continue
            while classes[start] == LETTER and place < end and classes[place] == LETTER:
                word = (word ^ np.uint64(points[place])) * _PRIME
                place += 1
            out[count], at[count, 0], at[count, 1] = word, start, place
            count += 1
            if pairs and last_start >= 0:
                out[count], at[count, 0], at[count, 1] = last * _ODD + word, last_start, place
                count += 1
            last, last_start = word, start
    return count


@kernel
def _character_runs(points: Array, classes: Array, ends: Array, out: Array, at: Array) -> int:
    """Runs of 3 to 5 characters, or of 1 to 3 from a sign. All spaces are alike."""
    count = first = 0
    for end in ends:
        for start in range(first, end):
            run, shortest = _FIRST, 1 if classes[start] == SIGN else 3
            for place in range(start, min(start + shortest + 2, end)):
                run = (run ^ np.uint64(32 if classes[place] == SPACE else points[place])) * _PRIME
                if place - start + 1 >= shortest:
                    out[count], at[count, 0], at[count, 1] = run, start, place + 1
                    count += 1
        first = end
    return count


def _pieces(texts: pl.Series) -> list[pl.Series]:
    mean = 1 + int(texts.str.len_bytes().cast(pl.Int64).sum()) // max(len(texts), 1)
    return [texts[span] for span in spans(len(texts), 1 + _CHARACTERS_AT_ONCE // mean)] or [texts]


def _tallied(ids: Array, ends: Array, width: int) -> Any:
    from scipy.sparse import csr_array

    starts = np.append(0, ends).astype(np.int32)
    counts = csr_array((np.ones(len(ids), np.float32), ids.copy(), starts), (len(ends), width))
    counts.sum_duplicates()
    return counts.copy()


@dataclass(frozen=True)
class Vocabulary:
    """The terms that are kept, with their inverse document frequencies."""

    unit: Unit
    hashes: Array
    idf: Array

    @classmethod
    def fit(cls, texts: pl.Series, unit: Unit, most: int) -> Self:
        """The most common terms that occur in two texts or more, but not in nearly all."""
        size = int(texts.str.len_bytes().cast(pl.Int64).sum()) * (1 + 5 * (unit == "characters"))
        texts, numbering, found = (
            texts.gather_every(1 + size // _FITTED_CHARACTERS),
            Numbering(),
            [],
        )
        for piece in _pieces(texts):
            hashes, ends, _ = hashed_terms(piece.to_list(), unit)
            found.append(_tallied(numbering.add(hashes), ends, max(numbering.count, 1)).indices)
        texts_with = np.bincount(np.concatenate(found), minlength=numbering.count)
        kept = np.flatnonzero((texts_with >= 2) & (texts_with <= 0.95 * len(texts)))
        kept = kept[np.argsort(-texts_with[kept], kind="stable")[:most]]
        idf = 1 + np.log((1 + len(texts)) / (1 + texts_with[kept]))
        return cls(unit, numbering.keys[kept], idf.astype(np.float32))

    def __len__(self) -> int:
        return len(self.hashes)

    @cached_property
    def _numbering(self) -> Numbering:
        numbering = Numbering()
        numbering.add(self.hashes)
        return numbering

    def places_of(self, words: Sequence[str]) -> tuple[Array, Array]:
        """Which of the words are terms, and their numbers."""
        hashes, ends, _ = hashed_terms(words, "words")
        whole = np.flatnonzero(np.diff(ends, prepend=0) == 1)
        found, ids = self._numbering.find(hashes[ends[whole] - 1])
        return whole[found], ids

    def phrases(self, text: str) -> dict[int, str]:
        """The terms of one text, as it writes them."""
        hashes, _, places = hashed_terms([text], self.unit)
        found, ids = self._numbering.find(hashes)
        return {
            i: text[a:b] for i, (a, b) in zip(ids.tolist(), places[found].tolist(), strict=True)
        }

    def matrix(self, texts: pl.Series, weighted: bool, threads: int | None = 1) -> Any:
        """Counts; or TF-IDF, of the counts' logarithms and scaled to length 1."""
        from scipy.sparse import vstack

        numbering = self._numbering

        def of(piece: pl.Series) -> Any:
            hashes, ends, _ = hashed_terms(piece.to_list(), self.unit)
            found, ids = numbering.find(hashes)
            counts = _tallied(ids, np.searchsorted(found, ends), len(self))
            if weighted:
                values = (1 + np.log(counts.data.astype(float))) * self.idf[counts.indices]
                rows = np.repeat(np.arange(len(piece)), np.diff(counts.indptr))
                counts.data[:] = values / np.sqrt(np.bincount(rows, values**2))[rows]
            return counts

        first, *others = each(of, _pieces(texts), threads)
        return vstack([first, *others], format="csr") if others else first
