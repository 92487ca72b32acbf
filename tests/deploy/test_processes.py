"""Each site is `netsim site` in a process and a folder of its own."""

import os
import socket
import time
from pathlib import Path

import numpy as np
import pytest

from netsim.deploy.frames import NO_LIFE, Kind, Life, write_frame
from netsim.deploy.identity import Identity, write_identity
from netsim.deploy.sent_log import read_sent
from netsim.deploy.values import Values
from tests.deploy.owners import Owners, call, eventually, sparse_samples
from tests.deploy.proxy import Proxy

pytestmark = pytest.mark.slow
SITES = ["oslo", "bergen", "tromso"]
LINE = [SITES[:2], SITES[1:]]
SMALL = {"atoms": 8, "sparsity": 2, "iterations": 5}
ANY = "--no-privacy-guarantee"


@pytest.mark.parametrize("kind", ["lean_ksvd", "relay_ksvd", "cloud_ksvd"])
def test_processes_give_the_emulators_dictionaries(tmp_path, kind):
    algorithm = {"kind": kind, **SMALL} | ({"power_iterations": 2} if kind == "cloud_ksvd" else {})
    with Owners(tmp_path, [*LINE, SITES[::2]], sparse_samples(SITES), algorithm) as owners:
        expected = owners.emulated().arrays["dictionaries"]
        for result, atoms in zip(owners.run(ANY), expected, strict=True):
            np.testing.assert_allclose(result.arrays["dictionaries"][0], atoms, atol=1e-9)


def test_private_sites_agree_and_a_second_run_differs_and_adds_up(tmp_path):
    algorithm = {"kind": "private_ksvd", **SMALL, "epsilon": 1}
    with Owners(tmp_path, LINE, sparse_samples(SITES), algorithm) as owners:
        first = owners.run()
        assert owners.start("oslo").wait() == 0
        assert "pass --overwrite" in owners.said("oslo")
        second = owners.run("--overwrite")
    atoms = [{result.arrays["dictionaries"].tobytes() for result in run} for run in (first, second)]
    assert len(atoms[0]) == len(atoms[1]) == 1
    assert atoms[0] != atoms[1]
    assert second[0].site.epsilon_of_all_runs == pytest.approx(1.45, abs=0.01)
    assert len(list((tmp_path / "oslo/out").glob("sent*.jsonl"))) == 2


@pytest.mark.parametrize(
    "algorithm",
    [
        {"kind": "private_ksvd", "iterations": 40, "epsilon": 8},
        {"kind": "lean_ksvd", "iterations": 40},
        {"kind": "relay_ksvd", "iterations": 4},
        {"kind": "cloud_ksvd", "iterations": 12, "atoms": 16, "power_iterations": 2},
    ],
    ids=lambda algorithm: algorithm["kind"],
)
def test_six_sites_finish_though_one_is_killed_and_a_connection_is_cut(tmp_path, algorithm):
    if not (ecg := Path(os.environ.get("NETSIM_DATA", "absent"), "ecg/train")).exists():
        pytest.skip("NETSIM_DATA does not name a folder that holds ecg/")
    samples = {site: np.load(ecg / f"{site}.npy") for site in range(6)}
    ring, kind = [[site, (site + 1) % 6] for site in range(6)], algorithm["kind"]
    algorithm = {"atoms": 128, "sparsity": 5, **algorithm}
    algorithm |= {"consensus": {"rounds": 3}} if kind == "cloud_ksvd" else {}
    owners = Owners(tmp_path, ring, samples, algorithm, data={"center": True}, baselines=[])
    expected = owners.emulated()

    def sent(site):
        path = tmp_path / f"{site}/out/sent.jsonl"
        return path.read_bytes().count(b'"payload"') if path.exists() else 0

    with owners, Proxy(owners.addresses[0], delay=0.01) as proxy:
        owners.listens[0], owners.addresses[0] = owners.addresses[0], proxy.address
        processes = {site: owners.start(site, ANY) for site in range(6)}
        eventually(lambda: sent(3) > expected.sites["sent"][3] / 3)
        processes[3].kill()
        assert processes[3].wait() == -9
        proxy.cut()
        processes[3] = owners.start(3, ANY)
        results = owners.finish(processes)

    assert [result.site.restarts for result in results] == [0, 0, 0, 1, 0, 0]
    assert "going on from the checkpoint" in owners.said(3)
    assert "0 is back" in owners.said(1)
    assert not [
        line
        for site in range(6)
        for line in owners.said(site).split("\n")
        if "without" in line and "noise" not in line
    ]
    atoms = np.concatenate([result.arrays["dictionaries"] for result in results])
    if kind != "cloud_ksvd":  # whose sites differ in any run
        assert np.ptp(atoms, axis=0).max() == 0
    # Sites' held-out shares are as their sizes.
    errors = [result.metrics["error"] for result in results]
    error = np.average(errors, weights=[len(rows) for rows in samples.values()])
    print(f"{kind}: error {error:.1f}, emulated without faults {expected.metrics['error']:.1f}")
    assert error < 1.25 * expected.metrics["error"]
    if kind == "private_ksvd":
        masked = [it for it in read_sent(tmp_path / "3/out") if it.get("phase") == "main"]
        assert len({line["frame"][-400:] for line in masked}) > 20
        assert 7.5 < results[3].site.epsilon_of_all_runs <= 8


def test_each_intruder_is_refused_in_one_line_and_the_run_goes_on(tmp_path):
    algorithm, limit = {"kind": "lean_ksvd", **SMALL}, {"message_limit": "1MB"}
    with Owners(tmp_path, LINE, sparse_samples(SITES), algorithm, deploy=limit) as owners:
        oslo, address = owners.start("oslo", ANY), owners.addresses["oslo"]
        terms = owners.experiment("bergen", no_privacy_guarantee=True).roster.terms
        encode, trusted = Values(10**7).encode, owners.identities["oslo"].certificate
        hello = write_frame(Kind.HELLO, 0, encode((terms, Life(b"token", 0), NO_LIFE)))
        eventually(lambda: "waiting for bergen" in owners.said("oslo"))
        lines = []

        def refused(words):
            eventually(lambda: words in owners.said("oslo"))
            lines.append(words)
            assert owners.said("oslo").count("refused") == len(lines), owners.said("oslo")

        with socket.create_connection(("127.0.0.1", int(address.partition(":")[2]))) as plain:
            plain.sendall(b"hello in the clear\n")
            refused("refused a connection: it does not speak TLS")
        for stranger in (Identity.new("bergen", 1), owners.identities["tromso"]):
            assert call(address, stranger, trusted, [hello]) == []
        refused("refused a connection: its certificate is not that of the neighbour it should be")
        call(address, None, trusted, [hello])
        refused("refused a connection: it showed no certificate")
        bergen = owners.identities["bergen"]
        call(address, bergen, trusted, [hello, write_frame(Kind.MESSAGE, 0, bytes(1_500_000))])
        refused("refused a frame from bergen: it has 1,500,009 bytes, and the limit is 1,000,000")
        call(address, bergen, trusted, [hello, write_frame(Kind.MESSAGE, 0, b"\x91\xc1")])
        refused("refused a frame from bergen: MessagePack data is malformed")
        call(address, bergen, trusted, [hello, bytes(5_000_000)])
        other = owners.start("bergen", ANY, "--set", "algorithm.atoms=9", out="other")
        refused("refused bergen: it runs another scenario: algorithm.atoms is 9 there and 8 here")
        eventually(lambda: "algorithm.atoms is 8 there and 9" in owners.said("bergen", "other"))
        other.terminate()
        assert other.wait() == 130

        results = owners.finish({"oslo": oslo} | {n: owners.start(n, ANY) for n in SITES[1:]})
        expected = owners.emulated().arrays["dictionaries"][0]
        np.testing.assert_allclose(results[0].arrays["dictionaries"][0], expected, atol=1e-9)
        assert "Traceback" not in owners.said("oslo")
        print(owners.said("oslo"), owners.said("bergen", "other"))


def test_a_certificate_that_expires_while_a_site_waits_is_refused(tmp_path):
    algorithm = {"kind": "lean_ksvd", **SMALL}
    with Owners(tmp_path, LINE[:1], sparse_samples(SITES[:2]), algorithm, baselines=[]) as owners:
        (tmp_path / "oslo/bergen.crt").unlink()
        brief = write_identity("bergen", tmp_path / "oslo", 15 / 86_400)
        oslo = owners.start("oslo", ANY)
        eventually(lambda: "waiting for bergen" in owners.said("oslo"))
        time.sleep(max(0, brief.certificate.not_valid_after_utc.timestamp() + 2 - time.time()))
        assert not call(owners.addresses["oslo"], brief, owners.identities["oslo"].certificate, [])
        eventually(
            lambda: "refused a connection: its certificate has expired" in owners.said("oslo")
        )
        assert oslo.poll() is None
