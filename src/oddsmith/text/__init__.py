"""Features of free text: its terms, reduced views of them, and sentence embeddings."""

from oddsmith.text.cleaning import clean

__all__ = ["clean"]
