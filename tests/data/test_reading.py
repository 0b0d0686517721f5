"""Files as people save them give the clean file's rows, or a message."""

import gzip
import re
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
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
    "notes in several cells": "Made,on,Monday,\nby,the,,team\n\n" + TEXT,
    "totals in two rows": TEXT + "\n\nTotal funded: 123,,,\nTotal withdrawn: 0,,,\n",
    "short remarks at the end": TEXT + "\nFigures are provisional\nSource: the loan book\n",
    "a count of rows": TEXT + "(60 rows affected)\n",
    "a total and a mean": TEXT + "Total,2212.5,,30\nAverage,36.9,,0.5\n",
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
        ("cp932", ["フィリピン", "ジブラルタル", "ギニア"]),
        ("cp1250", ["Łódź", "Wrocław", "Gdańsk"]),
        ("cp1251", ["Москва", "Казань", "Самара"]),
        ("cp1252", ["in £", "in €", "in $"]),
    ],
)
def test_an_encoding_is_detected_and_named(tmp_path, encoding, cities):
    rows = [[*row[:2], cities[n % 3], row[3]] for n, row in enumerate(ROWS)]
    path = saved(tmp_path, "\n".join(lines(rows=rows)).encode(encoding))
    with pytest.warns(UserWarning, match="--encoding"):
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
    with pytest.warns(UserWarning, match="a row of totals"):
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
    assert delimited._count(text.encode() * 9999, ",") == text.count(",") * 9999


def test_pieces_end_outside_quotes(tmp_path, monkeypatch):
    table = CLEAN.with_columns(pl.col("city") + ',\n"far" away')
    monkeypatch.setattr(delimited, "PIECE_BYTES", 100)
    assert_frame_equal(oddsmith.read(saved(tmp_path, table.write_csv())), table)


def test_a_firm_called_total_is_no_row_of_totals(tmp_path):
    text = "brand,note,sold\n" + "Shell,x,1\nTotal,,2\n" * 3
    assert oddsmith.read(saved(tmp_path, text))["sold"].to_list() == [1, 2] * 3
    text = "brand,sold\n" + "Shell,5\nEsso,4\n" * 3
    assert oddsmith.read(saved(tmp_path, text + "Total,6\n")).height == 7
    assert oddsmith.read(saved(tmp_path, text + "Total,27\n")).height == 6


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
    "NGN {:,.2f}": str,
    "{:,.2f} CR": str,
    "{:.2f} zł": lambda text: text.replace(".", ","),
    "kr. {:,.2f}": lambda text: "kr." + text[3:].translate(str.maketrans(",.", ".,")),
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
    "%d%b%Y:%H:%M:%S": None,
    "%d-%b-%y %I.%M.%S.%f %p": None,
    "%Y-%m-%d-%H.%M.%S.%f": None,
    "%b %d %Y %I:%M%p": None,
    "%a %b %d %H:%M:%S UTC %Y": None,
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


def column(folder, cells):
    text = "n;x\n" + "".join(f"{n};{cell}\n" for n, cell in enumerate(cells))
    return oddsmith.read(saved(folder, text))["x"]


def test_debits_guarded_signs_and_special_missing_values(tmp_path):
    cells = ["12.50 DR", "'-3.25", "CAD -7.5", ".A", "._", "4.5"]
    assert column(tmp_path, cells).to_list() == [-12.5, -3.25, -7.5, None, None, 4.5]
    with pytest.warns(UserWarning, match="mixes 'EUR', 'USD'"):
        column(tmp_path, ["5 USD", "6 EUR"])


@pytest.mark.parametrize(
    "codes",
    [
        ["008.45", "038.9", "250.00", "401.9"],
        [*map(str, range(390, 460)), "V57", "E909"],
        [*map(str, range(85_100, 85_160)), "85123A", "85099B"],
        ["7.2.10", "7.3.12", "8.1.14"],
        ["4010-01", "4020-02", "5110-11"],
    ],
)
def test_codes_that_look_like_numbers_or_dates_stay_as_written(tmp_path, codes):
    assert column(tmp_path, codes * 5).to_list() == codes * 5


def test_padded_amounts_and_short_german_dates_are_no_codes(tmp_path):
    assert column(tmp_path, [f"{n * 7.25:07.2f}" for n in range(40)])[1] == 7.25
    days = [f"{day}.{day % 12 + 1}.21" for day in range(1, 29)]
    text = "n;x\n" + "".join(f"1;{day}\n" for day in days)
    assert oddsmith.read(saved(tmp_path, text), date_order="dmy")["x"][0] == datetime(2021, 2, 1)


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        (r'"said \"late\", then paid"', 'said "late", then paid'),
        (r'"a 5\""', 'a 5"'),
        (r'"C:\loans\"', "C:\\loans\\"),
        (r'"{""a"": ""\""b\""""}"', r'{"a": "\"b\""}'),
    ],
)
def test_quotes_after_a_backslash_are_read_as_their_writer_meant(tmp_path, cell, meant):
    table = oddsmith.read(saved(tmp_path, TEXT + f"060,1.5,{cell},1\n061,2.5,x,0\n"))
    assert table["city"].to_list()[-2:] == [meant, "x"]


def test_rs_row_names_and_odd_column_names(tmp_path):
    rows = "".join(f'"{n}"\t{20 + n}\t{n / 4}\n' for n in range(30))
    assert oddsmith.read(saved(tmp_path, '"age"\t"debt"\n' + rows, "r.txt"))["age"][3] == 23
    table = oddsmith.read(saved(tmp_path, "a\t^b$\ta\n" + rows))
    assert table.columns == ["a_1", "^b$", "a_2"]


def test_a_last_cell_of_several_lines_is_no_footer(tmp_path):
    table = oddsmith.read(saved(tmp_path, 'a,b,c\n1,2,x\n3,4,"one\n\nTotal: two"\n'))
    assert table["c"].to_list() == ["x", "one\n\nTotal: two"]


def test_each_row_is_scored_or_listed(run):
    table = loans(400).select("income", "amount", "secured", "y").rename({"income": "^a$"})
    Classifier(QUICK).fit(table[:, :3], table["y"]).save("m")
    Path("new.csv").write_text("0.5,,\n" + table[:30, :3].write_csv(include_header=False) + ",,\n")
    names = "--names", "^a$,amount,secured", "--keep", "^a$", "--reasons", 1
    assert "31 rows" in run("predict", "m", "new.csv", *names, "--out", "s.csv")
    assert Path("s.csv").read_text().startswith("^a$,probability")
    with pytest.warns(UserWarning, match=r"line 32\) with no value"):
        oddsmith.read("new.csv", names="a,b,c")


def test_files_may_differ_in_a_column_that_plays_no_part(run):
    table = loans(400).drop("chance")
    Classifier(QUICK).fit(inputs(table), table["y"]).save("m")
    table.write_csv("a.csv")
    table.drop("loan_id").with_columns(remark=pl.lit("x")).write_csv("b.csv")
    table.drop("income").write_csv("c.csv")
    assert "800 rows" in run("predict", "m", "a.csv", "b.csv", "--out", "s.csv")
    assert "income" in run("evaluate", "m", "a.csv", "c.csv", fails=True)


def test_a_folder_gives_its_partitions_and_not_its_side_files(tmp_path):
    folder = tmp_path / "run=7" / "loans"
    CLEAN.to_pandas().to_parquet(folder, partition_cols=["city", "code"])
    (folder / "_temporary").mkdir()
    CLEAN.write_parquet(folder / "_temporary" / "part.parquet")
    (folder / "._part.parquet").write_text("macOS")
    assert_frame_equal(oddsmith.read(folder).sort("code"), CLEAN, check_column_order=False)


def test_a_zone_that_is_an_offset(tmp_path):
    times = pd.to_datetime(["2021-01-01T12:00:00+05:30"])
    pd.DataFrame({"t": times}).to_parquet(tmp_path / "a.parquet")
    assert oddsmith.read(tmp_path / "a.parquet")["t"][0] == datetime(2021, 1, 1, 6, 30)


def test_a_workbook_as_people_make_it(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        lists, sheet = book.add_worksheet("Lists"), book.add_worksheet("Loans")
        for row in range(20):
            lists.write_row(row, 0, ["a", "b"])
        sheet.activate()
        lists.hide()
        sheet.merge_range("A1:E1", "Loan book")
        sheet.write_row("A2", ["branch", "rate", "amount", "ratio", "call", "note"])
        sheet.merge_range("A3:A5", "North")
        hours = book.add_format({"num_format": "[h]:mm:ss"})
        for row, rate in enumerate([2.375, "3,5", "-"], 2):
            sheet.write_row(row, 1, [rate, f"1.20{row},50", row / 2])
            sheet.write(row, 4, 1.5 if row > 2 else "-", hours)
        sheet.write_formula("D3", "=1/0", None, "#DIV/0!")
    with pytest.warns(UserWarning, match="error cells.*'ratio'"):
        table = oddsmith.read(tmp_path / "a.xlsx")
    assert table.rows() == [
        ("North", 2.375, 1202.5, None, None, None),
        ("North", 3.5, 1203.5, 1.5, 129_600, None),
        ("North", None, 1204.5, 2, 129_600, None),
    ]


def test_pandas_columns_of_any_dtype():
    table = loans(400)
    rows, age = table.select("income").to_pandas(), pd.Series(np.arange(400) % 50)
    rows = rows.assign(
        band=pd.cut(age, [0, 20, 50]),
        month=pd.period_range("2020-01", periods=50, freq="M")[age],
        sparse=age.astype(pd.SparseDtype(int, 0)),
        half=age.astype("float16"),
        raw=[b"a", b"b"] * 200,
        money=age.map(Decimal),
        tags=[["a"], []] * 200,
        wave=age * 1j,
    )
    with pytest.warns(UserWarning, match="Left out"):
        model = Classifier(QUICK).fit(rows, table["y"])
    kinds = model.summary_["columns"]
    assert [kinds[name] for name in ("band", "month", "raw", "money", "tags")] == [
        *("level", "date", "level", "number", "ignored")
    ]
    np.testing.assert_allclose(model.predict_proba(rows[:3]), model.predict_proba(rows)[:3])


@pytest.mark.parametrize(("options", "offers_levels"), [([], True), (["--time", "opened"], False)])
def test_a_bad_date_may_be_a_level_and_a_bad_time_may_not(run, options, offers_levels):
    dates = ["soon", *(f"2024-01-{1 + row % 28:02}" for row in range(99))]
    pl.DataFrame({"opened": dates, "y": [0, 1] * 50}).write_csv("a.csv")
    message = run("fit", "a.csv", "--target", "y", "--out", "m", *options, fails=True)
    assert "'soon' cannot be read as a date" in message
    assert ("--type opened:level" in message) is offers_levels
