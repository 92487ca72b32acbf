"""Each method, through the emulator, against its equations for all sites at once in plain numpy.

In a stack of arrays, the first axis is the site. The sites hold different samples and have unequal
degrees, and no run is long enough to converge, so every term shows in the result.
"""

import networkx as nx
import numpy as np
import pytest
from numpy.linalg import norm
from scipy.optimize import brentq
from sklearn.linear_model import orthogonal_mp

import netsim
from algorithms.common.learner import State
from algorithms.data.stream_feed import Feed
from algorithms.review.d4l import D4L
from algorithms.review.drls import DRLS
from algorithms.review.ksvd import KSVD, top_direction
from algorithms.short_forms import AsyncKSVD, LeanKSVD

GRAPH, N, K, DIM, T = nx.house_graph(), 5, 6, 5, 4
DEGREE = np.array([GRAPH.degree[i] for i in range(N)])
W = nx.to_numpy_array(GRAPH, range(N)) / (1 + np.maximum.outer(DEGREE, DEGREE))  # Metropolis
S = W.sum(axis=1)[:, None, None]  # the weight of a site's neighbours
W += np.diag(1 - S.ravel())
TAPER = [1, 1, 1, 0.5]


def unit(rows):
    return rows / norm(rows, axis=-1, keepdims=True)


def ball(rows):
    return rows / np.maximum(1, norm(rows, axis=-1, keepdims=True))


def mix(stack, rounds=1):
    return np.tensordot(np.linalg.matrix_power(W, rounds), stack, 1)


def soft(z, threshold):
    return np.sign(z) * np.maximum(np.abs(z) - threshold, 0)


def omp(samples, atoms):
    pairs = zip(samples, atoms, strict=True)
    return np.array([orthogonal_mp(d.T, y.T, n_nonzero_coefs=2).T for y, d in pairs])


def squared_norms(stack):
    return norm(stack, 2, axis=(1, 2), keepdims=True) ** 2


def fista(y, d, x, steps, l1):
    rate, ahead, m = 1 / squared_norms(d), x, 1
    for _ in range(steps):
        z = ahead - rate * (ahead @ d - y) @ d.mT
        before, x = x, soft(z, rate * l1 * norm(y, axis=-1, keepdims=True))
        previous, m = m, (1 + np.sqrt(1 + 4 * m * m)) / 2
        ahead = x + (previous - 1) / m * (x - before)
    return x


def shared_draw(shape, *names):
    async def draw(site):
        return site.shared_stream(*names).normal(size=shape)

    return netsim.simulate(draw, nx.empty_graph(1)).values[0]


Y = np.random.default_rng(0).normal(size=(N, 12, DIM))
LABELS = np.arange(12) % 3
FIRST = np.array([unit(shared_draw((K, DIM), "dictionary"))] * N)


def emulated(kind, rows=Y, name="dictionary", **keys):
    """What each site records last. An online method takes all of a site's rows in each batch."""
    block = {"kind": kind, "atoms": K, "sparsity": 2, "iterations": T} | keys
    data = [Feed(own, LABELS[: len(own)], 3) if "batch" in keys else own for own in rows]
    run = netsim.simulate(netsim.Algorithm.parse(block).run, GRAPH, data=dict(enumerate(data)))
    assert all([record.step for record in run.records[i]] == list(range(T)) for i in range(N))
    return np.concatenate([run.records[i][-1].values[name] for i in range(N)])


def assert_equal(found, stack):
    np.testing.assert_allclose(found, np.concatenate(stack), atol=1e-9)


def k_svd(direction):
    """The sweep that its forms share. `direction(E, atoms, t, k)` gives every site's atom k."""
    d = FIRST.copy()
    for t in range(T):
        x = omp(Y, d)
        for k in range(K):
            users, x[:, :, k] = x[:, :, k, None] != 0, 0
            error = users * (Y - x @ d)
            d[:, k] = direction(error, d[:, k], t, k)
            x[:, :, k] = np.einsum("isn,in->is", error, d[:, k])
    return d


def towards_reference(atoms):
    return atoms * np.sign(atoms @ shared_draw(DIM, "reference"))[:, None]


def test_ksvd():
    def singular_vector(error, atoms, t, k):
        used = error.any(axis=(1, 2))[:, None]
        return towards_reference(np.where(used, np.linalg.svd(error)[2][:, 0], atoms))

    assert_equal(emulated("ksvd"), k_svd(singular_vector))


@pytest.mark.parametrize("warm", [False, True])
def test_cloud_ksvd(warm):
    def power_method(error, atoms, t, k):
        q = atoms if warm else [shared_draw((K, DIM), "power", t)[k]] * N
        for _ in range(3):
            q = unit(mix(np.einsum("ism,isn,in->im", error, error, q), rounds=2))
        return q if warm else towards_reference(q)

    found = emulated("cloud_ksvd", power_iterations=3, consensus={"rounds": 2}, warm_start=warm)
    assert_equal(found, k_svd(power_method))


def test_admm_ksvd():
    def on_sphere(m, b):
        def point(shift):
            return np.linalg.solve(shift * np.eye(DIM) - m, b)

        top = np.linalg.eigvalsh(m)[-1]
        return point(
            brentq(lambda s: norm(point(s)) - 1, top + 1e-9, top + 2 * norm(b), xtol=1e-14)
        )

    def admm(error, d, t, k):
        c, p = 0.75 * (squared_norms(error) / S).max(), 0
        for _ in range(2):
            b = c * (2 * S[:, 0] * d - (d - mix(d))) - p
            d = np.array([on_sphere(e.T @ e, own) for e, own in zip(error, b, strict=True)])
            p = p + c * (d - mix(d))
        return d

    assert_equal(emulated("admm_ksvd", rounds=2), k_svd(admm))


def test_lean_ksvd():
    before = d = FIRST
    for _ in range(T):
        x = omp(Y, d)
        step = (x.mT @ (Y - x @ d)).sum(axis=0) / (x**2).sum(axis=(0, 1))[:, None]
        before, d = d, unit(d + step + 0.5 * (d - before))
    assert_equal(emulated("lean_ksvd", compression=None, renew=False), d)


@pytest.mark.parametrize("period", ["50ms", None], ids=["fresh news", "news of the step before"])
def test_async_ksvd(period):
    before, d, own = FIRST, FIRST, 0 * FIRST
    for _ in range(T):
        x = omp(Y, d)
        stale, own = own, x.mT @ (Y - x @ d) + (x**2).sum(axis=1)[:, :, None] * d
        heard = own if period else stale
        total = (1 - S) * own + mix(heard) - (1 - S) * heard
        target = unit(np.where(total.any(axis=-1, keepdims=True), total, d))
        before, d = d, unit(target + 0.5 * (d - before))
    assert_equal(emulated("async_ksvd", period=period), d)


def test_diffusion():
    d, x = FIRST, np.zeros((N, 12, K))
    for t in range(T):
        x = fista(Y, d, x, 5, 0.3)
        d = unit(mix(d + 0.8 * TAPER[t] / squared_norms(x) * x.mT @ (Y - x @ d)))  # (7)
    assert_equal(emulated("diffusion", step=0.8, penalty=0.3), d)


def test_extra_ao():
    d, q, x = FIRST, 0, fista(Y, FIRST, np.zeros((N, 12, K)), 20, 0.2)
    for t in range(T):
        x = fista(Y, d, x, 3, 0.2)
        if t == 0:
            alpha = 0.5 / squared_norms(x).max()
        d, q = ball(mix(d) - alpha * x.mT @ (x @ d - Y) - q), q + (d - mix(d)) / 2  # (8)
    assert_equal(emulated("extra_ao", penalty=0.2), d)


@pytest.mark.parametrize(("forgetting", "zeta"), [(None, 1 - N / (10 * K)), (0.97, 0.97), (1, 1)])
def test_drls(forgetting, zeta):
    y, z, d, estimate = unit(Y), zeta**12, FIRST, FIRST
    phi, p, v, remembered = 0, 0, 0, 0
    for t in range(T):
        x, prior = omp(y, d), 0.1 * z ** (t + 1) + 1e-9
        phi, p, v = z * phi + x.mT @ x, z * p + x.mT @ y, z * v  # (11)
        remembered = z * remembered + 12
        c = remembered / K + prior
        for _ in range(2):
            gap = estimate - mix(estimate)
            v = v + c / 2 * gap  # (12)
            right = p + prior * FIRST - v + c * (S * estimate - gap / 2)
            estimate = np.linalg.solve(phi + (prior + c * S) * np.eye(K), right)  # (13)
        d = unit(estimate)
    assert_equal(emulated("drls", batch=12, rounds=2, forgetting=forgetting), d)


def test_d4l():
    """Its gradients are checked against differences of the loss, in test_d4l.py."""
    d, w, lam, nu = FIRST, np.zeros((N, 3, K + 1)), 0, 0
    for t in range(T):
        gradients = map(D4L(atoms=K, coding_steps=5).gradients, unit(Y), [LABELS] * N, d, w)
        (by_d, by_w), shrink = map(np.array, zip(*gradients, strict=True)), 1 / (t + 1)
        d = ball(d - shrink * (0.3 * by_d + lam) - 0.5 * (d - mix(d)))  # (16)
        w = w - shrink * (5 * by_w + nu) - 0.5 * (w - mix(w))
        lam, nu = lam + shrink * 0.2 * (d - mix(d)), nu + shrink * 0.2 * (w - mix(w))  # (17)
    keys = {"batch": 12, "coding_steps": 5, "dictionary_step": 0.3}
    assert_equal(emulated("d4l", **keys), d)
    assert_equal(emulated("d4l", name="classifier", **keys), w)


@pytest.mark.parametrize(("diffusion", "dual_step"), [("plain", 1), ("exact", 1.8)])
def test_partial(diffusion, dual_step):
    mine = (np.arange(N)[:, None] == [0, 0, 1, 2, 3, 4])[:, :, None]
    d = mine * FIRST  # the atoms that a site does not hold are zero
    y = np.eye(N).repeat(2, axis=1)[:, :, None] * np.concatenate(unit(Y[:, :2]))  # likewise
    for t in range(T):
        mu, nu, before = dual_step / (1 / N + squared_norms(d).max() / 0.5), 0 * y, 0
        for _ in range(6):
            psi = nu - mu * (nu / N - y + soft(nu @ d.mT, 0.1) / 0.5 @ d)  # (19), (21)
            phi, before = psi + nu - before, psi
            nu = mix(psi) if diffusion == "plain" else (phi + mix(phi)) / 2
        d = ball(d + 0.3 * TAPER[t] * (soft(nu @ d.mT, 0.1) / 0.5).mT @ nu)  # (22)
    assert norm(d.sum(axis=0) - FIRST[0]) > 0.01
    found = emulated("partial", Y[:, :2], batch=2 * N, rounds=6, diffusion=diffusion, penalty=0.1)
    assert_equal(found, [d.sum(axis=0)])


def alone(method, samples, **settings):
    return netsim.simulate(method.run, nx.empty_graph(1), data={0: samples}, **settings)


def test_ksvd_replaces_a_duplicate_by_the_main_direction_of_the_worst_residuals(tmp_path):
    """One more than the samples for each atom: here the four longest, of seven."""
    np.save(tmp_path / "twins.npy", np.eye(4)[[0, 0]])
    samples = np.eye(4)[[0, 1, 2, 2, 2, 3, 3]] * np.c_[[9, 5, 3, 3, 3, 2.9, 2.9]]
    method = KSVD(
        atoms=2, sparsity=1, iterations=1, replace_atoms=True, init=tmp_path / "twins.npy"
    )
    np.testing.assert_allclose(np.abs(alone(method, samples).values[0][1]), np.eye(4)[2], atol=1e-9)


def test_on_orthogonal_atoms_the_lasso_of_ksvd_shrinks_by_its_penalty():
    method = KSVD(atoms=2, coder="lasso", penalty=0.1)
    codes = method.code(np.array([[3.0, -4.0]]), np.eye(2))
    np.testing.assert_allclose(codes.dense(), [[2.5, -3.5]])


def test_ksvd_draws_another_atom_for_an_unused_one_in_each_iteration(tmp_path):
    np.save(tmp_path / "first.npy", np.eye(3)[:2])
    keys = {"atoms": 2, "sparsity": 1, "replace_atoms": True, "init": tmp_path / "first.npy"}
    once, twice = (alone(KSVD(iterations=n, **keys), np.eye(3)[[0]]).values[0] for n in (1, 2))
    assert abs(once[1] @ twice[1]) < 0.999


def test_ksvd_stops_once_no_atom_turns_and_spends_the_time_of_its_products():
    """A single atom is at the samples' main direction after one iteration, and stays there."""
    run = alone(KSVD(atoms=1, sparsity=1, tolerance=1e-6), Y[0], compute={"speed": 1})
    flops = DIM + 12 * (2 * DIM + 4) + 2 * 12 * DIM * DIM
    assert [record.time_s for record in run.records[0]] == [flops, 2 * flops]


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_the_top_direction_of_a_large_error_is_found_at_any_scale(scale):
    error = np.random.default_rng(0).normal(size=(900, DIM))
    found = unit(top_direction(scale * error, np.ones(DIM)))
    assert abs(found @ np.linalg.eigh(error.T @ error)[1][:, -1]) == pytest.approx(1)


def test_only_a_drifting_stream_has_its_clock_recorded():
    def recorded(**stream):
        run = alone(DRLS(atoms=K, iterations=1), Feed(Y[0], LABELS, 3, **stream))
        return run.records[0][0].values.keys() - {"dictionary"}

    assert (recorded(), recorded(rate=9)) == (set(), {"lag_s"})
    assert recorded(rate=9, drift=0.1) == {"lag_s", "clock_s"}


def test_a_coarse_codec_damps_the_momentum():
    state = State(dictionary=np.eye(2)[:1], last_move=np.array([[0, 8]]))
    method = LeanKSVD(atoms=1, compression={"kind": "top_k", "fraction": 0.25})
    method.move(state, np.eye(2)[:1], momentum=0.5)
    np.testing.assert_allclose(state.dictionary, unit(np.array([[1, 0.5 * 0.25 * 8]])))


def test_lean_ksvd_leaves_an_unused_atom_where_it_is():
    data = dict.fromkeys(GRAPH, FIRST[0, :1])
    run = netsim.simulate(
        LeanKSVD(atoms=K, sparsity=1, compression=None, iterations=1).run, GRAPH, data=data
    )
    assert_equal(run.values[0], FIRST[:1])
    assert not run.warnings


def test_a_restarted_site_of_lean_ksvd_takes_up_the_others_step_and_count_of_samples():
    async def program(site):
        await LeanKSVD(atoms=K, iterations=40).run(site)
        return site.storage["samples_seen"]

    crash = {"kind": "crash", "sites": [2], "at": {"iteration": 2}, "until": {"iteration": 6}}
    data = {0: Y[0], 1: Y[1], 2: Y[2, :0]}
    run = netsim.simulate(program, nx.path_graph(3), data=data, faults=[crash])
    assert run.values == dict.fromkeys(range(3), 40 * 24)
    steps = [record.step for record in run.records[2]]
    assert steps == sorted(steps)
    assert len(set(steps)) < 40


def test_async_ksvd_forgets_a_silent_neighbour_after_so_many_steps():
    """The age of what a site holds shows it: a step takes 50 ms, and site 1 sends three times."""
    method = AsyncKSVD(atoms=K, iterations=8, period="50ms", forget_after=3)
    crash = {"kind": "crash", "sites": [1], "at": "125ms"}
    run = netsim.simulate(method.run, nx.path_graph(2), data={0: Y[0], 1: Y[1]}, faults=[crash])
    ages = [record.values["staleness_s"] for record in run.records[0]]
    assert ages == pytest.approx([0.05, 0.05, 0.05, 0.1, 0.15, 0, 0, 0], abs=1e-3)


def test_async_ksvd_spends_the_time_of_coding_and_of_adding_up_the_news():
    run = netsim.simulate(
        AsyncKSVD(atoms=K, sparsity=2, iterations=1, period=0).run,
        GRAPH,
        data=dict(enumerate(Y)),
        compute={"speed": 1},
    )
    coding = K * K * DIM + 12 * K * (2 * DIM + 2 * 5)
    assert [run.records[i][0].time_s for i in range(N)] == list(coding + 2 * K * DIM * DEGREE)
