"""PyTorch's tensors go in and come out as they are."""

import networkx as nx
import numpy as np
import pytest

import netsim

torch = pytest.importorskip("torch")
TRIO = nx.complete_graph(3)  # one round gives the mean


def model_of(site, dtype=torch.float32):
    model = torch.nn.Sequential(torch.nn.Linear(50, 2), torch.nn.BatchNorm1d(2)).to(dtype)
    for value in model.state_dict().values():
        value.fill_(3 * site.id)
    return model


@pytest.mark.parametrize("compression", [None, "float16", "quantized"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize("keep_vars", [False, True])
def test_a_mixed_state_dict_loads(dtype, compression, keep_vars):
    async def program(site):
        model = model_of(site, dtype)
        mixed = await site.mix(model.state_dict(keep_vars=keep_vars), 2)
        model.load_state_dict(mixed)
        return mixed

    state = netsim.simulate(program, TRIO, compression=compression).values[0]
    assert {value.dtype for value in state.values()} == {dtype, torch.int64}
    for value in state.values():
        assert value.double().numpy() == pytest.approx(3, abs=0.1 if compression else 1e-6)


@pytest.mark.parametrize(("dtype", "each"), [(torch.bfloat16, 2), (torch.float32, 4)], ids=str)
def test_a_tensor_that_needs_gradients_counts_at_its_own_precision(dtype, each):
    async def program(site):
        x = 1 * torch.full((100,), float(site.id), dtype=dtype, requires_grad=True)
        site.record(0, x=x)
        heard = await site.gather(x)
        site.broadcast(x)
        return await site.mix(x, 3), heard.values[:, 0].tolist(), (await site.recv()).payload

    outcome = netsim.simulate(program, TRIO)
    mixed, gathered, received = outcome.values[0]
    assert torch.equal(mixed, torch.ones(100, dtype=dtype))
    assert (gathered, received.dtype, received.requires_grad) == ([1, 2], dtype, False)
    assert outcome.bytes.payload == 5 * 6 * 100 * each


def test_a_state_dict_that_was_sent_compressed_or_by_a_liar_loads():
    async def program(site):
        model = model_of(site, torch.bfloat16)
        site.broadcast(model.state_dict())
        model.load_state_dict((await site.recv()).payload)
        return model[0].bias.tolist()

    pair, lie = nx.path_graph(2), {"kind": "lie", "sites": [1]}
    assert netsim.simulate(program, pair, compression="float16").values[0] == [3, 3]
    for compression in (None, "float16"):
        assert (
            netsim.simulate(program, pair, faults=[lie], compression=compression).values[0][0] < 0
        )


class Noisy(netsim.Task):
    def evaluate(self, snapshot):
        torch.rand(5)  # as making a model to score does
        return super().evaluate(snapshot)


class Dropout(netsim.Algorithm):
    task = Noisy

    async def run(self, site):
        for t in range(4):
            x = await site.mix(torch.nn.functional.dropout(torch.ones(30)))
            site.record(t, x=x.bfloat16(), total=x.sum())


def test_dropout_follows_from_the_seed_alone_and_leaves_the_callers_generator_as_it_was():
    def ends(**blocks):
        scenario = {"topology": {"kind": "ring", "sites": 4}, "data": "synthetic", "baselines": []}
        return netsim.run(scenario | {"algorithm": Dropout(), **blocks}).arrays["x"]

    before, first = torch.get_rng_state(), ends()
    assert torch.equal(torch.get_rng_state(), before)
    torch.rand(1)
    assert np.array_equal(ends(evaluation={"every": 3}), first)
    assert not np.array_equal(ends(seed=1), first)
