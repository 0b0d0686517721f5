"""A transformer sentence encoder on ONNX Runtime."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from oddsmith.arrays import Array
from oddsmith.errors import MissingExtraError, OddsmithError, from_extra
from oddsmith.execution import each
from oddsmith.recipes import schema

_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_PURPOSE = "The sentence encoder"


@dataclass(frozen=True)
class Encoder:
    """`model` is a hub name or a folder. `checksum` covers its ONNX file and its tokenizer.

    `external` covers the weights that lie beside that file. Models from before format 4 lack it.
    """

    model: str
    revision: str | None
    file: str
    tokens: int
    checksum: str
    external: str | None = None

    @classmethod
    def find(cls, asked: schema.Encoder) -> Self:
        _runtime()
        folder, file = _folder(asked.model, asked.revision, [asked.file] if asked.file else _FILES)
        is_local = Path(asked.model).is_dir()
        model, revision = (str(folder.resolve()), None) if is_local else (asked.model, folder.name)
        found = model, revision, file, asked.tokens
        return cls(*found, *_opened(*found)[2:])

    def transform(self, texts: pl.Series, threads: int | None = None) -> Array:
        """Vectors of length 1, and zeros for an empty text. Each distinct text is encoded once."""
        session, tokenizer, *sums = _opened(self.model, self.revision, self.file, self.tokens)
        if sums != [self.checksum, self.external or sums[1]]:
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


def _folder(model: str, revision: str | None, names: Sequence[str]) -> tuple[Path, str]:
    """The encoder's folder, and the first of those ONNX files: local, cached or downloaded."""
    cause = "it is not there"
    try:
        for folder in _folders(model, revision, names):
            for name in names if (folder / _TOKENIZER).is_file() else []:
                if (folder / name).is_file():
                    return folder, name
    except MissingExtraError:
        raise
    except Exception as error:  # The hub's client passes on its HTTP library's own errors.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
    raise OddsmithError(
        f"Cannot get {names[0]} of the encoder {model} ({cause}). Name a hub model or a folder "
        f"that has {_TOKENIZER} and an ONNX file."
    )


def _folders(model: str, revision: str | None, names: Sequence[str]) -> Iterator[Path]:
    if Path(model).is_dir():
        yield Path(model)
        return
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    hub = from_extra("huggingface_hub", "text", _PURPOSE)
    fetch = partial(hub.snapshot_download, model, revision=revision)
    with suppress(OSError, ValueError):
        yield Path(fetch(allow_patterns=[_TOKENIZER], local_files_only=True))
    # Asked once, and briefly: a download would wait for long with no network.
    hub.get_hf_file_metadata(hub.hf_hub_url(model, _TOKENIZER, revision=revision), timeout=5)
    for name in names:
        yield Path(fetch(allow_patterns=[_TOKENIZER, f"{name}*"]))


def _runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.
    runtime = from_extra("onnxruntime", "text", _PURPOSE)
    runtime.disable_telemetry_events()
    return runtime


@cache
def _opened(model: str, revision: str | None, file: str, tokens: int) -> tuple[Any, Any, str, str]:
    """The session, the tokenizer, and the two checksums."""
    runtime, tokenizers = _runtime(), from_extra("tokenizers", "text", _PURPOSE)
    folder, _ = _folder(model, revision, [file])
    weights, words = folder / file, folder / _TOKENIZER
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        session = runtime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        tokenizer = tokenizers.Tokenizer.from_file(str(words))
    except Exception as error:  # Both libraries raise types of their own.
        raise OddsmithError(f"Cannot open the encoder {model} ({error}).") from None
    tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(tokens)
    graph, external = weights.read_bytes(), hashlib.sha256()
    for other in sorted(path for path in weights.parent.rglob("*") if path.is_file()):
        # The graph names each file that holds some of its weights, after that name's length.
        name = other.relative_to(weights.parent).as_posix().encode()
        if re.search(rb"(?s)location\x12.{1,2}(\./)?" + re.escape(name), graph):
            with other.open("rb") as content:
                external.update(hashlib.file_digest(content, "sha256").digest())
    checksum = hashlib.sha256(graph + words.read_bytes()).hexdigest()
    return session, tokenizer.compile(), checksum, external.hexdigest()
