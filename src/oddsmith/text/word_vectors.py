"""A vector for each word of a vocabulary: from the user's file, or trained on the text."""

import hashlib
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.errors import OddsmithError, from_extra
from oddsmith.text.terms import Vocabulary, hashed_terms

_TRAINED_WORDS = 3_000_000  # Words seen in training, over all epochs.
_MOST_READ = 1_000_000  # Files list words from the most common.
_FASTTEXT_MARK = (793712314).to_bytes(4, "little")


def word_vectors(
    texts: pl.Series, vocabulary: Vocabulary, method: str, path: str | None, seed: int
) -> tuple[Array, str]:
    """Zeros for a word that has none; and the SHA-256 of the file, if there is one."""
    models = from_extra("gensim.models", "text", f"A view by {method}")
    size = int(texts.str.len_chars().sum()) // 8
    sentences = [_words(text) for text in texts.gather_every(1 + size // _TRAINED_WORDS)]
    if path:
        known, checksum = _read(models, Path(path))
    else:
        epochs = int(np.clip(_TRAINED_WORDS / (1 + sum(map(len, sentences))), 1, 15))
        # One worker and a fixed hash make training repeatable.
        options = {"vector_size": 64, "min_count": 2, "epochs": epochs, "seed": seed, "workers": 1}
        options |= {"hashfxn": lambda word: zlib.crc32(word.encode())}  # type: ignore[dict-item]
        options |= {"bucket": 100_000} if method == "fasttext" else {}
        trainer = models.FastText if method == "fasttext" else models.Word2Vec
        known, checksum = trainer(sentences, **options).wv, ""
    words = sorted({word for sentence in sentences for word in sentence})
    vectors = np.zeros((len(vocabulary), known.vector_size), np.float32)
    for place, term in zip(*vocabulary.places_of(words), strict=True):
        spellings = words[place], words[place].capitalize(), words[place].upper()
        if found := next((spelling for spelling in spellings if spelling in known), None):
            vectors[term] = known[found]
    if not vectors.any():
        raise OddsmithError(f"{path} has none of the text's words. Name vectors for its language.")
    return vectors, checksum


def _words(text: str) -> list[str]:
    return [text[start:stop] for start, stop in hashed_terms([text], "words")[2].tolist()]


def _read(models: Any, path: Path) -> tuple[Any, str]:
    """Never gensim's own `load`, which unpickles."""
    try:
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        with from_extra("gensim.utils", "text", "Word vectors").open(str(path), "rb") as file:
            is_fasttext = file.read(4) == _FASTTEXT_MARK
        if is_fasttext:
            return models.fasttext.load_facebook_vectors(str(path)), checksum
        options = {
            "binary": ".bin" in path.suffixes,
            "limit": _MOST_READ,
            "unicode_errors": "ignore",
        }
        return models.KeyedVectors.load_word2vec_format(str(path), **options), checksum
    except (OSError, ValueError, EOFError) as error:
        raise OddsmithError(
            f"Cannot read word vectors from {path} ({error}). Name a word2vec or fastText file: "
            ".bin, .vec or .txt, packed with gzip or not."
        ) from None
