"""A transformer sentence encoder on ONNX Runtime."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.errors import OddsmithError, from_extra
from oddsmith.execution import each
from oddsmith.recipes import schema

_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_PURPOSE = "The sentence encoder"


@dataclass(frozen=True)
class Encoder:
    """`model` is a hub name or a folder. `checksum` covers its weights and its tokenizer."""

    model: str
    revision: str | None
    file: str
    tokens: int
    checksum: str = ""

    @classmethod
    def find(cls, asked: schema.Encoder) -> Self:
        from_extra("onnxruntime", "text", _PURPOSE)
        folder = _fetch(asked.model, asked.revision, ["tokenizer.json"]).parent
        is_local = Path(asked.model).is_dir()
        model, revision = (str(folder.resolve()), None) if is_local else (asked.model, folder.name)
        weights = _fetch(model, revision, [asked.file] if asked.file else list(_FILES))
        file = next(name for name in (asked.file, *_FILES) if name and weights.match(name))
        found = cls(model, revision, file, asked.tokens)
        return replace(found, checksum=_opened(found)[2])

    def transform(self, texts: pl.Series, threads: int | None = None) -> Array:
        """Vectors of length 1, and zeros for an empty text. Each distinct text is encoded once."""
        session, tokenizer, checksum = _opened(replace(self, checksum=""))
        if checksum != self.checksum:
            raise OddsmithError(
                f"The encoder {self.model} is not the one that this model was fitted with. "
                "Restore its files, or fit the model again."
            )
        names = [given.name for given in session.get_inputs()]

        # One text at a time: a quantised model scales by its whole batch.
        def encode(text: str) -> Array:
            ids = np.array([tokenizer.encode(text[: 20 * self.tokens]).ids], np.int64)
            given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
            states = session.run(None, {n: given.get(n, np.zeros_like(ids)) for n in names})[0][0]
            vector = states.mean(axis=0) if states.ndim == 2 else states
            return vector / np.linalg.norm(vector) * bool(text)

        places: dict[str, int] = {}
        rows = [places.setdefault(text, len(places)) for text in texts.to_list()]
        return np.array(each(encode, places or [""], threads), np.float32)[rows]


def _fetch(model: str, revision: str | None, names: list[str]) -> Path:
    """The first of those files: in the folder, in the hub's cache, or downloaded."""
    cause = "it is not in that folder"
    if Path(model).is_dir():
        if found := [Path(model) / name for name in names if (Path(model) / name).is_file()]:
            return found[0]
    else:
        hub = from_extra("huggingface_hub", "text", _PURPOSE)
        for name in names:
            with suppress(ValueError, OSError):
                return Path(
                    hub.hf_hub_download(model, name, revision=revision, local_files_only=True)
                )
            try:
                # Asked once, and briefly: a download would retry for long with no network.
                hub.get_hf_file_metadata(hub.hf_hub_url(model, name, revision=revision), timeout=5)
                return Path(hub.hf_hub_download(model, name, revision=revision))
            except Exception as error:  # The hub's client passes on its HTTP library's own errors.
                cause = str(error).strip().partition("\n")[0] or type(error).__name__
                if not isinstance(error, hub.errors.EntryNotFoundError):
                    break
    raise OddsmithError(
        f"Cannot get {names[0]} of the encoder {model} ({cause}). Name a hub model or a folder "
        "that has tokenizer.json and an ONNX file."
    )


@cache
def _opened(encoder: Encoder) -> tuple[Any, Any, str]:
    runtime = from_extra("onnxruntime", "text", _PURPOSE)
    tokenizers = from_extra("tokenizers", "text", _PURPOSE)
    weights, words = (
        _fetch(encoder.model, encoder.revision, [name]) for name in (encoder.file, "tokenizer.json")
    )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        session = runtime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        tokenizer = tokenizers.Tokenizer.from_file(str(words))
    except Exception as error:  # Both libraries raise types of their own.
        raise OddsmithError(f"Cannot open the encoder {encoder.model} ({error}).") from None
    tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(encoder.tokens)
    checksum = hashlib.sha256(weights.read_bytes() + words.read_bytes()).hexdigest()
    return session, tokenizer.compile(), checksum
