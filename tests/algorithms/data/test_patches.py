import typing

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from algorithms.data.patches import Patches, Shipped
from algorithms.data.samples import NoisyImage
from netsim import InputError, Setting
from netsim.experiment.interfaces import Evaluation

PIXELS = np.random.default_rng(0).integers(256, size=(43, 33), dtype=np.uint8)


def load(hosted=range(4), **keys):
    source = Patches.parse({"size": 4, "samples_per_site": 50, **keys})
    return source.load(Setting((0, 1, 2, 3), 1, Evaluation(), hosted))


def places(rows, image):
    """Where in the image each patch is from, as (top, left)."""
    windows = sliding_window_view(image, (4, 4)).reshape(40, 30, 16)
    windows = windows - windows.mean(axis=2, keepdims=True)
    return [tuple(np.argwhere(np.abs(windows - row).max(axis=2) < 1e-12)[0]) for row in rows]


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def test_patches_come_from_the_noisy_image_and_no_place_twice(photo):
    data = load(path=photo, noise=0.2)
    assert np.array_equal(data.clean, PIXELS / 255)
    assert np.std(data.noisy - data.clean) == pytest.approx(0.2, rel=0.06)
    rows = np.concatenate([*data.local.values(), *data.held_out.values()])
    assert len(set(places(rows, data.noisy))) == 4 * 55
    assert np.array_equal(load([3], path=photo, noise=0.2).local[3], data.local[3])


def test_a_site_sees_only_its_strip(photo):
    data = load(path=photo, view="strip")
    assert not isinstance(data, NoisyImage)
    for index, rows in data.local.items():
        assert {top // 10 for top, _ in places(rows, PIXELS / 255)} == {index}


@pytest.mark.parametrize("form", ["RGB", "RGBA", "P", "16 bits", "turned"])
def test_an_image_is_the_same_however_it_was_saved(tmp_path, form):
    image, exif = Image.fromarray(PIXELS), Image.Exif()
    if form == "16 bits":
        image = Image.fromarray(PIXELS.astype(np.uint16) * 257)
    elif form == "turned":
        image, exif[0x0112] = Image.fromarray(np.rot90(PIXELS)), 6
    else:
        image = image.convert(form)
    image.save(tmp_path / "photo.png", exif=exif)
    assert np.allclose(load(path=tmp_path / "photo.png", noise=0.1).clean, PIXELS / 255)


def test_a_pgm_of_16_bits_loads_and_a_tiff_of_32_does_not(tmp_path):
    deep = PIXELS.astype(">u2") * 200
    (tmp_path / "a.pgm").write_bytes(b"P5 33 43 65535\n" + deep.astype(">u2").tobytes())
    assert np.array_equal(load(path=tmp_path / "a.pgm", noise=0.1).clean, deep / 65535)
    Image.fromarray(PIXELS.astype(np.int32)).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="no picture with a known white"):
        load(path=tmp_path / "a.tif")


@pytest.mark.parametrize("image", typing.get_args(Shipped))
def test_each_named_image_is_inside_scikit_image(image):
    pytest.importorskip("skimage")
    data = load(image=image)
    assert data.files[0].parts[-3:] == ("skimage", "data", f"{image}.png")
    assert data.local[0].shape == (50, 16)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"image": "camera"}, "either image or path"),
        ({"size": 34}, "size: 34 does not fit"),
        ({"stride": 5}, "stride: should be at most size"),
        ({"samples_per_site": 290}, "needs 319 patches.* only 300"),
        ({"noise": 25}, "noise: .*less than or equal to 1"),
        ({"path": __file__}, "path: can't read .* as an image"),
        ({"path": "nowhere.png"}, "No such file"),
    ],
)
def test_mistakes_are_named(photo, keys, message):
    with pytest.raises(InputError, match=message):
        load(**{"path": photo, **keys})
