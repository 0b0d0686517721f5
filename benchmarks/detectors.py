"""Which detector reads short tables in the right encoding? Needs babel, for words in each language.

Each table has 30 rows, and 1, 3 or 12 different names of countries, or amounts with a currency
sign. Each detector sees what suits it best: the words that are not ASCII, or all of it.
"""

import random

import chardetng_py
import charset_normalizer
import polars as pl
from babel import Locale
from harness import show

from oddsmith.data.decoding import detected, telling_words

LANGUAGES = {
    "Western": ("cp1252", ["de", "fr", "es", "pt", "sv", "da"]),
    "Currency signs": ("cp1252", ["£{:,}.00", "{},50 €", "€{}"]),
    "Central European": ("cp1250", ["pl", "cs", "hu", "hr"]),
    "Cyrillic": ("cp1251", ["ru", "uk", "bg"]),
    "Japanese": ("cp932", ["ja"]),
    "Chinese": ("gbk", ["zh"]),
    "Traditional Chinese": ("cp950", ["zh_Hant"]),
    "Korean": ("cp949", ["ko"]),
    "Greek": ("cp1253", ["el"]),
    "Turkish": ("cp1254", ["tr"]),
}
DETECTORS = {
    "chardet": detected,
    "charset-normalizer": lambda content: getattr(
        charset_normalizer.from_bytes(content).best(), "encoding", "ascii"
    ),
    "chardetng": lambda content: chardetng_py.detect(telling_words(content)),
}


def sample(language, encoding, distinct, rng):
    if "{" in language:
        words = [language.format(rng.randrange(90_000)) for _ in range(distinct)]
    else:
        names = Locale.parse(language).territories.values()
        names = [n for n in names if n.encode(encoding, "ignore").decode(encoding) == n]
        words = rng.sample([name for name in names if not name.isascii()], distinct)
    lines = (f"{row};{rng.choice(words)};{rng.random():.2f};yes\r\n" for row in range(30))
    return "".join(lines).encode(encoding)


def main():
    rng, rows = random.Random(0), []
    for script, (encoding, languages) in LANGUAGES.items():
        for number in range(180):
            content = sample(rng.choice(languages), encoding, (1, 3, 12)[number % 3], rng)
            right = {
                name: content.decode(detect(content), "replace") == content.decode(encoding)
                for name, detect in DETECTORS.items()
            }
            rows.append({"script": script, **right})
    results = pl.DataFrame(rows)
    show(results.group_by("script", maintain_order=True).mean())
    show(results.drop("script").mean())


if __name__ == "__main__":
    main()
