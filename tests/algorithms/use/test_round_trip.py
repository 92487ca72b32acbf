"""Every format, with no noise to remove. Their own libraries make and open the files."""

import re
import sys
from functools import partial
from pathlib import Path

import edfio
import h5py
import imagecodecs
import nibabel
import numpy as np
import pandas as pd
import pydicom
import pytest
import scipy.io
import soundfile
import tifffile
import wfdb
from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from pydicom.data import get_testdata_file

from algorithms.data import writing
from algorithms.data.files import Files
from algorithms.data.formats import every_format, suffix
from algorithms.data.gathering import read_sheet
from algorithms.data.layout import Layout
from algorithms.data.preparation import Preparation
from algorithms.models.sparse import Sparse
from algorithms.use.inputs import Reader
from algorithms.use.repairing import Repair
from algorithms.use.trained import Coding, Trained
from netsim import InputError, Setting
from netsim.experiment.interfaces import Evaluation

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
PATCH, WINDOW, ROWS = {"patch": (2, 2)}, {"window": 4}, {}
SUFFIXES = [own for form in every_format() for own in form.suffixes]


def numbers(kind, *shape):
    """Over all of the type's range."""
    rng, kind = np.random.default_rng(1), np.dtype(kind)
    if kind.kind in "fb":
        return (rng.normal(size=shape) * 3 // (3 if kind.kind == "b" else 2**-40) * 2**-40).astype(
            kind
        )
    return np.frombuffer(rng.bytes(int(np.prod(shape)) * kind.itemsize), kind).reshape(shape)


def pillow(kind, *channels, mode=None, turn=None, **options):
    def save(path):
        image, exif = Image.fromarray(numbers(kind, 6, 8, *channels)), Image.Exif()
        exif.update({0x0112: turn} if turn else {})
        image.convert(mode or image.mode).save(path, **options, **{"exif": exif} if turn else {})

    return save


def described_png(path):
    chunks, exif = PngImagePlugin.PngInfo(), Image.Exif()
    chunks.add_text("Title", "Skagen, 1906 ☀")
    chunks.add(b"gAMA", (45455).to_bytes(4))
    exif[0x010F] = "a camera"
    pillow("u1", 3, pnginfo=chunks, exif=exif, icc_profile=PROFILE, dpi=(254, 508))(path)


def pages(path):
    first, *rest = map(Image.fromarray, numbers("u1", 3, 6, 8))
    first.save(path, save_all=True, append_images=rest)


def remarked_pages(path):
    with tifffile.TiffWriter(path) as file:
        for number, page in enumerate(numbers("u1", 2, 6, 8)):
            file.write(page, description=f"at {number} s", metadata=None)


def deep_png(channels):
    return lambda path: path.write_bytes(imagecodecs.png_encode(numbers("u2", 6, 8, channels)))


def tiff(kind, *shape, photometric="minisblack", **options):
    return partial(tifffile.imwrite, data=numbers(kind, *shape), photometric=photometric, **options)


def sound(subtype, channels, title=""):
    def save(path):
        with soundfile.SoundFile(path, "w", 8000, channels, subtype) as file:
            if title:
                file.title = title
            file.write(numbers("f8" if subtype in ("FLOAT", "DOUBLE") else "i4", 400, channels))

    return save


def nifti(kind, *shape, scale=(None, None), image=nibabel.Nifti1Image):
    def save(path):
        values = numbers(kind, *shape)
        header = image.header_class(endianness=values.dtype.byteorder)
        volume = image(values, np.diag([-2, 1.5, 3, 1])[[1, 0, 2, 3]], header, dtype=values.dtype)
        volume.header.set_slope_inter(*scale)
        volume.header["descrip"] = b"a scan"
        volume.to_filename(path)

    return save


def dicom(name):
    return lambda path: path.write_bytes(Path(get_testdata_file(name, download=False)).read_bytes())


def record(*fmt, frames=None):
    def save(path):
        signals = [numbers("i1", 41 * n).astype(int) for n in frames or [1] * len(fmt)]
        signals[0][5] = wfdb.io._signal.INVALID_SAMPLE_VALUE[fmt[0]]
        names = ["ii", "v1", "v2"][: len(fmt)]
        wfdb.wrsamp(
            path.stem,
            250,
            ["mV"] * len(fmt),
            names,
            **{"e_d_signal": signals, "samps_per_frame": frames}
            if frames
            else {"d_signal": np.column_stack(signals)},
            fmt=list(fmt),
            adc_gain=[200.0 * (n + 1) for n in range(len(fmt))],
            baseline=[7] * len(fmt),
            comments=["age: 81"],
            write_dir=str(path.parent),
        )

    return save


def edf(file, signal, *rates):
    def save(path):
        signals = [
            signal(numbers("f8", 3 * rate), rate, label=f"e{n}", physical_dimension="uV")
            for n, rate in enumerate(rates)
        ]
        note = [edfio.EdfAnnotation(0.5, None, "awake")]
        file(signals, patient=edfio.Patient(name="Ibsen"), annotations=note).write(path)

    return save


def hdf5(kind, *shape, attributes=(), **options):
    def save(path):
        matlab = path.suffix == ".mat"
        with h5py.File(path, "w", userblock_size=512 * matlab) as file:
            file.create_dataset("scan/x", data=numbers(kind, *shape), **options)
            (file["scan/x"] if len(shape) == 1 else file).attrs.update(attributes)
            if matlab:
                file["rate"] = [[250.0]]
        with path.open("r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file" * matlab)

    return save


def array(kind, *shape, order="C"):
    return lambda path: np.save(path, np.asarray(numbers(kind, *shape), order=order))


TABLE = pd.DataFrame(numbers("i1", 5, 4) / 8, columns=list("abcd")).mask(np.eye(5, 4, -4) > 0)
NAMED = TABLE.assign(name=["=1+1", "-x", "a,b", 'a "b"', "two\nlines"])
SAVED = '\ufeffMålinger\r\n# by hand\r\na;b;c;d;name\r\n1,5;2;3;NA;"=1"\r\n\r\n5;6;7,25;8;x\r\n'
CASES = {
    **{f"{k}.png": (pillow(k), PATCH) for k in ("bool", "uint8", "uint16")},
    **{f"{n} channels.png": (pillow("u1", n), PATCH) for n in (2, 3, 4)},
    **{f"{n} deep channels.png": (deep_png(n), PATCH) for n in (2, 3, 4)},
    **{f"turn_{n}.png": (pillow("u1", 4, turn=n), PATCH) for n in range(2, 9)},
    "keyed.png": (pillow("u2", transparency=int(numbers("u2", 1)[0])), PATCH),
    "described.png": (described_png, PATCH),
    "palette.png": (pillow("u1", 3, mode="P"), PATCH),
    "pages.png": (pages, PATCH),
    "pages.gif": (pages, PATCH),
    "turned.jpg": (pillow("u1", 3, turn=6, icc_profile=PROFILE), PATCH),
    "cmyk.jpg": (pillow("u1", 3, mode="CMYK"), PATCH),
    "x.webp": (pillow("u1", 4, lossless=True, exact=True), PATCH),
    "x.bmp": (pillow("u1", 3), PATCH),
    "x.pgm": (pillow("u2"), PATCH),
    "x.ppm": (pillow("u1", 3), PATCH),
    **{f"{k}.tif": (tiff(k, 6, 8), PATCH) for k in ("bool", "i1", "u1", ">i2", "u2", "i4", "u4")},
    **{f"{k}.tif": (tiff(k, 6, 8), PATCH) for k in ("i8", "f2", "f4", "f8")},
    "pages.tif": (pages, PATCH),
    "stack.tif": (tiff("i2", 5, 6, 8, compression="lzw"), {"patch": (2, 2, 2)}),
    "imagej.tif": (
        tiff(
            "u2",
            2,
            3,
            2,
            6,
            8,
            imagej=True,
            metadata={"axes": "TZCYX", "spacing": 2.5, "Info": "a"},
        ),
        PATCH,
    ),
    "remarks.tif": (remarked_pages, PATCH),
    "x.ome.tif": (tiff("u2", 3, 6, 8, metadata={"axes": "ZYX", "PhysicalSizeX": 0.5}), PATCH),
    "inverted.tif": (tiff("u2", 6, 8, photometric="miniswhite"), PATCH),
    "rgb.tif": (
        tiff("u2", 6, 8, 3, photometric="rgb", iccprofile=PROFILE, resolution=(254, 508)),
        PATCH,
    ),
    "rgba.tif": (tiff("f4", 6, 8, 4, photometric="rgb"), PATCH),
    "planar.tif": (tiff("u2", 3, 6, 8, photometric="rgb", planarconfig="separate"), PATCH),
    "turned.tif": (tiff("u1", 6, 8, extratags=[(274, "H", 1, 7, False)]), PATCH),
    "tagged.tif": (tiff("u1", 6, 8, extratags=[(315, "s", 0, "an artist", True)]), PATCH),
    **{
        f"{k}.wav": (sound(k, 2), WINDOW)
        for k in ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"]
    },
    "many.wav": (sound("PCM_16", 10), WINDOW),
    "titled.flac": (sound("PCM_24", 1, "a song"), WINDOW),
    "phone.wav": (sound("ULAW", 1), WINDOW),
    "x.aiff": (sound("PCM_16", 1), WINDOW),
    "x.ogg": (sound("VORBIS", 1), WINDOW),
    "x.nii": (nifti(">i2", 5, 6, 7, scale=(0.5, -1024)), {"patch": (2, 2, 2)}),
    "x.nii.gz": (nifti("f4", 5, 6, 7, 2), {"patch": (2, 2, 2)}),
    "two.nii": (nifti("u1", 5, 6, image=nibabel.Nifti2Image), PATCH),
    **{
        name: (dicom(name), PATCH)
        for name in [
            "CT_small.dcm",
            "MR_small_implicit.dcm",
            "MR_small_bigendian.dcm",
            "MR_small_RLE.dcm",
            "MR_small_jp2klossless.dcm",
            "rtdose.dcm",
            "SC_rgb_rle_16bit_2frame.dcm",
            "SC_rgb_small_odd.dcm",
            "ExplVR_BigEnd.dcm",
        ]
    },
    **{f"r{fmt}.hea": (record(fmt, fmt, fmt), WINDOW) for fmt in ("80", "212", "16", "24", "516")},
    "files.hea": (record("16", "212"), WINDOW | {"columns": ["v1"]}),
    "rates.hea": (record("16", "16", frames=[2, 1]), WINDOW | {"columns": ["ii"]}),
    "x.edf": (edf(edfio.Edf, edfio.EdfSignal, 20, 20), WINDOW),
    "rates.edf": (edf(edfio.Edf, edfio.EdfSignal, 20, 5, 20), WINDOW | {"ignore": ["e1"]}),
    "x.bdf": (edf(edfio.Bdf, edfio.BdfSignal, 20), WINDOW),
    "x.h5": (
        hdf5("i2", 5, 6, 7, compression="gzip", attributes={"coil": "head"}),
        {"patch": (2, 2, 2)},
    ),
    "scaled.h5": (hdf5("i2", 40, attributes={"scale_factor": 0.25, "units": "mV"}), WINDOW),
    "v73.mat": (hdf5("f8", 4, 9), ROWS),
    **{f"{k}.npy": (array(k, 9, 4), ROWS) for k in ("bool", "u1", ">i4", "u8", "f2", "f8")},
    "vector.npy": (array("i2", 40), WINDOW),
    "fortran.npy": (array("f4", 3, 6, 8, order="F"), PATCH),
    "cube.npz": (partial(np.savez, x=numbers("u2", 5, 6, 4), y=["a"] * 5), {"patch": (1, 1)}),
    "labelled.npy": (array("i2", 9, 5), {"label": 2}),
    "struct.mat": (
        partial(scipy.io.savemat, mdict={"s": {"x": numbers("f4", 4, 9), "rate": 2.0}, "n": "ab"}),
        {"transpose": True},
    ),
    "x.csv": (partial(TABLE.to_csv, index=False), ROWS),
    "named.csv.gz": (partial(NAMED.to_csv, index=False), {"ignore": ["name"]}),
    "named.parquet": (NAMED.astype({"b": "f4"}).to_parquet, {"ignore": ["name"]}),
    "named.xlsx": (partial(NAMED[1:].to_excel, index=False), {"ignore": ["name"]}),
}


ONE_OF_EACH = """turn_6.png planar.tif PCM_24.wav x.nii CT_small.dcm MR_small_bigendian.dcm
rates.hea rates.edf x.bdf scaled.h5 v73.mat labelled.npy struct.mat named.csv.gz named.parquet
named.xlsx uint8.png u2.tif pages.tif imagej.tif x.nii.gz cube.npz"""
EVERY = [pytest.param(own, marks=[pytest.mark.slow] * (own not in ONE_OF_EACH)) for own in CASES]
NOWHERE = "palette.png pages.png pages.gif cmyk.jpg phone.wav"  # no format keeps all


def in_tiff(path):
    with tifffile.TiffFile(path) as file:
        page, pages = file.pages[0], None if len(file.series) == 1 else slice(None)
        stated = {"profile": page.iccprofile, "turn": page.tags.valueof(274)}
        stated |= {"artist": page.tags.valueof(315), "inverted": page.photometric == 0}
        stated |= {"imagej": file.imagej_metadata, "ome": file.ome_metadata}
        if page.tags.valueof(296, 1) > 1:
            stated["dpi"] = np.round(page.get_resolution("inch")).tolist()
        return file.asarray(key=pages), stated


def in_picture(path):
    with Image.open(path) as image:
        values, info, exif = np.asarray(image), image.info, dict(image.getexif())
        if image.format == "PNG" and image.mode[:2] in ("LA", "RG"):
            values = imagecodecs.png_decode(path.read_bytes())
        stated = {"profile": info.get("icc_profile"), "turn": exif.pop(274, None), "exif": exif}
        stated |= {key: info.get(key) for key in ("Title", "gamma", "transparency")}
        stated["dpi"] = (dpi := np.round(info.get("dpi", 0)).tolist()) not in (
            [72] * 2,
            [96] * 2,
        ) and dpi
        stated |= {"pages": getattr(image, "n_frames", 1) - 1, "mode": image.mode in ("P", "CMYK")}
        return values.astype("u2") if image.mode == "I" else values, stated


def in_sound(path):
    with soundfile.SoundFile(path) as file:
        depth = file.subtype.replace("U8", "S8").replace("VORBIS", "FLOAT")
        return file.read(), {"rate": file.samplerate, "depth": depth, "title": file.title}


def in_nifti(path):
    image = nibabel.load(path)
    return np.asarray(image.dataobj), {"header": image.header.binaryblock}


def in_dicom(path):
    data = pydicom.dcmread(path)
    anew = "ImagePixelValue|InstanceUID|ImageType|Derivation|SourceImage|PixelData|Planar"
    tags = [own for own in data if own.tag.element and not re.search(anew, own.keyword)]
    return data.pixel_array, {own.tag: own.value for own in tags}


def in_record(path):
    found = wfdb.rdrecord(path.with_suffix(""), smooth_frames=False)
    keys = ("fs", "units", "sig_name", "adc_gain", "baseline", "fmt", "comments", "init_value")
    stated = {key: getattr(found, key) for key in keys}
    return np.concatenate(found.e_p_signal), stated | {"sums": [n % 2**16 for n in found.checksum]}


def in_edf(path):
    file = (edfio.read_edf if path.suffix == ".edf" else edfio.read_bdf)(path)
    stated = {"header": path.read_bytes()[: file.bytes_in_header_record], "notes": file.annotations}
    return np.concatenate([own.data for own in file.signals]), stated


def in_arrays(path):
    found, stated = {}, {}
    if h5py.is_hdf5(path):
        with h5py.File(path) as file:
            file.visit(lambda name: found.update({name: file[name]}))
            stated = {key: it for own in (file, *found.values()) for key, it in own.attrs.items()}
            found = {name: own[()] for name, own in found.items() if isinstance(own, h5py.Dataset)}
    elif path.suffix == ".mat":
        found = {k: v for k, v in scipy.io.loadmat(path, mat_dtype=True).items() if k[0] != "_"}
        if (struct := found.pop("s", None)) is not None:
            found |= {key: struct[key].item() for key in struct.dtype.names}
    else:
        found = dict(np.load(path)) if path.suffix == ".npz" else {"x": np.load(path)}
    values = found.pop(max(found, key=lambda name: found[name].size))
    return values, stated | {name: own.tolist() for name, own in found.items()}


def in_table(path):
    if path.suffix in (".parquet", ".pq"):
        frame = pd.read_parquet(path)
    else:
        text = partial(pd.read_csv, sep="\t" if path.suffix == ".tsv" else ",", engine="pyarrow")
        read = partial(pd.read_excel if path.suffix == ".xlsx" else text, path)
        frame = read() if "a" in read(header=None).iloc[0].tolist() else read(header=None)
    names = frame.pop("name").tolist() if "name" in frame else None
    return frame.to_numpy(), {"names": names, "headed": "a" in frame, "untyped": True}


OPENERS = {
    ".tif .tiff": in_tiff,
    ".png .jpg .jpeg .gif .webp .bmp .pgm .ppm": in_picture,
    ".wav .flac .aif .aiff .ogg .mp3": in_sound,
    ".nii": in_nifti,
    ".dcm .dicom .ima": in_dicom,
    ".hea": in_record,
    ".edf .bdf": in_edf,
    ".npy .npz .mat .h5 .hdf5 .hdf": in_arrays,
    ".csv .tsv .txt .parquet .pq .xlsx": in_table,
}


def opened(path):
    """Its values as its library gives them, and what else it states."""
    return next(own for names, own in OPENERS.items() if suffix(path) in names.split())(path)


def reader(keys):
    """Of a run that was cut as `keys` say, with atoms of 4 or 8 numbers."""
    cut = {key: keys[key] for key in keys.keys() & {"patch", "window"}}
    dim = 8 if len(keys.get("patch", ())) == 3 else 4
    trained = Trained(Sparse(atoms=dim), np.eye(dim), np.zeros(0), {})
    return trained, Reader(Preparation(**cut), dim, keys)


def unchanged(source, out, keys):
    trained, files = reader(keys)
    with writing.staged(out, overwrite=False) as file:
        Repair(trained, Coding(), denoises=True, noise=0).run(files.read(source), file, None, False)


def check(name, ending, folder):
    """Whether it was written. If it was, nothing differs."""
    save, keys = CASES[name]
    source, out = folder / name.replace(">", "big "), folder / f"out{ending}"
    if not source.exists():
        save(source)
    before = set(folder.iterdir())
    try:
        unchanged(source, out, keys)
    except InputError as error:
        refusal = str(error)
    if not out.exists():
        assert refusal.startswith(out.name)
        assert set(folder.iterdir()) == before
        return False
    (values, stated), (given, wanted) = opened(out), opened(source)
    typed = not (stated.pop("untyped", False) | wanted.pop("untyped", False))
    if name == "v73.mat" and not h5py.is_hdf5(out):
        given = given.T  # as MATLAB shows it
    if name == "planar.tif" and ending == ".png":
        given = np.moveaxis(given, 0, -1)
    np.testing.assert_array_equal(values, given if typed else given.reshape(len(given), -1), ending)
    assert not typed or (values.shape, values.dtype.name) == (given.shape, given.dtype.name), ending
    assert {k: v for k, v in stated.items() if v} == {k: v for k, v in wanted.items() if v}, ending
    for file in set(folder.iterdir()) - before:
        file.unlink()
    return True


@pytest.mark.parametrize("name", CASES)
def test_a_file_comes_back_the_same_in_its_own_format(name, tmp_path):
    cannot = {*NOWHERE.split(), "turned.jpg", "x.ogg"}
    assert check(name, "".join(Path(name).suffixes), tmp_path) != (name in cannot)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_any_other_format_gives_the_same_or_says_what_it_would_lose(name, tmp_path):
    written = [ending for ending in SUFFIXES if check(name, ending, tmp_path)]
    assert written or name in NOWHERE.split()


@pytest.mark.parametrize(
    ("name", "ending", "message"),
    [
        ("turned.jpg", ".jpg", "would lose the input's exact values; write .png or .*--lossy"),
        ("described.png", ".bmp", "would lose the input's colour profile, colour rendering, EXIF"),
        ("stack.tif", ".png", "holds one picture; write .tif"),
        ("FLOAT.wav", ".flac", "would clip or round these; write .wav"),
        ("many.wav", ".flac", "at most 8 channels; write .wav"),
        ("r16.hea", ".npy", "channel names, sample rate, scale, units, WFDB header; write .hea"),
    ],
)
def test_a_refusal_says_what_would_be_lost_and_where_it_would_not(name, ending, message, tmp_path):
    CASES[name][0](tmp_path / name)
    with pytest.raises(InputError, match=message):
        unchanged(tmp_path / name, tmp_path / f"out{ending}", CASES[name][1])


@pytest.mark.parametrize("name", ONE_OF_EACH.split())
def test_one_new_value_reaches_the_file_in_physical_units(name, tmp_path):
    save, keys = CASES[name]
    save(source := tmp_path / name)
    recording = next(reader(keys)[1].read(source)).recording
    changed, first = recording.copy(), (0,) * recording.arranged().ndim
    old, new = (recording.physical().ravel()[place] for place in (0, -1))
    changed.arranged()[first] = changed.stored(recording.physical()[-1:]).ravel()[-1]
    writing.write(changed, out := tmp_path / f"out{''.join(source.suffixes)}")
    (before, _), (after, _) = opened(source), opened(out)
    (place,) = np.flatnonzero(np.nan_to_num(before) != np.nan_to_num(after))
    scale = {"CT_small.dcm": lambda own: own - 1024, "scaled.h5": lambda own: own / 4}.get(
        name, float
    )
    assert scale(before.ravel()[place]) == pytest.approx(old)
    assert scale(after.ravel()[place]) == pytest.approx(new, abs=1e-3)


@pytest.mark.parametrize("name", EVERY)
def test_learning_and_applying_get_the_same_rows(name, tmp_path):
    save, keys = CASES[name]
    save(source := tmp_path / name)
    keys = keys | {"hop": 1} if keys.keys() & {"patch", "window"} else keys
    sheet = read_sheet(source, layout := Layout.parse(keys))
    found = layout.preparation().model_copy(update=sheet.found.model_dump(exclude_defaults=True))
    (given,) = Reader(found, sheet.dim, {}, keys=keys).read(source)
    np.testing.assert_array_equal(given.rows(given.cut(None)), sheet.prepared(found), strict=True)


@pytest.mark.parametrize("turn", range(2, 9))
def test_a_picture_is_learned_from_upright(turn, tmp_path):
    pillow("u1", 3, turn=turn)(tmp_path / "x.png")
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "x.png")).convert("L")
    rows = read_sheet(tmp_path, Layout()).items
    np.testing.assert_array_equal(rows[:], np.reshape(upright, (1, -1)) / 255)


def test_text_that_is_not_restored_stays_byte_for_byte(tmp_path):
    (tmp_path / "x.csv").write_bytes(SAVED.encode())
    recording = next(reader({"ignore": ["name"]})[1].read(tmp_path / "x.csv")).recording.copy()
    recording.values[1, 0] = -0.125
    writing.write(recording, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == SAVED.replace("\n5;", "\n-0,125;").encode()


# Each format's library, and the extra that brings it.
LIBRARIES = {
    "u2.tif": ("tifffile", "images"),
    "3 deep channels.png": ("imagecodecs", "images"),
    "PCM_24.wav": ("soundfile", "sound"),
    "x.nii": ("nibabel", "medical"),
    "CT_small.dcm": ("pydicom", "medical"),
    "rates.hea": ("wfdb", "medical"),
    "x.edf": ("edfio", "medical"),
    "x.h5": ("h5py", "hdf5"),
    "v73.mat": ("h5py", "hdf5"),
    "named.parquet": ("pyarrow.parquet", "parquet"),
    "named.xlsx": ("openpyxl", "excel"),
}
DAMAGED = "x.aiff titled.flac x.ogg turned.jpg x.webp x.bmp x.pgm pages.gif stack.tif r516.hea"


@pytest.mark.parametrize("kept", [0, 0.01, 0.5])
@pytest.mark.parametrize("name", sorted({*ONE_OF_EACH.split(), *DAMAGED.split(), *LIBRARIES}))
def test_a_damaged_file_is_named(name, kept, tmp_path):
    save, keys = CASES[name]
    save(file := tmp_path / name)
    damaged = file.with_suffix(".dat") if file.suffix == ".hea" else file
    damaged.write_bytes(damaged.read_bytes()[: int(kept * damaged.stat().st_size)])
    with pytest.raises(InputError, match=str(file)):
        next(reader(keys)[1].read(file))
    with pytest.raises(InputError, match=str(file)):
        Files.parse({"path": {"a": file}, **keys}).load(Setting(("a",), 1, Evaluation(), [0]))


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_missing_extra_is_named(name, tmp_path, monkeypatch):
    (save, keys), (module, extra) = CASES[name], LIBRARIES[name]
    save(tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=f"{name}: this needs {module}, .* '{extra}' extra"):
        read_sheet(tmp_path / name, Layout.parse(keys))


@pytest.mark.parametrize("name", ["rates.edf", "x.bdf"])
def test_edf_is_the_same_when_it_is_read_and_written_in_parts(name, tmp_path, monkeypatch):
    monkeypatch.setattr("algorithms.data.formats.edf.PART", 1)
    save, keys = CASES[name]
    save(source := tmp_path / name)
    recording = next(reader(keys)[1].read(source)).recording.copy()
    recording.values[:] = recording.values[::-1].copy()
    writing.write(recording, out := tmp_path / f"out{source.suffix}")
    read = edfio.read_edf if source.suffix == ".edf" else edfio.read_bdf
    for old, new in zip(read(source).signals, read(out).signals, strict=True):
        assert new.digital.tolist() == old.digital[:: 1 if old.label == "e1" else -1].tolist()
    assert in_edf(out)[1] == in_edf(source)[1]


def test_a_pause_between_two_parts_of_an_edf_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("algorithms.data.formats.edf.PART", 1)
    CASES["x.edf"][0](file := tmp_path / "x.edf")
    file.write_bytes(file.read_bytes().replace(b"EDF+C", b"EDF+D").replace(b"+2\x14", b"+7\x14"))
    with pytest.raises(InputError, match="has pauses"):
        read_sheet(file, Layout.parse(WINDOW))
