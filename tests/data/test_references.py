"""No paper and no field is lost between an export and the ranked list."""

import json
from pathlib import Path

import polars as pl
import pytest
from papers import as_pubmed, as_ris, papers
from scenarios import only, small

import oddsmith
from oddsmith.data.references import first_copies
from oddsmith.recipes import as_toml

TRAIN, NEW = papers(500), papers(300, 1)
LONG = "A randomised trial of something useful"
EXPORTS = {
    "joined, with byte order marks": "\ufeffTY  - JOUR\nTI  - {}\nAB  - One.\nAB  - Two.\nER  - ",
    "the type late": "DB  - Any\nTI  - {}\nTY  - JOUR\nAB  - One.\nTwo.\nER  -\n\n",
    "numbered, with a pasted PMID": "1.\nTY  - JOUR\nT1  - {}\nN2  - One. Two.\nN1  - See\n"
    "PMID- 123\nER  - \nLink to the full text\n",
    "PubMed": "PMID- 1\r\nTI  - {}\r\nAB  - One. \r\n      Two.\r\n\r\n",
    "Web of Science": "FN Clarivate\nVR 1.0\nPT J\nAU Doe, A\n   Roe, B\nTI {}\nAB One.\n   Two.\n"
    "ER\n\nEF\n",
}


@pytest.mark.parametrize("record", EXPORTS.values(), ids=list(EXPORTS))
def test_every_record_of_an_export_is_read(tmp_path, record):
    (tmp_path / "saved.txt").write_bytes("".join(map(record.format, "ABC")).encode())
    found = oddsmith.read(tmp_path / "saved.txt").select("title", "abstract").rows()
    assert found == [(title, "One. Two.") for title in "ABC"]


def test_an_export_that_was_cut_short_is_refused(tmp_path):
    (tmp_path / "a.ris").write_text(as_ris(NEW)[:-10])
    with pytest.raises(oddsmith.OddsmithError, match="not whole"):
        oddsmith.read(tmp_path / "a.ris")


def test_copies_share_a_pmid_a_title_or_a_doi_and_a_like_title():
    records = [
        (LONG, None, None, 2001),
        (LONG.upper() + ".", "10.1/A", None, 2002),
        (LONG.replace("ised", "ized"), "https://doi.org/10.1/a", "7", None),
        ("In translation", None, "7", None),
        ("Editorial", None, None, None),
        ("Editorial", None, None, None),
        ("Another chapter of that book", "10.1/a", None, None),
        (LONG + ", part II", "10.1/a", None, None),
        (LONG, None, None, 2015),
    ]
    frame = pl.DataFrame(records, ["title", "doi", "pmid", "year"], orient="row")
    assert first_copies(frame).tolist() == [0, 0, 0, 0, 4, 5, 6, 7, 8]


def test_each_databases_own_columns_and_repeated_tags_come_through(run):
    own = {"title": "Article Title", "abstract": "Abstract Note"}
    issues = pl.Series("Issue", ["1-2", *map(str, range(TRAIN.height - 1))])
    TRAIN.with_columns(issues).filter(y=0).drop("y").rename(own).write_csv("out.csv")
    Path("in.ris").write_text(as_ris(TRAIN.filter(y=1)))
    Path("r.toml").write_text(as_toml(only("words")))
    run("fit", "--included", "in.ris", "--excluded", "out.csv", "--out", "m", "--recipe", "r.toml")
    NEW.drop("y").rename(own).write_csv("new.csv")
    run("predict", "m", "new.csv", "--out", "ranked.ris")
    assert set(oddsmith.read("ranked.ris")["abstract"]) == set(NEW["abstract"])
    record = "TY  - JOUR\nTI  - Naps\nAD  - A\nSN  - 1\nAD  - B\nSN  - 2\nZZ  - odd\nAB  - c\n"
    Path("new.ris").write_text(record + "ER  - \n")
    run("predict", "m", "new.ris", "--out", "ranked.ris")
    assert Path("ranked.ris").read_text().startswith(record + "N1  - oddsmith rank 000001")


def test_from_screened_exports_to_a_ranked_list(run):
    kept, dropped = TRAIN.filter(y=1), TRAIN.filter(y=0)
    Path("in.ris").write_text(as_ris(kept))
    Path("in.nbib").write_text(as_pubmed(kept.head(9)))
    Path("out.txt").write_text(as_pubmed(dropped))
    Path("rest.ris").write_text(as_ris(pl.concat([NEW, NEW.head(5)])))
    Path("quick.toml").write_text(as_toml(small("auto")))
    exports = "--included", "in.ris", "--included", "in.nbib", "--excluded", "out.txt"
    assert "WSS@95" in run("fit", *exports, "--out", "m", "--recipe", "quick.toml")
    summary = json.loads(run("inspect", "m", "--json"))
    assert (summary["rows"], summary["positives"]) == (TRAIN.height, kept.height)
    assert [n for n, kind in summary["columns"].items() if kind != "ignored"] == [
        "title",
        "abstract",
    ]
    run("predict", "m", "rest.ris", "--out", "ranked.ris")
    run("predict", "m", "rest.ris", "--out", "ranked.csv", "--ranked")
    ranked = pl.read_csv("ranked.csv")
    assert ranked["probability"].is_sorted(descending=True)
    assert oddsmith.read("ranked.ris")["title"].equals(ranked["title"])
    assert ranked.height == NEW.height
    assert ranked.head(15).join(NEW, "title")["y"].mean() > 0.7
