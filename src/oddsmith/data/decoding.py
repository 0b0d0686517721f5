"""Any text file as plain UTF-8."""

import codecs
import gzip
import io
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from oddsmith.errors import DataError

_WORD = re.compile(rb"[@-\xff]{2,}")


@contextmanager
def as_utf8(
    path: Path, encoding: str | None, tell: Callable[[str], None] | None = None
) -> Iterator[IO[bytes]]:
    """Unpacked, without a byte order mark, and with lines that end in a line feed."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as raw:
            head, asked = raw.read(2**16), encoding
            raw.seek(0)
            encoding = codecs.lookup(asked or _encoding(raw)).name.removesuffix("-sig")
            raw.seek(0)
            if tell and not asked and encoding != "utf-8":
                tell(f"Read {path} as {encoding}. If its letters look wrong, give --encoding.")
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


def _encoding(raw: IO[bytes]) -> str:
    while block := raw.read(2**20) + raw.readline():
        if not block.isascii() or b"\0" in block[:2]:
            return detected(block)
    return "utf-8"


def telling_words(content: bytes) -> bytes:
    """Digits and separators would drown them, and a lone currency sign tells nothing."""
    return b" ".join(word for word in dict.fromkeys(_WORD.findall(content)) if not word.isascii())


def detected(content: bytes) -> str:
    import chardet

    found = chardet.detect(
        content if b"\0" in content[:100] else telling_words(content),
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
        empty_input_encoding="cp1252",
    )["encoding"]
    if found is None:
        raise DataError("this is not text in a known encoding. Name one with --encoding.")
    return found
