"""Any text file as plain UTF-8."""

import codecs
import gzip
import io
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from oddsmith.errors import DataError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp932", "gb18030"]
_SAMPLE = 2**16


@contextmanager
def as_utf8(path: Path, encoding: str | None) -> Iterator[IO[bytes]]:
    """Unpacked, without a byte order mark, and with lines that end in a line feed."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as raw:
            head = raw.read(_SAMPLE)
            raw.seek(0)
            encoding = codecs.lookup(encoding or _encoding(raw, head)).name
            raw.seek(0)
            if encoding == "utf-8" and (b"\n" in head or b"\r" not in head):
                raw.seek(3 * head.startswith(codecs.BOM_UTF8))
                yield raw
                return
            with tempfile.TemporaryFile() as copy:
                text = io.TextIOWrapper(raw, encoding)
                writer = codecs.getwriter("utf-8")(copy)
                writer.write(text.read(1).lstrip("\ufeff"))
                shutil.copyfileobj(text, writer)
                copy.seek(0)
                yield copy
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DataError(f"the file is not whole gzip ({error}). Copy or pack it again.") from None
    except UnicodeError as error:
        raise DataError(
            f"the file is not {encoding} text throughout ({error}). Name its encoding with "
            "--encoding, or save it as UTF-8."
        ) from None
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise DataError(f"{error}. Give a name such as utf-8, cp1252, cp932 or gbk.") from None


def _encoding(raw: IO[bytes], head: bytes) -> str:
    from charset_normalizer import from_bytes

    # Only lines outside ASCII can tell encodings apart, and they may all come late in the file.
    sample = head if b"\0" in head else b""
    while not sample and (block := raw.read(2**20) + raw.readline()):
        if not block.isascii():
            sample = b"\n".join([line for line in block.splitlines() if not line.isascii()][:300])
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10, preemptive_behaviour=False)
    if not matches:
        raise DataError("this is not text in a known encoding. Name one with --encoding.")
    return (
        "utf_8" if any("utf_8" in m.could_be_from_charset for m in matches) else matches[0].encoding
    )
