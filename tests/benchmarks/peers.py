"""Synchronous average consensus in SimPy, plain and tuned: the peers that netsim is measured by."""

import random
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


class _Link:
    def __init__(self):
        self.unacked, self.early, self.next_in = {}, {}, 0
        self.round_trip = self.deviation = 0


def acknowledged_simpy(neighbors, weights, start, rounds, loss=0.05, jitter=0.002):
    """As `plain_simpy`, over lossy links by `Reliable`'s protocol.

    It has the numbers, order, acks, measured timeouts and growing waits. It counts nothing, and
    knows of no crash.
    """
    env, rng = simpy.Environment(), random.Random(0)
    inboxes = [simpy.Store(env) for _ in neighbors]

    def transmit(receiver, frame):
        if rng.random() >= loss:
            delay = LATENCY + rng.uniform(-jitter, jitter)
            env.timeout(delay).callbacks.append(lambda _: inboxes[receiver].put(frame))

    def attempt(me, peer, link, number):
        if number in link.unacked:
            payload, tries = link.unacked[number]
            transmit(peer, (me, number, len(tries), payload))
            timeout = max(4 * LATENCY, link.round_trip + 4 * link.deviation)
            wait = timeout * min(1.25 ** len(tries), 3.2) * 1.25 ** rng.random()
            tries.append(env.now)
            env.timeout(wait).callbacks.append(lambda _: attempt(me, peer, link, number))

    def serve(me, links, received, complete):
        while True:
            sender, number, earlier, payload = yield inboxes[me].get()
            link = links[sender]
            if payload is not None:
                transmit(sender, (me, number, earlier, None))
                if number >= link.next_in:
                    link.early[number] = payload
                while (step := link.next_in) in link.early:
                    received[step][sender], link.next_in = link.early.pop(step), step + 1
                    if len(received[step]) == len(links):
                        complete[step].succeed()
            elif number in link.unacked:
                seconds = env.now - link.unacked.pop(number)[1][earlier]
                error = seconds - (link.round_trip or seconds)
                link.deviation += (abs(error) - link.deviation) / 4
                link.round_trip = seconds - error * 7 / 8

    def site(me):
        peers, value = neighbors[me], start[me]
        own_weight, peer_weights = weights[me, me], weights[me, peers]
        links = {peer: _Link() for peer in peers}
        received, complete = defaultdict(dict), defaultdict(env.event)
        env.process(serve(me, links, received, complete))
        for step in range(rounds):
            for peer, link in links.items():
                link.unacked[step] = value, []
                attempt(me, peer, link, step)
            yield complete[step]
            values = received.pop(step)
            value = own_weight * value + peer_weights @ np.array([values[j] for j in peers])
        return value

    return _finish(env, site, len(neighbors))


def _finish(env, site, sites):
    processes = [env.process(site(me)) for me in range(sites)]
    env.run()
    return np.array([process.value for process in processes])
