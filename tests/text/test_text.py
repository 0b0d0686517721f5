import json
import os
import re
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from papers import papers
from scenarios import only, small
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score

import oddsmith
from oddsmith import Classifier, OddsmithError, decisions
from oddsmith.recipes import load_recipe, schema
from oddsmith.text import clean, encoder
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
    pytest.importorskip("gensim")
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


def protobuf(*fields):
    """Messages of under 128 bytes, from pairs of a field's number and its value."""
    parts = [(tag, v.encode() if isinstance(v, str) else v) for tag, v in fields]
    return b"".join(
        bytes([tag << 3, v]) if isinstance(v, int) else bytes([tag << 3 | 2, len(v)]) + v
        for tag, v in parts
    )


def test_weights_beside_the_onnx_file_are_pinned_too_and_telemetry_is_off(tmp_path, monkeypatch):
    def value(name, kind):
        return protobuf((1, name), (2, protobuf((1, protobuf((1, kind))))))

    place = protobuf((1, "location"), (2, "weights"))
    node = protobuf((1, "w"), (1, "input_ids"), (2, "h"), (4, "Gather"))
    tensor = protobuf((1, 2), (1, 2), (2, 1), (8, "w"), (13, place), (14, 1))
    graph = protobuf((1, node), (5, tensor), (11, value("input_ids", 7)), (12, value("h", 1)))
    (tmp_path / "model.onnx").write_bytes(protobuf((1, 8), (7, graph), (8, protobuf((2, 13)))))
    words = {"type": "WordLevel", "vocab": {"a": 0, "b": 1}, "unk_token": "a"}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"version": "1.0", "model": words}))
    np.eye(2, dtype="<f4").tofile(tmp_path / "weights")
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    found = encoder.Encoder.find(schema.Encoder(model=str(tmp_path)))
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    assert found.transform(pl.Series(["b"])).tolist() == [[0, 1]]
    np.ones(4, "<f4").tofile(tmp_path / "weights")
    encoder._opened.cache_clear()
    with pytest.raises(OddsmithError, match="not the one"):
        found.transform(pl.Series(["b"]))
