"""Sites dial through the proxy that the environment names."""

import base64
import socket

import networkx as nx
import pytest

import netsim
from netsim.deploy.meeting import meet
from tests.deploy.test_links import PAIR, greet
from tests.deploy.tinyproxy import tinyproxy
from tests.ports.real_sites import PATIENCE, Network


@pytest.mark.parametrize("variable", ["https_proxy", "HTTPS_PROXY"])
def test_sites_talk_through_a_proxy_that_wants_a_login(tmp_path, monkeypatch, variable):
    network = Network(tmp_path, PAIR)
    with tinyproxy(tmp_path, network.addresses["a"]) as proxy:
        monkeypatch.setenv(variable, proxy.url)
        assert network.run(greet)["a"] == {"b": "b"}
    assert f"CONNECT {network.addresses['a']}" in proxy.log.read_text()


def test_a_password_may_hold_any_sign_and_only_tls_follows(tmp_path, monkeypatch):
    network = Network(tmp_path, PAIR)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.settimeout(PATIENCE)
        address = f"127.0.0.1:{proxy.getsockname()[1]}"
        monkeypatch.setenv("https_proxy", f"ward%5Cann:p%40ss%3A%2F%25%23@{address}")
        meeting = network._threads.submit(meet, network.roster("b"), None, 1)
        with proxy.accept()[0] as caller:
            request = caller.recv(4096)
            caller.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            assert caller.recv(2) == b"\x16\x03"  # a TLS handshake
        meeting.result()
    assert request.startswith(f"CONNECT {network.addresses['a']} ".encode())
    assert base64.b64encode(rb"ward\ann:p@ss:/%#") in request


@pytest.mark.parametrize("variable", ["no_proxy", "NO_PROXY"])
def test_no_proxy_goes_straight_and_grpcs_own_variables_count_for_nothing(
    tmp_path, monkeypatch, variable
):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        address = f"127.0.0.1:{trap.getsockname()[1]}"
        for name in ("grpc_proxy", "https_proxy", "http_proxy"):
            monkeypatch.setenv(name, f"http://{address}")
        monkeypatch.setenv(variable, "example.invalid, 127.0.0.1")
        monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY", address)
        monkeypatch.setenv("GRPC_ADDRESS_HTTP_PROXY_ENABLED_ADDRESSES", "127.0.0.1")
        assert Network(tmp_path, PAIR).run(greet)["a"] == {"b": "b"}
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_a_proxy_that_grpc_cannot_use_is_refused_and_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("https_proxy", "socks5://ann:secret@127.0.0.1:1")
    with pytest.raises(netsim.InputError, match="should be http://HOST:PORT") as refusal:
        meet(Network(tmp_path, nx.path_graph("ab")).roster("b"), None, 0)
    assert "secret" not in str(refusal.value)
