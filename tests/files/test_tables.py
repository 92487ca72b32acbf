import gzip
import pickle

import numpy as np
import pytest

from netsim import InputError
from netsim.files.tables import TableFormat
from netsim.network.delays import Distribution

VALUES = [[1.5, -2, 1234.25], [0.1, 5, 6e-7], [7, 8, 9]]
BODY = "1.5,-2,1234.25\n0.1,5,6e-7\n7,8,9\n"
CLEAN = "x,y,z\n" + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def numbers(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        table = TableFormat.parse(options).read_table(tmp_path / name)
        return table.numbers(range(table.width)).tolist(), table

    return numbers


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, {}),
        (BODY, {}),
        ("\ufeff" + BODY, {}),
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r"), {}),
        (CLEAN.replace("\n", "\n\n,,\n  \n"), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace(",", " , "), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "   "), {}),
        (CLEAN.replace("-2", "\N{MINUS SIGN}2"), {}),
        (CLEAN.rstrip(), {}),
        ("# x,y,z\n" + BODY, {}),
        (GERMAN, {}),
        ("sep=;\n" + GERMAN, {}),
        ('"1,5","-2","1234,25"\n"0,1","5","6e-7"\n"7","8","9"\n', {}),
        (GERMAN.replace("1234", "1.234"), {"thousands": "."}),
        (CLEAN.replace("1234.25", '"1,234.25"'), {"thousands": ","}),
        ("400,410,420\n" + BODY, {"header": True}),
        ('1,2,3,4,"5\n' + CLEAN + "sum,11,12\n", {"skip_rows": 1, "skip_footer": 1}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, options, read):
    values, table = read(text, **options)
    assert values == VALUES
    assert table.notes == []


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Readings of May\n" + CLEAN, "skipped a title, and began at row 2"),
        ("Readings,,\n,,\n" + BODY, "skipped a title"),
        ("Site A, May\nin volts\n" + CLEAN, "began at row 3"),
        ("Messung; Mai\n\n" + GERMAN, "skipped a title"),
        ("0,1,2\n" + BODY, "took these numbers for headings"),
        (CLEAN + "#1,2,3\n", "from row 5"),
        (CLEAN + "Total,11,1243\n", "skipped row 5, 'Total'"),
        (CLEAN.replace("1234.25", '"1,234.25"'), "read '1,234.25' as grouped in thousands"),
        (GERMAN.replace("1234", "1.234"), "grouped in thousands"),
        (GERMAN.replace("1234", "1\N{NO-BREAK SPACE}234"), "grouped in thousands"),
    ],
)
def test_what_is_assumed_is_noted(text, note, read):
    values, table = read(text)
    assert values == VALUES
    assert note in table.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + CLEAN.replace(",5,", ",n/a,"), r"t.csv, row 5, column 2 \(y\): 'n/a' is"),
        (CLEAN.replace("0.1", "#N/A"), "row 3, column 1 .*'#N/A'"),
        (CLEAN.replace(",5,", ",,"), "row 3, column 2 .*empty"),
        (CLEAN.replace(",5,", ",inf,"), "row 3, column 2 .*not a finite"),
        (CLEAN + "1,2\n", "row 5, column 3 .*empty"),
        (CLEAN + "1,2,3,4\n", "row 5: its 4 cells are more"),
        (CLEAN + "1,2,3\n" * 60 + "1,2,3,4,5,6\n", "row 65: its 6 cells are more"),
        (CLEAN + "Source: us\n", "row 5, .*skip_footer"),
        (BODY.replace("-2", "O.5"), "row 1, column 2: 'O.5' is not a number"),
        (BODY.replace("1.5", "NaN"), "row 1, column 1: 'NaN' is not a finite"),
        ("rtt\nn/a\n1\n2\n", "row 2, column 1 .*'n/a'"),
        ("1,,2.5\n3,,4\n", "row 1, column 2: the cell is empty"),
        ("400,410,420\n.1,.5,.2\n.3,.2,.9\n", "row 1: 400, 410, 420 are unlike .* header: true"),
        ("kind;2021;2020\na;1,5;7\nb;3;2\n", "2021, 2020 are unlike"),
        ("0.5,1,1.5,2,2.5\n" + "3,1,4,1,5\n" * 3, "may be headings"),
        ("400,410,420\n" + "3100,1400,1500\n" * 5, "may be headings"),
        ("0,1,2\n3,4,5\n", "may number the columns, or be data"),
        ("x;y\n1,234;2\n5,678;3\n", "row 2, column 1 .*may be a fraction"),
        ("x;y\n1.234;2\n5.678;3\n", 'set decimal: "." or thousands: "."'),
        ("x;y\n1,5;2\n1.50;3\n", "row 3, .*check `decimal` and `thousands`"),
        ("delay\n1,5\n2,25\n", "two columns, or one with decimal commas"),
        ("é,y\n1,2\n".encode("cp1252"), "set `encoding`"),
        (CLEAN.encode("utf-16-le"), "set `encoding`"),
    ],
)
def test_a_bad_cell_or_a_doubt_is_named(text, message, read):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("width", [2, 3, 5, 8])
def test_a_first_row_like_the_others_is_seldom_doubted(width, read):
    rng = np.random.default_rng(1)
    for rows in (rng.normal(size=(10, 20, width)), rng.integers(3, 256, size=(10, 20, width))):
        for values in rows.tolist():
            assert read("\n".join(",".join(map(str, row)) for row in values))[0] == values


def test_text_gives_back_every_bit(read):
    values = np.random.default_rng(1).normal(size=(50, 4)).tolist()
    text = "\n".join(",".join(map(repr, row)) for row in values)
    assert read(gzip.compress(text.encode()), "t.csv.gz")[0] == values


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.pkl", "pickle.npy", "pickle.npz"])
def test_nothing_is_unpickled(name, tmp_path):
    objects = np.array([[Marker(tmp_path / "ran")] * 2] * 2)
    save = {"a.npy": np.save, "a.npz": np.savez}.get(name)
    if save:
        save(tmp_path / name, objects)
    else:
        (tmp_path / name).write_bytes(pickle.dumps(objects))
    with pytest.raises(InputError, match=f"can't read .*{name}"):
        TableFormat().read_table(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["a.csv", "a.npy", "a.npz", "a.mat", "a.parquet", "a.csv.gz"])
def test_a_damaged_or_missing_file_is_bad_input(name, tmp_path):
    with pytest.raises(InputError, match=f"{name}: No such file"):
        TableFormat().read_table(tmp_path / name)
    (tmp_path / name).write_bytes(np.random.default_rng(1).bytes(500))
    with pytest.raises(InputError, match=name):
        TableFormat().read_table(tmp_path / name)


@pytest.mark.parametrize("name", ["a.csv", "a.npy", "a.npz"])
def test_a_table_that_cannot_fit_in_memory_is_refused(name, tmp_path, monkeypatch):
    save = {"a.csv": np.savetxt, "a.npy": np.save, "a.npz": np.savez_compressed}[name]
    save(tmp_path / name, np.zeros((1000, 100)))
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"total": 10**6}))
    with pytest.raises(InputError, match=f"{name}.* would need about"):
        TableFormat().read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1.5\n20\n", {}),
        ("Ping from A\nround trip\n1.5\n20\n\n", {"separator": ","}),
        ("rtt\n1.5 ms\n0.02 s\n", {}),
        ("rtt\n1,5\n20,0\n", {"decimal": ","}),
        ("when;rtt\n10:00;1500\n10:01;20000\n", {"column": "RTT", "unit": "us"}),
        ("10:00,1.5\n10:01,20\n", {"column": 2}),
    ],
)
def test_replayed_delays(text, options, tmp_path):
    (tmp_path / "d.csv").write_text(text)
    replay = Distribution.parse({"kind": "replay", "path": tmp_path / "d.csv", **options})
    assert replay.form().samples == pytest.approx((1.5e6, 20e6))


@pytest.mark.parametrize(
    ("text", "message"),
    [("rtt\n", "no delays"), ("a,b\n1,2\n", "as `column`"), ("1\n-2\n", "row 2, column 1: -2 ms")],
)
def test_bad_delays_are_named(text, message, tmp_path):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        Distribution.parse({"kind": "replay", "path": tmp_path / "d.csv"}).form()
