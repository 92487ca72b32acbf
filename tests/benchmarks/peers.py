"""Synchronous average consensus in SimPy, plain and tuned: the peers that netsim is measured by."""

from collections import defaultdict

import numpy as np
import simpy

LATENCY = 0.010  # seconds


def workload(sites=100, p=0.5, dim=20, seed=0):
    """Neighbour lists, Metropolis weights and start values on an Erdos-Renyi graph."""
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((sites, sites)) < p, k=1)
    adjacency = upper | upper.T
    degree = adjacency.sum(axis=1)
    weights = adjacency / (1 + np.maximum.outer(degree, degree))
    weights += np.diag(1 - weights.sum(axis=1))
    neighbors = [np.flatnonzero(row).tolist() for row in adjacency]
    return neighbors, weights, rng.standard_normal((sites, dim))


def plain_simpy(neighbors, weights, start, rounds):
    """A process and a Store for each site, and a timeout event for each message."""
    env = simpy.Environment()
    inboxes = [simpy.Store(env) for _ in neighbors]

    def deliver(event):
        receiver, message = event.value
        inboxes[receiver].put(message)

    def site(me):
        peers, value = neighbors[me], start[me]
        own_weight, peer_weights = weights[me, me], weights[me, peers]
        received = defaultdict(dict)
        for step in range(rounds):
            message = (step, me, value)
            for peer in peers:
                env.timeout(LATENCY, (peer, message)).callbacks.append(deliver)
            while len(received[step]) < len(peers):
                tag, sender, payload = yield inboxes[me].get()
                received[tag][sender] = payload
            values = received.pop(step)
            value = own_weight * value + peer_weights @ np.array([values[j] for j in peers])
        return value

    return _finish(env, site, len(neighbors))


def tuned_simpy(neighbors, weights, start, rounds):
    """No Store, and one wake-up a round."""
    env = simpy.Environment()
    received, complete = defaultdict(dict), defaultdict(env.event)

    def deliver(event):
        receiver, step, sender, payload = event.value
        values = received[receiver, step]
        values[sender] = payload
        if len(values) == len(neighbors[receiver]):
            complete[receiver, step].succeed()

    def site(me):
        peers, value = neighbors[me], start[me]
        own_weight, peer_weights = weights[me, me], weights[me, peers]
        for step in range(rounds):
            for peer in peers:
                env.timeout(LATENCY, (peer, step, me, value)).callbacks.append(deliver)
            yield complete[me, step]
            values = received.pop((me, step))
            value = own_weight * value + peer_weights @ np.array([values[j] for j in peers])
        return value

    return _finish(env, site, len(neighbors))


def _finish(env, site, sites):
    processes = [env.process(site(me)) for me in range(sites)]
    env.run()
    return np.array([process.value for process in processes])
