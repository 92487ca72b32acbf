"""What real links go through. Sites are threads of this process, and gRPC is real."""

import asyncio
import os
import socket
import threading
import time

import networkx as nx
import numpy as np
import psutil
import pytest

import netsim
from netsim.deploy.frames import NO_LIFE, Kind, Life, read_frame, write_frame
from netsim.deploy.handshakes import refused_handshakes
from netsim.deploy.identity import Identity
from netsim.deploy.sent_log import read_sent
from netsim.deploy.values import Values
from netsim.protocols import Reliable, Tree
from tests.deploy.owners import call, eventually
from tests.deploy.proxy import Proxy
from tests.ports.real_sites import PATIENCE, Network

PAIR = nx.path_graph("ab")
VALUES = Values(10**7)


async def greet(site):
    return await site.exchange(site.id)


def told(network, site, words):
    return any(words in line for line in network.news[site])


def heard(network, site, words):
    eventually(lambda: told(network, site, words))


def behind_a_proxy(network, site, **settings):
    network.listens[site] = network.addresses[site]
    proxy = Proxy(network.listens[site], **settings)
    network.addresses[site] = proxy.address
    return proxy


def test_sites_start_in_any_order_say_whom_they_await_and_begin_together(tmp_path):
    network, begun = Network(tmp_path, nx.path_graph("abc")), []
    network.addresses |= {"a": None, "c": None}

    async def program(site):
        begun.append(site.id)
        return await greet(site)

    first = network.start("a", program)
    heard(network, "a", f"waiting for b (nothing listens at {network.addresses['b']} yet), c")
    second = network.start("b", program)
    heard(network, "a", "b is connected")
    listening = [it.laddr for it in psutil.Process().net_connections() if it.status == "LISTEN"]
    ours = [f"{ip.removeprefix('::ffff:')}:{port}" for ip, port in listening]
    assert network.addresses["b"] in ours
    assert all(address.startswith("127.0.0.1:") for address in ours)
    assert not begun
    assert network.start("c", program).result() == first.result() == {"b": "b"}
    assert second.result() == {"a": "a", "c": "c"}


@pytest.mark.parametrize("alike", [False, True])
def test_a_site_that_is_slow_to_begin_is_not_left_behind(tmp_path, alike):
    network, first = Network(tmp_path, nx.path_graph("abc")), []

    async def program(site):
        return site.id

    def stall(_):
        """Once c has met b, it hears nothing more until a and b have both ended."""
        if told(network, "c", "b is connected") and not first:
            first.append(network.start("a", program, ends_alike=alike))
            eventually(lambda: network.checkpoint("b").kept.finished)
            time.sleep(0.1)

    second = network.start("b", program, ends_alike=alike)
    last = network.start("c", program, ends_alike=alike, on_scales=stall)
    assert (last.result(), second.result(), first[0].result()) == ("c", "b", "a")


def test_a_slow_site_sees_the_scale_of_one_that_has_left_at_once(tmp_path):
    network = Network(tmp_path, PAIR)

    def check(scales):
        if len(scales) == 2:
            raise ZeroDivisionError

    def check_slowly(scales):
        check(scales)
        if told(network, "b", "a is connected"):
            quick.exception()
            time.sleep(0.1)

    with behind_a_proxy(network, "a", delay=0.02):
        quick = network.start("a", greet, scale=1, on_scales=check)
        slow = network.start("b", greet, scale=9, on_scales=check_slowly)
        assert [type(run.exception()) for run in (quick, slow)] == [ZeroDivisionError] * 2


def test_a_site_gives_up_waiting_if_told_to_and_never_shares_a_port(tmp_path):
    network = Network(tmp_path, PAIR)
    with pytest.raises(netsim.RunError, match="gave up waiting for b"):
        network.start("a", greet, wait=0.05).result()
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        network.addresses["a"] = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(netsim.InputError, match=r"can't listen on 127\.0\.0\.1"):
            network.start("a", greet).result()


def test_a_cut_connection_loses_nothing_and_repeats_nothing(tmp_path):
    network = Network(tmp_path, PAIR)

    async def program(site):
        got = []
        for number in range(30):
            site.broadcast(number)
            if site.id == "a" and number % 10 == 5:
                proxy.cut()
            got.append(next(iter((await site.exchange(number)).values())))
        return got, [message.payload for message in site.poll()]

    with behind_a_proxy(network, "a", delay=0.002) as proxy:
        ends = network.run(program)
    assert ends["a"] == ends["b"] == (list(range(30)), list(range(30)))
    assert network.news["b"].count("a is back") == 3
    assert any(line.get("again") for line in read_sent(tmp_path / "a"))


def test_a_link_that_falls_silent_is_given_up_and_later_taken_back(tmp_path):
    network = Network(tmp_path, nx.complete_graph("abc"), deploy={"timeout": "1s"})

    async def program(site):
        await site.exchange(0)
        await site.exchange(0)
        if site.id == "c":
            return None
        await asyncio.sleep(0.05)
        proxy.silent = proxy.blocked = True
        await asyncio.sleep(0.05)
        alone = await site.exchange(1), list(site.port.down())
        both.wait(PATIENCE)
        proxy.silent = proxy.blocked = False
        while not told(network, site.id, "is back"):
            await asyncio.sleep(0.01)
        await site.exchange(2)
        while {"a", "b"} & set(site.port.down()):  # until the other has caught up
            await asyncio.sleep(0.01)
        return alone, await site.exchange(3)

    both = threading.Barrier(2)
    with Proxy(network.addresses["a"]) as proxy:
        runs = [network.start(site, program) for site in "ac"]
        network.addresses["a"] = proxy.address  # for b alone, which still reaches a through c
        runs.append(network.start("b", program))
        a, _, _ = (run.result() for run in runs)
    assert a == (({}, ["b", "c"]), {"b": 3})
    heard(network, "a", "going on without b")


def test_a_restarted_site_has_its_storage_and_one_that_lost_it_is_refused(tmp_path):
    network = Network(tmp_path, PAIR)

    async def program(site):
        site.storage.setdefault("lives", []).append(np.full(2, site.incarnation))
        if site.id == "a":
            return [(await site.recv()).payload for _ in range(2)]
        site.broadcast(np.sum(site.storage["lives"], axis=0).tolist())
        await asyncio.sleep(0.05)
        return 1 / site.incarnation

    steady = network.start("a", program)
    with pytest.raises(ZeroDivisionError):
        network.start("b", program).result()
    saved = (tmp_path / "b/site.checkpoint").rename(tmp_path / "aside")

    def both_refuse():
        with pytest.raises(netsim.RunError, match="gave up"):
            network.start("b", program, wait=0.5).result()
        a = told(network, "a", "refused b: it has started afresh in the middle of this run")
        return a and told(network, "b", "refused a: it is in the middle of a run with this site")

    eventually(both_refuse)
    saved.rename(tmp_path / "b/site.checkpoint")
    assert network.start("b", program).result() == 1
    assert steady.result() == [[0, 0], [1, 1]]
    heard(network, "a", "b has restarted")


def test_the_cost_of_a_release_is_on_disk_before_it_leaves(tmp_path):
    async def program(site):
        on_disk = []
        for spent in (1, 2):
            site.storage["netsim.account"] = {"next": spent, "spent": spent}
            site.broadcast("noisy")
            on_disk.append(network.checkpoint(site.id).spent)
        return on_disk

    network = Network(tmp_path, PAIR)
    assert network.run(program)["a"] == [1, 2]


def test_a_neighbour_that_computes_is_neither_suspected_nor_sent_to_again(tmp_path):
    async def program(site):
        async with Reliable(site, attempts=2) as link:
            time.sleep(0.5 * site.index)
            return await link.exchange(site.id)

    network = Network(tmp_path, PAIR, links={"latency": 0})
    assert network.run(program)["a"] == {"b": "b"}
    assert "reliable.retry" not in {line["phase"] for line in network.sent()}


def test_a_site_that_computes_after_sending_does_not_send_again(tmp_path):
    async def program(site):
        async with Reliable(site) as link:
            await site.exchange(None)
            if site.id == "a":
                link.send("b", "once")
                time.sleep(0.6)  # the ack and the receipt then come together
            await site.exchange(None)
            return site.id == "b" and await link.recv()

    network = Network(tmp_path, PAIR, links={"latency": 0})
    assert network.run(program)["b"] == ("a", "once")
    assert "reliable.retry" not in {line["phase"] for line in network.sent()}


def test_the_tree_is_the_emulators_though_another_way_is_quicker(tmp_path):
    async def program(site):
        async with Tree(site) as tree:
            await tree.agree(0, key=int)
            return tree.parent

    ring = nx.cycle_graph(4)
    network = Network(tmp_path, ring)
    with behind_a_proxy(network, 1, delay=0.03):
        assert network.run(program) == netsim.simulate(program, ring).values


def test_a_deadline_closes_a_round_without_a_slow_neighbour(tmp_path):
    async def program(site):
        if site.id == "b":
            await asyncio.to_thread(closed.wait, PATIENCE)
        came = await greet(site)
        closed.set()
        return came

    closed = threading.Event()
    assert Network(tmp_path, PAIR, links={"deadline": "50ms"}).run(program)["a"] == {}


def test_a_backlog_stops_the_reading_and_loses_nothing(tmp_path):
    network = Network(tmp_path, PAIR, deploy={"message_limit": "1MB"})

    async def program(site):
        if site.id == "b":
            for number in range(10):
                site.broadcast(np.full(100_000, float(number)))
                while number == 4 and site.port.is_under_way("a", site.port.now()):
                    await asyncio.sleep(0.01)
            return None
        await asyncio.to_thread(heard, network, "a", "b sends more than this site reads")
        waiting = site.poll()
        rest = [await site.recv() for _ in range(10 - len(waiting))]
        return len(waiting), [message.payload[0] for message in waiting + rest]

    assert network.run(program)["a"] == (5, list(range(10)))


def test_a_task_that_fails_unseen_ends_the_site(tmp_path):
    async def program(site):
        async with Reliable(site) as link:
            site.broadcast("no header", tag="netsim.reliable")
            await link.recv()

    with pytest.raises(ValueError, match="unpack"):
        Network(tmp_path, PAIR).run(program)


def test_strangers_get_no_word_and_a_neighbours_bad_frames_are_refused(tmp_path):
    network = Network(tmp_path, nx.path_graph("abc"), deploy={"message_limit": "1MB"})
    own, address = {site: network.roster(site) for site in "abc"}, network.addresses["a"]
    trusted = own["a"].identity.certificate

    def frame(kind, *fields, number=0):
        return write_frame(kind, number, VALUES.encode(fields))

    def refusal(*frames):
        before = len(network.news["a"])
        answers = call(address, own["b"].identity, trusted, frames)
        assert all(read_frame(it, VALUES).kind in (Kind.HELLO, Kind.STANDING) for it in answers)
        return eventually(lambda: [it for it in network.news["a"][before:] if "refused" in it])

    waiting = network.start("a", greet)
    heard(network, "a", "waiting for")
    lives = Life(b"token", 0), NO_LIFE
    hello = frame(Kind.HELLO, own["b"].terms, *lives)
    for stranger in (None, Identity.new("b", 1), own["c"].identity):
        assert call(address, stranger, trusted, [hello]) == []
    assert refusal(b"junk") == ["refused b: its first frame is no greeting: it is of no known kind"]
    assert refusal(frame(Kind.HELLO, own["b"].terms | {"protocol": "1"}, *lives)) == [
        "refused b: it runs another scenario: protocol is 1 there and 2 here"
    ]
    assert "far over the limit of 1,000,000 bytes" in refusal(bytes(3 * 10**6))[0]
    assert refusal(hello, frame(Kind.MESSAGE, None, bytes(10**6))) == [
        "refused a frame from b: it has 1,000,020 bytes, and the limit is 1,000,000"
    ]
    assert refusal(hello, frame(Kind.ROUND, "no step")) == [
        "refused a frame from b: it lacks the fields of a round"
    ]
    others = [network.start(site, greet) for site in "bc"]
    assert waiting.result() == others[1].result() == {"b": "b"}


def test_a_site_tells_nothing_to_another_site_at_its_neighbours_address(tmp_path):
    network = Network(tmp_path, nx.complete_graph("abc"))
    network.addresses["c"] = None
    network.listens["b"] = network.addresses["a"]
    words = f"a (what answers at {network.addresses['a']} lacks its certificate"

    def is_named():
        runs = [network.start(site, greet, wait=1) for site in "bc"]
        assert all(run.exception() for run in runs)
        return told(network, "c", words)

    eventually(is_named)
    assert not list(read_sent(tmp_path / "c"))


def test_grpcs_own_log_is_kept_out_of_the_sites(capfd, monkeypatch):
    monkeypatch.setenv("GRPC_VERBOSITY", "ERROR")  # so that it is put back
    news = []
    with refused_handshakes(news.append):
        os.write(2, b"I1231 10:45:19.1 1 a.cc:1] Handshake failed with WRONG_VERSION_NUMBER\n")
        os.write(2, b"=== Source Location Trace: === \nsrc/core/util/status_helper.cc:68\n\n")
        os.write(2, b"the program's own\n\n")
    assert news == ["refused a connection: it does not speak TLS"]
    assert capfd.readouterr().err == "the program's own\n\n"
