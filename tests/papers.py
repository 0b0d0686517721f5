"""Made-up papers, and exports of them."""

import numpy as np
import polars as pl
from scenarios import sentences


def papers(rows, seed=0):
    labels = (np.random.default_rng([seed, 1]).random(rows) < 0.12).astype(int)
    titles = sentences(0.3 * labels, seed + 100).fill_null(f"an untitled paper, number {seed}")
    titles += pl.Series([f" part {row}" for row in range(rows)])
    abstracts = sentences(0.03 + 0.8 * labels, seed + 200)
    return pl.DataFrame({"title": titles, "abstract": abstracts, "y": labels})


def as_ris(table):
    return "".join(
        f"TY  - JOUR\nT1  - {title}\nN2  - {abstract or ''}\nPY  - {2000 + y}\nER  - \n\n"
        for title, abstract, y in table.rows()
    )


def as_pubmed(table):
    return "\n".join(
        f"PMID- {1000 * len(table) + number}\nTI  - {title}\nDP  - {2000 + y}\n"
        + ("AB  - " + abstract.replace(" ", "\n      ", 1) + "\n" if abstract else "")
        for number, (title, abstract, y) in enumerate(table.rows())
    )
