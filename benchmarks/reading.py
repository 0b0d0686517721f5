"""A clean synthetic CSV of 1 GB through `oddsmith.read`, beside `polars.read_csv`."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from harness import timed, verdict

import oddsmith


def block(rows):
    rng = np.random.default_rng(0)
    words = pl.Series(["rent", "own", "mortgage", "other", "living with parents"])
    columns = {f"amount_{n}": rng.lognormal(5, 1, rows).round(2) for n in range(8)}
    columns |= {f"count_{n}": rng.integers(10 ** (n + 1), size=rows) for n in range(6)}
    columns |= {f"level_{n}": words.gather(rng.integers(5, size=rows)) for n in range(4)}
    return pl.DataFrame(
        columns | {"day": rng.integers(15_000, 20_000, rows).astype("datetime64[D]")}
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        path, rows = Path(scratch) / "synthetic.csv", block(500_000)
        with path.open("wb") as file:
            file.write(rows.write_csv().encode())
            more = rows.write_csv(include_header=False).encode()
            while file.tell() < 1e9:
                file.write(more)
        theirs, ours = (
            min(timed(read, path)[1] for _ in range(3)) for read in (pl.read_csv, oddsmith.read)
        )
    print(f"Polars, which leaves the dates as text: {theirs:.2f} s. oddsmith: {ours:.2f} s.")
    verdict("times Polars' time", ours / theirs, 1.5, ours <= 1.5 * theirs)


if __name__ == "__main__":
    main()
