"""Files as people save them give the clean file's rows, or a message."""

import gzip
import re
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scenarios import QUICK, inputs, loans

import oddsmith
from oddsmith import Classifier, OddsmithError
from oddsmith.data import delimited
from oddsmith.data.conversion import convert
from oddsmith.data.dates import read_dates
from oddsmith.data.levels import level_of
from oddsmith.data.spelling import Spelling
from oddsmith.decisions import parse_rule
from oddsmith.recipes import as_toml
from oddsmith.recipes.durations import seconds

ROWS = [[f"{n:03}", n * 1.25, ["Köln", "Genève", "São Paulo"][n % 3], n % 2] for n in range(60)]
HEADER = ["code", "amount", "city", "y"]
CLEAN = pl.DataFrame(ROWS, HEADER, orient="row")


def lines(separator=",", rows=ROWS):
    return [separator.join(map(str, row)) for row in (HEADER, *rows)]


def saved(folder, content, name="rows.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


TEXT = "\n".join(lines()) + "\n"
SPELLINGS = {
    "semicolons and decimal commas": "\n".join(lines(";")).replace(".", ","),
    "tabs": "\n".join(lines("\t")),
    "bars": "\n".join(lines("|")),
    "windows line ends": TEXT.replace("\n", "\r\n"),
    "old mac line ends": TEXT.replace("\n", "\r"),
    "a title": "Loans of 2024\n\n" + TEXT,
    "a padded title": "Loans of 2024,,,\n,,,\n" + TEXT,
    "empty rows": TEXT.replace("\n020", "\n\n,,,\n020") + ",,,\n\n",
    "a trailing separator": TEXT.replace("\n", ",\n"),
    "quotes": "\n".join(f'"{line}"' for line in lines('","')),
    **{name: TEXT.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=list(SPELLINGS))
def test_a_file_as_people_save_it_gives_the_clean_rows(tmp_path, content):
    assert_frame_equal(oddsmith.read(saved(tmp_path, content)), CLEAN)


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("cp932", ["東京都です", "おおさか府", "さっぽろ市"]),
        ("gbk", ["北京市朝阳区", "上海市", "广州市"]),
    ],
)
def test_japanese_and_chinese_encodings(tmp_path, encoding, cities):
    rows = [[*row[:2], cities[n % 3], row[3]] for n, row in enumerate(ROWS)]
    path = saved(tmp_path, "\n".join(lines(rows=rows)).encode(encoding))
    assert oddsmith.read(path)["city"].to_list()[:3] == cities


def test_gzip_and_workbooks(tmp_path):
    packed = gzip.compress(TEXT.encode())
    assert_frame_equal(oddsmith.read(saved(tmp_path, packed, "rows.csv.gz")), CLEAN)
    with pytest.raises(OddsmithError, match="not whole gzip"):
        oddsmith.read(saved(tmp_path, packed[:-30], "rows.csv.gz"))
    with xlsxwriter.Workbook(tmp_path / "rows.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Exported on Monday")
        sheet = book.add_worksheet("Loans")
        for number, row in enumerate([["Loans of 2024"], [], HEADER, *ROWS[:9], [], *ROWS[9:]]):
            sheet.write_row(number + 1, 1, row)
    assert_frame_equal(oddsmith.read(tmp_path / "rows.xlsx"), CLEAN)


def test_a_file_with_no_header_says_so(run, tmp_path):
    path = saved(tmp_path, "\n".join(lines(" ", [[*r[:2], "a", r[3]] for r in ROWS])[1:]), "a.data")
    assert "--names" in run("fit", path, "--target", "y", "--out", "m", fails=True)
    assert_frame_equal(oddsmith.read(path, names=HEADER).drop("city"), CLEAN.drop("city"))


@pytest.mark.parametrize("broken", ["007,1.5,Köln", "007,1.5,Köln,1,9", "007,Ltd,1.5,1"])
def test_broken_rows_are_named_by_line_and_skipped_only_when_asked(tmp_path, broken):
    path = saved(tmp_path, TEXT.replace("\n030", f"\n{broken}\n030"))
    with pytest.raises(OddsmithError, match=r"rows.csv.*line 32.*--skip-bad-rows"):
        oddsmith.read(path)
    with pytest.warns(UserWarning, match="line 32"):
        assert_frame_equal(oddsmith.read(path, skip_bad_rows=True), CLEAN)


def test_a_row_of_totals_is_left_out_with_a_notice(tmp_path):
    with pytest.warns(UserWarning, match="row of totals"):
        assert oddsmith.read(saved(tmp_path, TEXT + "Total,2212.5,,\n")).equals(CLEAN)


def test_json_lines_may_hold_pythons_nan_and_a_broken_line_is_named(tmp_path):
    text = '{"a": 1.5}\n{"a": NaN}\n{"a": 2}\n'
    table = oddsmith.read(saved(tmp_path, text, "a.jsonl"))
    assert table["a"].fill_nan(None).to_list() == [
        1.5,
        None,
        2,
    ]
    with pytest.raises(OddsmithError, match=r"a\.jsonl, data row 4"):
        oddsmith.read(saved(tmp_path, text + '{"a": 1,}', "a.jsonl"))


def test_a_levels_unicode_form_does_not_matter():
    assert level_of("Ko\u0308ln\0") == level_of("\uff2böln ") == "köln"


@given(st.text('01+,"\n.', max_size=12))
def test_the_scan_matches_its_definition(text):
    found = delimited._has_padding(np.frombuffer(text.encode(), np.uint8), ord(","))
    assert found == bool(re.search(r'[,"\n][0+]\d', text))


def test_pieces_end_outside_quotes(tmp_path, monkeypatch):
    table = CLEAN.with_columns(pl.col("city") + ',\n"far" away')
    monkeypatch.setattr(delimited, "PIECE_BYTES", 100)
    assert_frame_equal(oddsmith.read(saved(tmp_path, table.write_csv())), table)


def test_only_the_files_last_row_can_be_its_totals(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PIECE_BYTES", 8)
    text = "brand,note,sold\n" + "Shell,x,1\nTotal,,2\n" * 3 + "Shell,x,1\nTotal,,10\n"
    with pytest.warns(UserWarning, match="row of totals"):
        table = oddsmith.read(saved(tmp_path, text))
    assert table["sold"].to_list() == [1, 2, 1, 2, 1, 2, 1]


def test_missing_marks_hold_for_numbers_and_dates_but_namibia_is_a_country(tmp_path):
    text = "amount,day,country\n" + "NA,n/a,NA\n$5.50,28-feb-97,ZA\n?,-,NA\n12%,1-Mar-06,BW\n" * 5
    table = oddsmith.read(saved(tmp_path, text)).head(4)
    assert table["amount"].to_list() == [None, 5.5, None, 0.12]
    assert table["day"].to_list() == [None, datetime(1997, 2, 28), None, datetime(2006, 3, 1)]
    assert table["country"].to_list() == ["NA", "ZA", "NA", "BW"]


def test_what_is_ambiguous_gets_a_message_and_an_option(tmp_path):
    path = saved(tmp_path, "day;amount\n" + "03/04/2021;1,234\n05/06/2021;2,500\n" * 5)
    with pytest.raises(OddsmithError, match=r"column 'day', data row 1.*--date-order"):
        oddsmith.read(path, decimal=",")
    with pytest.raises(OddsmithError, match=r"column 'amount'.*--decimal"):
        oddsmith.read(path, date_order="dmy")
    assert oddsmith.read(path, date_order="dmy", decimal=",").row(0) == (
        datetime(2021, 4, 3),
        1.234,
    )


def test_a_file_to_score_may_be_spelled_another_way(run, monkeypatch):
    table = loans(500)
    table = table.with_columns(pl.col("opened").dt.truncate("1d"))
    model = Classifier(QUICK).fit(inputs(table), table["y"])
    model.save("m")
    other = inputs(table).with_columns(
        pl.col("amount").cast(pl.String).str.replace(r"\.", ",") + " €",
        pl.col("income").cast(pl.String).str.replace(r"\.", ",").fill_null("n/a"),
        pl.col("opened").dt.strftime("%d.%m.%Y"),
        " " + pl.col("region").str.to_uppercase(),
        pl.col("secured").replace_strict({True: "Yes", False: "No"}),
    )
    Path("new.csv").write_bytes(other.rename(str.upper).write_csv(separator=";").encode("cp1252"))
    monkeypatch.setattr(delimited, "PIECE_BYTES", 20_000)
    run("predict", "m", "new.csv", "--out", "scores.csv")
    expected = model.predict_proba(table)[:, 1]
    np.testing.assert_allclose(pl.read_csv("scores.csv")["probability"], expected, atol=1e-9)


def test_labels_and_levels_are_folded_but_entities_are_not(run):
    table = loans(400).drop("chance").with_row_index()
    odd = pl.col("index") % 2 == 1
    label = pl.col("y").replace_strict({1: "Bad", 0: "Good"})
    table.with_columns(
        pl.when(odd).then(label.str.to_uppercase() + " ").otherwise(label).alias("y"),
        pl.when(odd).then(pl.col("channel").str.to_uppercase()).otherwise("channel"),
        card=pl.when(odd).then(pl.lit("aB")).otherwise(pl.lit("Ab")),
    ).write_csv("train.csv")
    Path("quick.toml").write_text(as_toml(QUICK))
    roles = "--time", "opened", "--entities", "card"
    run("fit", "train.csv", "--target", "y", "--out", "m", "--recipe", "quick.toml", *roles)
    model = oddsmith.load("m")
    levels = {column.name: column.levels for column in model.model_.schema.columns}
    assert (len(levels["channel"]), sorted(levels["card"])) == (3, ["Ab", "aB"])
    assert model.summary_["positives"] == table["y"].sum()


AMOUNTS = {
    "${:,.2f} ": str,
    "{:,.2f} €": lambda text: text.translate(str.maketrans(",.", ".,")),
    "{:,.2f}": lambda text: text.replace(",", " ").replace(".", ","),
    "CHF {:,.2f}": lambda text: text.replace(",", "'"),
}


@given(st.lists(st.integers(0, 10**12), min_size=1), st.sampled_from(list(AMOUNTS)), st.booleans())
def test_written_amounts_are_read_back(cents, form, owed):
    written = [AMOUNTS[form](form.format(one / 100)) for one in cents]
    found = convert(
        pl.Series([f"({w.strip()})" if owed else w for w in written]), "number", Spelling()
    )
    assert found.to_list() == [(-one if owed else one) / 100 for one in cents]


DATES = {
    "%d-%b-%y": None,
    "%B %d, %Y %I:%M %p": None,
    "%Y/%m/%d %H:%M:%S": None,
    "%Y-%m-%dT%H:%M:%SZ": None,
    "%Y年%m月%d日": None,
    "%d.%m.%Y %H:%M": "dmy",
    "%m/%d/%y": "mdy",
}


@given(
    st.lists(st.datetimes(datetime(1969, 1, 1), datetime(2049, 12, 31)), min_size=1),
    st.sampled_from(list(DATES)),
)
def test_written_dates_are_read_back(moments, form):
    written = [moment.strftime(form) for moment in moments]
    expected = [datetime.strptime(one, form) for one in written]
    assert read_dates(pl.Series(written), DATES[form]).to_list() == expected


@given(st.integers(0, 999), st.integers(0, 999), st.integers(0, 999), st.sampled_from(["", " "]))
def test_written_durations_are_read_back(days, hours, minutes, gap):
    written = gap.join([f"{days}{gap}days", f"{hours}H", f"{minutes}m"])
    assert seconds(written) == 86_400 * days + 3600 * hours + 60 * minutes


@given(st.integers(1, 100), st.integers(0, 50))
def test_written_rules_are_read_back(percent, cost):
    assert parse_rule(f" Recall: {percent}%").value == parse_rule(f"top:{percent / 100}").value
    rule = parse_rule(f"cost:fp={cost}, fn=loan amount")
    assert (rule.alarm_cost, rule.miss_cost) == (cost, "loan amount")


@given(st.sampled_from(["", "top:", "cost:fn=", "recall:", "fbeta:"]), st.text("0159.,%-e=:hd n²"))
def test_any_other_text_is_a_rule_or_a_duration_or_a_clear_error(start, rest):
    for parse in (parse_rule, seconds):
        try:
            outcome = parse(start + rest)
        except OddsmithError as error:
            outcome = error
        assert not isinstance(outcome, OddsmithError) or (start + rest).strip() in str(outcome)


def test_more_than_a_thousand_columns(run):
    """Polars takes a generator of columns a thousand at a time, as if they were rows."""
    values = np.random.default_rng(0).random((60, 1100)).round(2)
    table = pl.DataFrame(values).with_columns(y=np.arange(60) % 3 // 2)
    table.write_csv("wide.csv")
    assert oddsmith.read("wide.csv", "wide.csv").shape == (120, 1101)
    Classifier(QUICK).fit(inputs(table).to_pandas(), table["y"]).save("m")
    run("predict", "m", "wide.csv", "--out", "s.csv", "--keep", ",".join(table.columns))
    assert pl.read_csv("s.csv").shape == (60, 1103)
