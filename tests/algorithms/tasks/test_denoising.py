import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import uniform_filter

import netsim
from algorithms.data.samples import NoisyImage
from algorithms.models.sparse import Sparse
from algorithms.models.sums import Parameters
from algorithms.tasks import denoising
from algorithms.tasks.denoising import denoise, psnr

IMAGE = np.random.default_rng(0).random((21, 17))


def denoised(data, atoms):
    return denoise(data, Sparse(atoms=len(atoms)), Parameters(atoms))


def noisy(noise, stride=1):
    return NoisyImage(
        **{"local": {}, "held_out": {}, "dim": 9, "image_shape": (3, 3)},
        **{"clean": IMAGE, "noisy": IMAGE, "noise": noise, "stride": stride},
    )


def test_psnr_is_scikit_images():
    metrics = pytest.importorskip("skimage.metrics")
    assert psnr(IMAGE**2, IMAGE) == pytest.approx(metrics.peak_signal_noise_ratio(IMAGE, IMAGE**2))


def test_patches_within_the_noise_become_their_means():
    blurred = uniform_filter(uniform_filter(IMAGE, 3), 3)
    assert np.allclose(denoised(noisy(1), np.eye(9))[2:-2, 2:-2], blurred[2:-2, 2:-2])


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_what_the_atoms_can_express_comes_back_at_every_pixel(stride, monkeypatch):
    monkeypatch.setattr(denoising, "BLOCK", 20)
    data = noisy(1e-9, stride)
    data.noisy = np.tile(IMAGE[0], (21, 1))  # vertical stripes
    contrasts = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[6], [18]])
    assert np.allclose(denoised(data, np.tile(contrasts, 3)), data.noisy)


@pytest.mark.usefixtures("rough_figures")
def test_sites_denoise_a_picture_and_the_report_shows_it(scenarios, tmp_path):
    down, right = np.indices((64, 64))
    stripes = np.where(down < 32, down // 5 % 2, right // 5 % 2)  # no site sees both directions
    Image.fromarray((50 + 150 * stripes).astype(np.uint8)).save(tmp_path / "photo.png")
    settings = {
        "topology.sites": 3,
        "data.path": tmp_path / "photo.png",
        "data.samples_per_site": 300,
        "algorithm.atoms": 24,
        "algorithm.iterations": 4,
    }
    result = netsim.run(scenarios / "denoising.yaml", set=settings, out=tmp_path / "out")
    assert result.metrics["noisy_psnr"] == pytest.approx(20, abs=0.3)
    assert result.metrics["psnr"] > max(26, result.baselines["local"]["psnr"] + 1)
    images = netsim.load(tmp_path / "out").arrays
    stored = psnr(images["denoised_image"], images["clean_image"])
    assert stored == pytest.approx(result.metrics["psnr"])
    assert {"atoms", "denoising"} <= {file.stem for file in tmp_path.glob("out/figures/*.png")}
