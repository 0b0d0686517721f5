"""A vector for each word: from the user's file, or trained on the text."""

import hashlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.errors import OddsmithError, from_extra

_TRAINED_WORDS = 3_000_000  # Words seen in training, over all epochs.
_MOST_READ = 1_000_000  # Files list words from the most common.
_FASTTEXT_MARK = (793712314).to_bytes(4, "little")


def word_vectors(
    texts: pl.Series, split: Callable[[str], list[str]], method: str, path: str | None, seed: int
) -> tuple[dict[str, Array], str]:
    """Those of the words that have one; and the SHA-256 of the file, if there is one."""
    models = from_extra("gensim.models", "text", f"A view by {method}")
    size = int(texts.str.len_chars().sum()) // 8
    sentences = [split(text) for text in texts.gather_every(1 + size // _TRAINED_WORDS)]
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
    vectors = {}
    for word in sorted({word for sentence in sentences for word in sentence}):
        if found := next((w for w in (word, word.capitalize(), word.upper()) if w in known), None):
            vectors[word] = known[found]
    if not vectors:
        raise OddsmithError(f"{path} has none of the text's words. Name vectors for its language.")
    return vectors, checksum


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
