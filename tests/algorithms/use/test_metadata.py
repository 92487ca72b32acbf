"""What a file holds beside its values stays when they change, or its loss is refused by name."""

import io
import re
import struct
import zipfile
from dataclasses import replace
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import scipy.io
import soundfile
import tifffile
from openpyxl.chart import LineChart, Reference
from PIL import Image, PngImagePlugin

from algorithms.data import reading, writing
from algorithms.data.layout import Layout
from netsim import InputError
from tests.algorithms.use.test_round_trip import PATCH, ROWS, WINDOW, numbers


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rewritten(name, out, keys=PATCH, change=np.flip, lossy=False):
    layout = Layout.parse(keys)
    recording = layout.named(reading.read(Path(name), layout))
    Path(out).unlink(missing_ok=True)
    writing.write(replace(recording, values=change(recording.values).copy()), Path(out), lossy)
    return Path(out)


def png_chunk(name, content):
    PngImagePlugin.putchunk(chunk := io.BytesIO(), name, content)
    return chunk.getvalue()


def png(pixels, before=b"", after=b""):
    """With those chunks on either side of its pixels."""
    plain = imagecodecs.png_encode(pixels)
    Path("x.png").write_bytes(plain[:33] + before + plain[33:-12] + after + plain[-12:])


CHUNKS = {
    b"bKGD": bytes([0, 1, 0, 2, 0, 3]),
    b"sBIT": bytes([5, 6, 5]),
    b"tIME": struct.pack(">H5B", 2020, 2, 29, 12, 0, 0),
    b"cICP": bytes([1, 13, 0, 1]),
    b"miNe": b"of no standard",
}


@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_a_png_keeps_every_chunk_in_its_place(kind):
    before = b"".join(png_chunk(*own) for own in CHUNKS.items())
    after = png_chunk(b"tEXt", b"Title\0Skagen")
    png(pixels := numbers(kind, 6, 8, 3), before, after)
    content = rewritten("x.png", "out.png").read_bytes()
    assert content[33:].startswith(before)
    assert content[:-12].endswith(after)
    np.testing.assert_array_equal(imagecodecs.png_decode(content), np.flip(pixels))


@pytest.mark.parametrize("name", CHUNKS)
def test_no_other_format_drops_a_chunk_in_silence(name):
    png(numbers("u1", 6, 8, 3), png_chunk(name, CHUNKS[name]))
    with pytest.raises(InputError, match=f"lose the input's {name.decode()} chunk; write .png"):
        rewritten("x.png", "out.tif")


def test_chunks_that_describe_the_old_pixels_are_not_copied():
    """A screenshot's index goes unsaid, but not a signature."""
    png(numbers("u1", 6, 8, 3), png_chunk(b"iDOT", bytes(28)))
    assert b"iDOT" not in rewritten("x.png", "out.png").read_bytes()
    png(numbers("u1", 6, 8, 3), png_chunk(b"caBX", b"signed"))
    with pytest.raises(InputError, match="lose the input's caBX chunk"):
        rewritten("x.png", "out.png")
    assert b"caBX" not in rewritten("x.png", "out.png", lossy=True).read_bytes()


def test_a_photograph_keeps_its_exif_as_it_is_and_names_other_segments():
    exif, image = Image.Exif(), Image.fromarray(numbers("u1", 6, 8, 3))
    exif[0x010F] = "a camera"
    image.save("x.jpg", exif=(saved := exif.tobytes() + b"a maker's note"), xmp=b"<x/>")
    for out in ("out.png", "out.webp"):
        with Image.open(rewritten("x.jpg", out)) as written:
            assert (written.info["exif"].endswith(saved[6:]), written.info["xmp"]) == (1, b"<x/>")
    image.save("x.jpg", extra=b"\xff\xec\0\x07Ducky")
    with pytest.raises(InputError, match="lose the input's APP12 segment"):
        rewritten("x.jpg", "out.png")


def test_a_pgm_keeps_its_comments():
    Path("x.pgm").write_bytes(b"P5\n# plate 7\n2 2\n255\nabcd")
    assert rewritten("x.pgm", "out.pgm").read_bytes() == b"P5\n# plate 7\n2 2\n255\ndcba"
    with pytest.raises(InputError, match="lose the input's comments"):
        rewritten("x.pgm", "out.png")


def test_a_bmp_need_not_state_a_resolution():
    Image.fromarray(numbers("u1", 6, 8, 3)).save("x.bmp", dpi=(0, 0))
    with Image.open(rewritten("x.bmp", "out.png")) as written:
        np.testing.assert_array_equal(written, np.flip(numbers("u1", 6, 8, 3)))


def tags(path):
    """Of every page, but for those that say where its pixels are."""
    with tifffile.TiffFile(path) as file:
        places = ("Offsets", "ByteCounts")
        return [
            {tag.code: tag.value for tag in page.tags if not tag.name.endswith(places)}
            for page in file.pages
        ]


@pytest.mark.parametrize(
    "coding",
    [
        {},
        {"compression": "lzw", "predictor": True, "rowsperstrip": 5},
        {"compression": "zlib", "tile": (16, 16)},
        {"compression": "packbits"},
    ],
)
@pytest.mark.parametrize("longer", [True, False])
def test_each_page_of_a_tiff_keeps_its_own_tags(coding, longer):
    old, new = (numbers("u2", 3, 20, 24) * factor for factor in (not longer, longer))
    with tifffile.TiffWriter("x.tif", byteorder=">") as file:
        for n, page in enumerate(old):
            makers = [(65000 + n, "d", 1, n / 8, False), (33550, "d", 3, (n, 1, 0), False)]
            own = {"description": f"at {n} s", "resolution": (n + 1, 1), "extratags": makers}
            file.write(page, metadata=None, **own, **coding)
    out = rewritten("x.tif", "out.tif", change=lambda _: new)
    assert tags(out) == tags("x.tif")
    with Image.open(out) as image:
        for number, page in enumerate(new):
            image.seek(number)
            np.testing.assert_array_equal(image, page)


def test_a_tag_that_only_a_later_page_has_is_named():
    with tifffile.TiffWriter("x.tif") as file:
        for stated in ([], [(315, "s", 0, "an artist", False)]):
            file.write(numbers("u1", 6, 8), metadata=None, extratags=stated)
    with pytest.raises(InputError, match=r"lose the input's Artist tag; write \.tif"):
        rewritten("x.tif", "out.npy")


def test_a_tiff_of_jpeg_strips_is_written_exactly():
    pixels = numbers("u1", 16, 16, 3)
    tifffile.imwrite("x.tif", pixels, compression="jpeg", datetime="2020:02:29 12:00:00")
    with Image.open(rewritten("x.tif", "out.tif", change=lambda _: pixels)) as image:
        np.testing.assert_array_equal(image, pixels)
        assert image.tag_v2[306] == "2020:02:29 12:00:00"


def test_a_microscopes_tiff_is_kept_unless_its_pixels_would_have_to_move():
    def save(**coding):
        own = [(51123, "s", 0, '{"Exposure-ms": 10}', False)]  # Micro-Manager's
        tifffile.imwrite("x.tif", numbers("u2", 6, 8), metadata=None, extratags=own, **coding)

    save()
    assert tags(rewritten("x.tif", "out.tif"))[0][51123] == {"Exposure-ms": 10}
    save(compression="zlib")
    with pytest.raises(InputError, match="lose the input's MicroManagerMetadata tag"):
        rewritten("x.tif", "out.tif")


def test_a_pyramid_is_refused_since_its_levels_would_show_the_old_picture():
    with tifffile.TiffWriter("x.tif") as file:
        file.write(pixels := numbers("u1", 32, 32), subifds=1)
        file.write(pixels[::2, ::2], subfiletype=1)
    with pytest.raises(InputError, match="lose the input's smaller copies"):
        rewritten("x.tif", "out.tif")
    assert len(tags(rewritten("x.tif", "out.tif", lossy=True))) == 1


def test_a_stack_of_volumes_keeps_its_shape_in_a_new_tiff():
    np.save("x.npy", values := numbers("i2", 2, 5, 6, 8))
    out = rewritten("x.npy", "out.tif", {"patch": (2, 2, 2)})
    np.testing.assert_array_equal(tifffile.imread(out), np.flip(values), strict=True)


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_24", "FLOAT"])
@pytest.mark.parametrize("name", [b"cue ", b"bext", b"guan"])
def test_a_wav_keeps_its_markers_and_a_flac_says_that_it_would_not(name, subtype):
    soundfile.write("x.wav", numbers("i2", 40, 2) / 2**15, 8000, subtype)
    chunk, plain = name + (604).to_bytes(4, "little") + bytes(604), Path("x.wav").read_bytes()
    size = (len(plain) - 8 + 2 * len(chunk)).to_bytes(4, "little")
    Path("x.wav").write_bytes(b"RIFF" + size + plain[8:36] + chunk + plain[36:] + chunk)
    out = rewritten("x.wav", "out.wav", WINDOW)
    assert out.read_bytes().count(chunk) == 2
    np.testing.assert_array_equal(soundfile.read(out)[0], np.flip(soundfile.read("x.wav")[0]))
    with pytest.raises(InputError, match=f"input's {name.decode().strip()} chunk; write .wav"):
        rewritten("x.wav", "out.aiff", WINDOW)


def test_a_flac_keeps_tags_that_its_library_does_not_know():
    with soundfile.SoundFile("x.flac", "w", 8000, 1, "PCM_16") as file:
        file.album, file.artist = "Dawn", "Bubo"
        file.write(values := numbers("i2", 400))
    Path("x.flac").write_bytes(Path("x.flac").read_bytes().replace(b"artist=", b"animal="))
    out = rewritten("x.flac", "out.flac", WINDOW)
    assert b"animal=Bubo" in out.read_bytes()
    np.testing.assert_array_equal(soundfile.read(out, dtype="int16")[0], np.flip(values))
    for out, lost in {"out.wav": "animal tag", "out.aiff": "album tag, animal tag"}.items():
        with pytest.raises(InputError, match=f"lose the input's {lost}; write .flac"):
            rewritten("x.flac", out, WINDOW)


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(tuple(row))
    (chart := LineChart()).add_data(Reference(book.active, 1, 2, 1, 3))
    book.active.add_chart(chart)
    book.save("x.xlsx")
    with zipfile.ZipFile("x.xlsx", "a") as parts:
        parts.writestr("docMetadata/LabelInfo.xml", "<confidential/>")


def cells(path):
    return list(openpyxl.load_workbook(path).active.values)[1:]


def test_a_workbook_keeps_every_part_and_every_digit():
    workbook("ab", (None, 2.5), (1.5, None))
    new = np.array([[0.1 + 0.2, 2.5], [-1e-300, 7]])
    out = rewritten("x.xlsx", "out.xlsx", ROWS, lambda _: new)
    assert cells(out) == list(map(tuple, new))
    with zipfile.ZipFile("x.xlsx") as old, zipfile.ZipFile(out) as written:
        differing = [name for name in old.namelist() if old.read(name) != written.read(name)]
    assert differing == ["xl/worksheets/sheet1.xml"]


def test_formulas_stay_but_their_results_would_be_those_of_the_old_values():
    workbook("abc", (1.5, 2.5, "=A2+B2"), (3.5, 4.5))
    with zipfile.ZipFile("x.xlsx") as old, zipfile.ZipFile("summed.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"</f>.*?</c>", b"</f><v>4</v></c>", old.read(name)))
    keys = {"columns": ["a", "b"]}
    with pytest.raises(InputError, match="lose the input's formulas' stored results"):
        rewritten("summed.xlsx", "out.xlsx", keys)
    out = rewritten("summed.xlsx", "out.xlsx", keys, lossy=True)
    assert cells(out) == [(4.5, 3.5, "=A2+B2"), (2.5, 1.5, None)]
    assert openpyxl.load_workbook(out, data_only=True).active["C2"].value is None
    with pytest.raises(InputError, match="has a formula in C2"):
        rewritten("summed.xlsx", "out.xlsx", ROWS, lambda old: old + 1, lossy=True)


def test_an_error_in_a_workbook_is_no_missing_value():
    workbook("ab", (1.5, "#N/A"), (2.5, 3))
    assert np.isnan(reading.read(Path("x.xlsx"), Layout()).values[0, 1])
    workbook("ab", (1.5, 2), (2.5, "#DIV/0!"))
    with pytest.raises(InputError, match=r"row 3, column 2 \(b\): '#DIV/0!' is not a finite"):
        reading.read(Path("x.xlsx"), Layout())


def test_a_gap_in_a_workbooks_signal_is_filled_in_its_own_row():
    workbook((), ("a",), (1.5,), (), (2.5,), (3.5,), (None,))
    out = rewritten("x.xlsx", "out.xlsx", WINDOW, lambda old: np.nan_to_num(old, nan=2))
    assert cells(out) == [("a",), (1.5,), (2,), (2.5,), (3.5,)]


def test_parquet_keeps_what_its_schema_states():
    table = pyarrow.table({"a": [1.5, 2], "b": [3.5, 4]}, metadata={"probe": "7"})
    pyarrow.parquet.write_table(table, "x.parquet")
    out = rewritten("x.parquet", "out.parquet", ROWS)
    assert pyarrow.parquet.read_schema(out).metadata == {b"probe": b"7"}
    with pytest.raises(InputError, match="lose the input's Parquet metadata"):
        rewritten("x.parquet", "out.csv", ROWS)


def test_complex_variables_of_matlab_are_neither_read_as_real_nor_changed():
    values, spectrum = numbers("f8", 3, 4), numbers("f8", 3, 4) * 1j
    scipy.io.savemat("x.mat", {"k": spectrum, "x": values, "s": {"k": spectrum, "x": values}})
    written = scipy.io.loadmat(rewritten("x.mat", "out.mat", {"variable": "x"}))
    np.testing.assert_array_equal([written["x"], written["k"]], [np.flip(values), spectrum])
    with pytest.raises(InputError, match="complex128, and not real numbers"):
        rewritten("x.mat", "out.mat", {"variable": "k"})
    with pytest.raises(InputError, match=r"lose the input's field s\.k"):
        rewritten("x.mat", "out.mat", {"variable": "s.x"})


def test_nifti_keeps_its_extensions():
    image = nibabel.Nifti1Image(numbers("i2", 5, 6, 7), np.eye(4))
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"b=1000"))
    image.to_filename("x.nii")
    written = nibabel.load(rewritten("x.nii", "out.nii.gz"))
    assert written.header.extensions == image.header.extensions
