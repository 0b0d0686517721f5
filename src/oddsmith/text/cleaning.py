"""Text made ready for counting."""

from collections.abc import Collection, Sequence
from typing import Any

import polars as pl

from oddsmith.data.spelling import select

MOST_CHARACTERS = 100_000


def joined(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """The columns as one text for each row, which is empty if they all are."""
    parts = pl.DataFrame([frame.get_column(name).alias(str(n)) for n, name in enumerate(columns)])
    present = pl.all().str.strip_chars().replace("", None)
    whole = parts.select(present).select(pl.concat_str(pl.all(), separator=". ", ignore_nulls=True))
    return whole.to_series().fill_null("").str.head(MOST_CHARACTERS)


def folded(texts: pl.Series) -> pl.Series:
    return texts.str.normalize("NFKC").str.to_lowercase()


def letters_only(texts: pl.Series) -> pl.Series:
    """Lower case, without markup, digits, punctuation, accents or extra spaces."""
    text = pl.first().fill_null("").str.replace_all(r"</?[a-zA-Z][^<>]*>|&#?\w+;", " ")
    text = text.str.normalize("NFKD").str.replace_all(r"[\u0300-\u036f]", "").str.normalize("NFC")
    return select(
        texts, text.str.to_lowercase().str.replace_all(r"[^\pL\pM]+", " ").str.strip_chars()
    )


def clean(texts: Any, stop_words: Collection[str] | None = None) -> pl.Series:
    """Lower-case words, without markup, digits, punctuation, accents or English stop words."""
    if stop_words is None:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        stop_words = ENGLISH_STOP_WORDS
    words = letters_only(pl.Series(texts, dtype=pl.String)).str.split(" ")
    return words.list.filter(~pl.element().is_in(list(stop_words))).list.join(" ")
