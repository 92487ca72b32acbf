"""Twelve classic bugs in small protocols. With `bug` off, each is its correct twin.

Every protocol gives up rather than waits for ever, so the twins are right under any faults.
"""

import asyncio
from contextlib import suppress

import networkx as nx

PLANTED = {}  # by name: the function that makes the search's arguments, and the faults it needs


def needs(faults):
    def plant(make):
        PLANTED[make.__name__] = make, faults
        return make

    return plant


def roles(*programs):
    """Site n runs the nth program, and any further sites run the last."""
    return lambda site: programs[min(site.id, len(programs) - 1)](site)


async def mail(site, quiet=1.0):
    """Messages, until none has come for a while."""
    with suppress(TimeoutError):
        while True:
            message = await site.recv(timeout=quiet)
            yield message.sender, message.payload


async def ask(site, peers, request, wanted=lambda reply: True, enough=1, tries=3):
    """The replies by sender, or None if too few came."""
    replies = {}
    for _ in range(tries):
        for peer in set(peers) - set(replies):
            site.send(peer, request)
        with suppress(TimeoutError):
            async with asyncio.timeout(0.05):
                while len(replies) < enough:
                    message = await site.recv()
                    if wanted(message.payload):
                        replies[message.sender] = message.payload
                return replies
    return None


def history(outcome, site, name):
    return [it.values[name] for it in outcome.records.get(site, ()) if name in it.values]


def one_leader(states):
    return sum(state.get("leader", False) for state in states.values()) <= 1


@needs(1)
def stale_reply(bug):
    async def server(site):
        for t in range(3):
            replies = await ask(site, [1, 2, 3], t, lambda r, t=t: bug or r[0] == t, enough=3)
            if replies:
                site.record(t, excess=sum(value for _, value in replies.values()) - 6 - 3 * t)

    async def client(site):
        async for _, t in mail(site, quiet=5):
            site.send(0, (t, site.id + t))

    def check(outcome):
        return not any(history(outcome, 0, "excess"))

    return {"program": roles(server, client), "graph": nx.star_graph(3), "check": check}


def counter(seen_in):
    """A client adds 1 three times, and retries. `seen_in(site)` holds the requests applied."""

    async def client(site):
        for n in range(3):
            await ask(site, [1], n, lambda reply, n=n: reply == n)
            await asyncio.sleep(0.03)

    async def server(site):
        async for _, n in mail(site):
            if n not in seen_in(site):
                seen_in(site)[n] = True
                applied = site.storage["applied"] = [*site.storage.get("applied", ()), n]
                site.record(0, applied=applied)
            site.send(0, n)

    def at_most_once(states):
        applied = states.get(1, {}).get("applied", [])
        return len(applied) == len(set(applied))

    async def once(site):
        return None if site.incarnation else await client(site)

    return {"program": roles(once, server), "graph": nx.path_graph(2), "invariant": at_most_once}


@needs(1)
def retry_applied_twice(bug):
    return counter(lambda site: {} if bug else site.storage)


@needs(2)
def seen_requests_lost_in_a_crash(bug):
    return counter(lambda site: site.memory if bug else site.storage)


def election(graph, keeps_vote, tally):
    """Sites 0 and 1 stand, and need two of the votes of 2, 3 and 4."""

    async def candidate(site):
        await asyncio.sleep(0.04 * site.id)
        site.broadcast("vote for me")
        votes = []
        async for voter, _ in mail(site, quiet=0.2):
            votes.append(voter)
            site.record(0, leader=tally(votes) >= 2)

    async def voter(site):
        async for asker, _ in mail(site):
            if keeps_vote(site).setdefault("vote", asker) == asker:
                site.send(asker, "yes")

    return {"program": roles(candidate, candidate, voter), "graph": graph, "invariant": one_leader}


OVERLAPPING = nx.empty_graph(5)
OVERLAPPING.add_edges_from([(0, 2), (0, 3), (1, 3), (1, 4)])


@needs(1)
def vote_counted_twice(bug):
    return election(OVERLAPPING, lambda site: site.storage, len if bug else lambda v: len(set(v)))


@needs(1)
def vote_forgotten_in_a_crash(bug):
    return election(OVERLAPPING, lambda s: s.memory if bug else s.storage, lambda v: len(set(v)))


@needs(1)
def old_write_overtakes_new(bug):
    async def writer(site):
        for _ in range(4):
            version = site.storage["version"] = site.storage.get("version", 0) + 1
            site.broadcast(version)
            await asyncio.sleep(0.02)

    async def replica(site):
        async for _, version in mail(site):
            if bug or version > site.storage.get("version", 0):
                site.storage["version"] = version
                site.record(0, version=version)

    def check(outcome):
        return all((seen := history(outcome, n, "version")) == sorted(seen) for n in (1, 2))

    return {"program": roles(writer, replica), "graph": nx.star_graph(2), "check": check}


@needs(1)
def acknowledged_before_stored(bug):
    async def client(site):
        for key in "abc":
            if await ask(site, [1], key, lambda reply, key=key: reply == key):
                site.record(0, safe=key)

    async def server(site):
        async for _, key in mail(site):
            if not bug:
                site.storage[key] = True
            site.send(0, key)
            site.storage[key] = True
        return set(site.storage)

    def check(outcome):
        return 1 not in outcome.values or set(history(outcome, 0, "safe")) <= outcome.values[1]

    return {"program": roles(client, server), "graph": nx.path_graph(2), "check": check}


@needs(1)
def prepared_site_aborts_alone(bug):
    async def coordinator(site):
        if "decision" not in site.storage:
            votes = await ask(site, [1, 2], "prepare", enough=2)
            site.storage["decision"] = "commit" if votes else "abort"
        site.broadcast(site.storage["decision"])

    async def participant(site):
        async for _, word in mail(site, quiet=0.3):
            if word != "prepare":
                return site.record(0, decision=word)
            site.send(0, "yes")
        if bug:
            site.record(0, decision="abort")

    def agreed(states):
        return len({state["decision"] for state in states.values()}) <= 1

    program = roles(coordinator, participant)
    return {"program": program, "graph": nx.star_graph(2), "invariant": agreed}


@needs(1)
def lease_without_fencing(bug):
    async def store(site):
        kept = site.storage
        async for sender, token in mail(site):
            if token is None and site.now >= kept.get("expiry", 0):
                kept.update(token=kept.get("token", 0) + 1, expiry=site.now + 0.1)
                site.send(sender, kept["token"])
            elif token and (bug or token == kept["token"]):
                site.record(0, written=token)

    async def client(site):
        await asyncio.sleep(0.12 * (site.id - 1))
        if lease := await ask(site, [0], None):
            await site.compute(seconds=0.02)
            site.send(0, lease[0])

    def check(outcome):
        return (written := history(outcome, 0, "written")) == sorted(written)

    return {"program": roles(store, client), "graph": nx.star_graph(2), "check": check}


@needs(2)
def backup_left_behind(bug):
    """The client writes to the primary, and reads from it or, failing that, from the backup."""

    async def client(site):
        if not await ask(site, [1], "write", lambda reply: reply == "written"):
            return None
        await asyncio.sleep(0.1)
        for server in (1, 2):
            if replies := await ask(site, [server], "read", lambda r: r != "written", tries=1):
                return replies.popitem()[1]

    async def server(site):
        async for sender, word in mail(site):
            if word == "read":
                site.send(0, site.storage.get("value", "old"))
            elif word == "copied":
                site.send(0, "written")
            else:
                site.storage["value"] = "new"
                site.send(3 - site.id, "copy" if sender == 0 else "copied")
                if bug and sender == 0:
                    site.send(0, "written")

    def check(outcome):
        return outcome.values.get(0) != "old"

    return {"program": roles(client, server), "graph": nx.complete_graph(3), "check": check}


@needs(2)
def quorum_read_without_write_back(bug):
    async def writer(site):
        site.broadcast((None, 1))

    async def reader(site):
        async def quorum(*request):
            name = site.incarnation, *request
            return await ask(site, [2, 3, 4], (name, request[1]), lambda r: r[0] == name, 2, 1)

        await asyncio.sleep(0.02)
        for n in range(2):
            if replies := await quorum(n, 0):
                value = max(value for _, value in replies.values())
                if bug or not value or await quorum(n, value):
                    site.record(0, read=value)

    async def replica(site):
        async for sender, (name, value) in mail(site):
            site.storage["value"] = max(site.storage.get("value", 0), value)
            if name:
                site.send(sender, (name, site.storage["value"]))

    def check(outcome):
        return (read := history(outcome, 1, "read")) == sorted(read)

    graph = nx.complete_bipartite_graph(2, 3)
    return {"program": roles(writer, reader, replica), "graph": graph, "check": check}


@needs(2)
def request_number_reused_after_restart(bug):
    async def client(site):
        await asyncio.sleep(0.1)  # for replies to an earlier life to pass
        site.poll()
        for n in range(2):
            name, x = (n, 0 if bug else site.incarnation), 10 * site.incarnation + n
            if replies := await ask(site, [1], (name, x), lambda r, name=name: r[0] == name):
                site.record(0, wrong=replies[1][1] != x * x)

    async def server(site):
        async for _, (name, x) in mail(site):
            site.send(0, (name, x * x))

    def check(outcome):
        return not any(history(outcome, 0, "wrong"))

    return {"program": roles(client, server), "graph": nx.path_graph(2), "check": check}
