import functools
import gzip
import hashlib
import http.server
import struct
import threading

import numpy as np
import pytest

import netsim
from algorithms.data import mnist
from algorithms.data.mnist import FILES, Mnist
from netsim import InputError, Setting
from netsim.experiment.interfaces import Evaluation

DIGITS = (np.arange(300) % 10).astype(np.uint8)
IMAGES = np.random.default_rng(0).integers(256, size=(300, 28, 28), dtype=np.uint8)
IMAGES[:, 0, 0] = DIGITS  # so that a row tells its own label


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def load(seed=1, hosted=range(3), **keys):
    return Mnist(**keys).load(Setting((0, 1, 2), seed, Evaluation(holdout=0.2), hosted))


def pooled(table):
    return np.concatenate(list(table.values()))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    parts = IMAGES[:200], DIGITS[:200], IMAGES[200:], DIGITS[200:]
    for name, array in zip(FILES, parts, strict=True):
        (folder / f"{name}.gz").write_bytes(gzip.compress(idx(array)))
    return folder


@pytest.fixture
def mirror(folder, tmp_path, monkeypatch):
    """Serves `folder` on loopback, as if its files were MNIST. The cache starts empty."""
    sums = [hashlib.sha256((folder / f"{name}.gz").read_bytes()).hexdigest() for name in FILES]
    monkeypatch.setattr(mnist, "SHA256", sums)
    monkeypatch.setenv("NETSIM_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.requests.append(self.path)

    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_both_files_are_pooled_and_every_image_is_used_once(folder):
    data = load(path=folder, normalize=False)
    rows = np.rint(255 * np.concatenate([pooled(data.local), pooled(data.held_out)]))
    assert sorted(rows.tolist()) == sorted(IMAGES.reshape(300, -1).tolist())
    assert (data.dim, data.image_shape) == (784, (28, 28))


def test_chosen_digits_keep_their_labels_and_are_held_out_in_equal_shares(folder):
    data = load(path=folder, digits=[8, 3], samples_per_digit=15, normalize=False)
    assert data.classes == ["3", "8"]
    assert np.bincount(pooled(data.labels)).tolist() == [12, 12]
    assert np.bincount(pooled(data.held_out_labels)).tolist() == [3, 3]
    for rows, labels in (data.local, data.labels), (data.held_out, data.held_out_labels):
        assert np.allclose(255 * pooled(rows)[:, 0], np.array([3, 8])[pooled(labels)])


def test_shrinking_averages_areas(folder):
    full, half, odd = (load(path=folder, size=n, normalize=False).local[0] for n in (28, 14, 16))
    blocks = full.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4))
    assert np.allclose(half, blocks.reshape(-1, 196))
    assert np.allclose(odd.mean(axis=1), full.mean(axis=1))
    assert np.allclose(np.linalg.norm(load(path=folder, size=16).local[0], axis=1), 1)


def test_the_seed_decides_the_split_wherever_a_site_is_hosted(folder):
    assert np.array_equal(load(path=folder, hosted=[2]).local[2], load(path=folder).local[2])
    assert not np.array_equal(load(path=folder, seed=2).held_out[2], load(path=folder).held_out[2])


@pytest.mark.parametrize("separator", ["-idx", ".idx"])
def test_unpacked_files_give_the_same_data(folder, separator):
    packed = load(path=folder)
    for file in list(folder.iterdir()):
        (folder / file.stem.replace("-idx", separator)).write_bytes(
            gzip.decompress(file.read_bytes())
        )
        file.unlink()
    assert np.array_equal(pooled(load(path=folder).local), pooled(packed.local))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "can't read"),
        (b"<html>Not found</html>", "Not a gzipped file"),
        (gzip.compress(idx(IMAGES[:200]))[:5000], "ended before"),
        (gzip.compress(idx(IMAGES[:200])[:5000]), "can't read"),
        (gzip.compress(idx(DIGITS)), "not an IDX file"),
        (gzip.compress(idx(IMAGES[:7])), "each of the 200 labels"),
        (gzip.compress(struct.pack(">4I", 0x803, 2**31, 2**31, 28)), "memory"),
    ],
    ids=["empty", "web page", "cut archive", "cut data", "labels", "too few", "vast"],
)
def test_a_damaged_file_is_named(folder, content, message):
    (folder / f"{FILES[0]}.gz").write_bytes(content)
    with pytest.raises(InputError, match=message) as caught:
        load(path=folder)
    assert FILES[0] in str(caught.value)


def test_what_is_missing_is_named(folder):
    with pytest.raises(InputError, match=r"samples_per_digit: .* only 30 images of 0"):
        load(path=folder, samples_per_digit=31)
    with pytest.raises(InputError, match="is not a folder"):
        load(path=folder / f"{FILES[0]}.gz")
    (folder / f"{FILES[3]}.gz").unlink()
    with pytest.raises(InputError, match=f"neither {FILES[3]}"):
        load(path=folder)


def test_a_download_happens_once_and_again_only_for_a_damaged_file(mirror, folder, tmp_path):
    for _ in range(2):
        assert np.array_equal(load(url=mirror.url).local[0], load(path=folder).local[0])
    assert mirror.requests == [f"/{name}.gz" for name in FILES]
    (tmp_path / f"cache/mnist/{FILES[1]}.gz").write_bytes(b"damaged")
    load(url=mirror.url + "/")
    assert mirror.requests[4:] == [f"/{FILES[1]}.gz"]


@pytest.mark.parametrize("cause", ["404", "SHA256"])
def test_a_failed_download_says_what_to_do_and_keeps_nothing_bad(mirror, folder, tmp_path, cause):
    served = folder / f"{FILES[1]}.gz"
    served.unlink() if cause == "404" else served.write_bytes(b"something else")
    with pytest.raises(InputError, match=f"(?s){cause}.*set data.path to a folder"):
        load(url=mirror.url)
    assert [file.name for file in (tmp_path / "cache/mnist").iterdir()] == [f"{FILES[0]}.gz"]


def test_the_real_files_have_our_checksums_and_the_papers_counts(real_data):
    source = Mnist(path=real_data / "mnist", digits=[0, 3, 5, 8, 9], samples_per_digit=6000, size=2)
    data = source.load(Setting(tuple(range(10)), 1, Evaluation(holdout=0.1667), range(10)))
    assert np.bincount(pooled(data.labels)).tolist() == [5000] * 5
    assert np.bincount(pooled(data.held_out_labels)).tolist() == [1000] * 5
    assert {len(rows) for rows in data.local.values()} == {2500}
    assert tuple(hashlib.sha256(f.read_bytes()).hexdigest() for f in data.files) == mnist.SHA256


@pytest.mark.slow
def test_ten_sites_learn_mnist_as_well_as_one_that_has_it_all(scenarios, real_data):
    errors = []
    for seed in range(1, 6):
        settings = {"seed": seed, "data.path": real_data / "mnist"}
        result = netsim.run(scenarios / "mnist.yaml", set=settings)
        assert result.engine.fused_share == 1
        errors.append([own["error"] for own in (result.metrics, *result.baselines.values())])
    cloud, centralized, local = np.mean(errors, axis=0)
    print(f"cloud {cloud:.4f}, centralized {centralized:.4f}, local {local:.4f}")
    assert cloud < 1.05 * centralized
    assert cloud < local
