import json
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from papers import as_pubmed, as_ris, papers
from scenarios import only, small
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score

import oddsmith
from oddsmith import Classifier, OddsmithError, decisions
from oddsmith.data.references import first_copies
from oddsmith.recipes import as_toml, load_recipe, schema
from oddsmith.text import clean
from oddsmith.text.terms import Vocabulary, hashed_terms
from oddsmith.text.views import View

TRAIN, NEW = papers(500), papers(300, 1)


def new_auc(model, rows=NEW):
    return roc_auc_score(rows["y"], model.predict_proba(rows)[:, 1])


def terms_slowly(text, unit):
    if unit == "characters":
        runs = [
            (s, n) for s in range(len(text)) for n in ((1, 2, 3) if text[s] == "猫" else (3, 4, 5))
        ]
        return [text[s : s + n].replace("\n", " ") for s, n in runs if s + n <= len(text)]
    words, terms = re.findall("猫|[abé1]+", text), []
    for place, word in enumerate(words):
        terms += [word] + [(words[place - 1], word)] * (unit == "pairs" and place > 0)
    return terms


@pytest.mark.parametrize("unit", ["words", "pairs", "characters"])
@given(st.lists(st.text("abé1 ,\n猫", max_size=14), min_size=1, max_size=4))
def test_hashed_terms_match_their_definition(unit, texts):
    expected = [terms_slowly(text, unit) for text in texts]
    hashes, ends, _ = hashed_terms(texts, unit)
    assert np.diff(ends, prepend=0).tolist() == list(map(len, expected))
    flat = [term for terms in expected for term in terms]
    assert len(set(zip(flat, hashes, strict=True))) == len(set(flat)) == len(set(hashes))


def test_tf_idf_agrees_with_scikit_learn():
    texts = TRAIN["abstract"].drop_nulls().head(80)
    ours = Vocabulary.fit(texts, "pairs", 10**6).matrix(texts, True)
    oracle = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, min_df=2, max_df=0.95)
    theirs = oracle.fit_transform(texts)
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_cleaning():
    written = ["The <i>Café</i> trial: 120 patients &amp; THEIR  doses.", None]
    assert clean(written).to_list() == ["cafe trial patients doses", ""]


def test_work_saved_at_95_percent_recall():
    labels = np.zeros(200)
    labels[[*range(18), 39, 150]] = 1
    assert decisions.work_saved(decisions.curve(-np.arange(200), labels)) == pytest.approx(0.75)


def test_auto_finds_text_and_names_the_terms_that_mattered():
    model = Classifier(small("auto")).fit(TRAIN.drop("y"), TRAIN["y"])
    assert model.summary_["columns"] == {"title": "text", "abstract": "text"}
    assert new_auc(model) > 0.9
    best = NEW[np.argsort(-model.predict_proba(NEW)[:, 1])[:10]]
    assert model.reasons(best, 1)["reason_1"].str.contains("overdue|arrears").all()


def test_chinese_needs_no_spaces():
    signs = str.maketrans(
        "abcdefghijklmnopqrstuvwxyz", "".join(map(chr, range(0x4E00, 0x4E1A))), " "
    )
    train, new = (
        rows.with_columns(pl.col(pl.String).map_elements(lambda text: text.translate(signs)))
        for rows in (TRAIN, NEW)
    )
    assert new_auc(Classifier(small("auto")).fit(train.drop("y"), train["y"]), new) > 0.88


def test_without_the_extra_auto_still_reads_text_and_a_recipe_says_what_to_install(monkeypatch):
    for module in ("onnxruntime", "gensim", "umap"):
        monkeypatch.setitem(sys.modules, module, None)
    model = Classifier(time_budget=20).fit(TRAIN.drop("y"), TRAIN["y"])
    assert new_auc(model) > 0.9
    assert any(".[text]" in note for note in model.summary_["notes"])
    with pytest.raises(OddsmithError, match=r"pip install .*\[text\]"):
        Classifier("paper-screening").fit(TRAIN.drop("y"), TRAIN["y"])


def test_the_recipe_has_the_methods_148_columns_for_each_text():
    assert sum(view.size for view in load_recipe("paper-screening").text.views) == 148


def test_umap_of_named_vectors_places_a_row_whatever_its_batch(tmp_path):
    texts, rng = TRAIN["abstract"].fill_null(""), np.random.default_rng(0)
    words = sorted(set(" ".join(texts).split()))
    vectors = rng.normal(size=(len(words), 8)) + 9 * np.isin(words, ["overdue", "arrears"])[:, None]
    lines = (" ".join([word, *map(str, row)]) for word, row in zip(words, vectors, strict=True))
    (tmp_path / "words.vec").write_text("\n".join([f"{len(words)} 8", *lines]))
    asked = schema.View(source="word2vec", reduce="umap", size=2)
    view = View.fit(texts, asked, str(tmp_path / "words.vec"), 0)
    new = NEW["abstract"].fill_null("")
    places = view.transform(new)
    np.testing.assert_allclose(view.transform(new[3:4]), places[3:4], atol=1e-5)
    assert max(abs(roc_auc_score(NEW["y"], axis) - 0.5) for axis in places.T) > 0.25
    assert len(view.checksum) == 64


def test_the_encoder_is_pinned_and_ignores_the_batch(tmp_path):
    from huggingface_hub import try_to_load_from_cache

    asked = schema.Encoder()
    if not isinstance(try_to_load_from_cache(asked.model, "onnx/model_quantized.onnx"), str):
        pytest.skip("the encoder has not been downloaded")
    animals, money = (
        ["dog", "cat", "horse", "sheep", "rabbit"],
        ["loan", "tax", "bond", "rent", "debt"],
    )
    texts = [f"this is about the {w} number {n} of ours" for w in animals + money for n in range(8)]
    model = Classifier(only("sentences"), encoder=asked.model)
    model.fit(pl.DataFrame({"text": texts}), [1] * 40 + [0] * 40).save(tmp_path / "m")
    loaded, new = (
        oddsmith.load(tmp_path / "m"),
        pl.DataFrame({"text": ["a goat", "a mortgage", None] * 4}),
    )
    scores = loaded.predict_proba(new)[:, 1]
    assert scores[0] > scores[1]
    assert loaded.score_record({"text": "a goat"}).probability == pytest.approx(scores[0], abs=1e-9)
    assert len(loaded.summary_["encoder"]["revision"]) == 40


def test_copies_are_found_by_doi_pmid_or_title():
    long = "A randomised trial of something useful"
    records = [
        (long, None, None),
        (long.upper() + ".", "10.1/A", None),
        ("Another spelling", "https://doi.org/10.1/a", "7"),
        ("A third", None, "7"),
        ("Editorial", None, None),
        ("Editorial", None, None),
    ]
    frame = pl.DataFrame(records, ["title", "doi", "pmid"], orient="row")
    assert first_copies(frame).tolist() == [0, 0, 0, 0, 4, 5]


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
