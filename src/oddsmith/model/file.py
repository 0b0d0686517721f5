"""The model file: a zip of `model.json` and plain `.npy` arrays. Opening one runs no code."""

import json
import zipfile
import zlib
from collections.abc import Callable
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter

from oddsmith.arrays import Array
from oddsmith.data.output import replacing
from oddsmith.errors import ModelFileError, OddsmithError
from oddsmith.model.migrations import FORMAT, migrated
from oddsmith.model.model import Model

State = TypeVar("State")

MOST_BYTES = 4 * 2**30
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
    MemoryError,
    AttributeError,
)


_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def save_model(model: Model, path: Path) -> None:
    save_state(model, path)


def load_model(path: Path) -> Model:
    if not path.is_file():
        raise ModelFileError(f"There is no model file {path}. Check the path, or run oddsmith fit.")
    return load_state(Model, path)


def save_state(state: object, path: Path) -> None:
    """Any dataclass of plain data and arrays."""
    arrays: dict[str, Array] = {}
    described = _adapter(type(state)).dump_json(state, context=arrays)
    if len(described) + sum(array.nbytes + 128 for array in arrays.values()) > MOST_BYTES:
        raise OddsmithError(
            f"The model is over the limit of {MOST_BYTES >> 30} GiB. Use fewer folds."
        )
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("model.json", described)
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=array.nbytes > 2**30) as entry:
                np.save(entry, np.ascontiguousarray(array), allow_pickle=False)
        stated = {"product": "oddsmith", "format": FORMAT, "checksum": _checksum(archive)}
        archive.writestr("format.json", json.dumps(stated))


def _checksum(archive: zipfile.ZipFile) -> str:
    """Of the entries' own checksums, which are tested as each is read."""
    entries = sorted((entry.filename, entry.CRC, entry.file_size) for entry in archive.infolist())
    return sha256(json.dumps([e for e in entries if e[0] != "format.json"]).encode()).hexdigest()


def load_state(kind: type[State], path: Path) -> State:
    try:
        with zipfile.ZipFile(path) as archive:
            version, fetch = _supported_format(archive, path), partial(_read_array, archive)
            described = archive.read("model.json")
            described = migrated(described, version, fetch) if kind is Model else described
            state = _adapter(kind).validate_json(described, context=fetch)
        for member in state.members if isinstance(state, Model) else []:
            member.require_sound()
        return state
    except ModelFileError:
        raise
    except PermissionError:
        raise ModelFileError(f"Cannot read {path}: permission denied.") from None
    except (*_DAMAGE, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise ModelFileError(
            f"{path} is damaged, or is not an oddsmith model ({cause}). "
            "Restore it from a copy, or fit the model again."
        ) from None


def _supported_format(archive: zipfile.ZipFile, path: Path) -> int:
    size = sum(entry.file_size for entry in archive.infolist())
    if size > MOST_BYTES or size > max(2**27, 200 * path.stat().st_size):
        raise ModelFileError(
            f"{path} would unpack to {size / 2**30:,.1f} GiB, more than any model of its size. "
            "Restore it from a copy, or fit the model again."
        )
    stated = json.loads(archive.read("format.json"))
    if (version := stated["format"]) > FORMAT:
        raise ModelFileError(
            f"{path} is in format {version}, from a newer oddsmith; this one reads up to format "
            f"{FORMAT}. Upgrade oddsmith."
        )
    if "checksum" in stated and stated["checksum"] != _checksum(archive):
        raise ValueError("it was changed after it was saved")
    return version


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as entry:
        array = np.lib.format.read_array(entry, allow_pickle=False)
        if array.dtype.kind not in "biuf" or entry.read(1):
            raise ValueError(f"{name} is not a whole array of numbers")
    return np.ascontiguousarray(array)
