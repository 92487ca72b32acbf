"""All that could keep a real site from finishing, found without sending data or changing a file."""

from __future__ import annotations

import functools
import os
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from netsim.base.errors import InputError
from netsim.base.units import SIZE
from netsim.deploy.checkpoint import NAME as CHECKPOINT
from netsim.deploy.identity import fingerprint, read_certificate, renewal
from netsim.deploy.meeting import Meeting, meet
from netsim.deploy.proxies import proxy_for
from netsim.deploy.roster import differences
from netsim.deploy.settings import Deploy
from netsim.experiment import store
from netsim.experiment.at_site import NO_DEPLOY, SiteExperiment
from netsim.experiment.owner import Owner
from netsim.experiment.source import Source

PATIENCE = 15  # seconds for the neighbours, unless the owner gives more
NOTICE = 30  # days before a certificate expires
RESULT_BYTES = 10e6  # for the result and its report, beside the log
# The first word of a term, with the topic that it falls under and what to do if it differs.
TERMS = {
    "protocol": ("versions", "install the same netsim everywhere"),
    "netsim": ("versions", "install the same netsim everywhere"),
    "data": ("columns", "agree on one `data` block, and bring the files into line with it"),
    "deploy": ("scenario", "give every site the same `deploy` block and the same .crt files"),
    "": ("scenario", "give every site the same scenario"),
}


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    topic: str
    text: str


def check_site(source: Source, owner: Owner) -> Iterator[Finding]:
    """Findings as they are made. After a problem, it goes on with whatever doesn't depend on it."""
    try:
        scenario = source.parse()
    except InputError as error:
        yield Finding("problem", "scenario", str(error))
        return
    if scenario.deploy is None:
        yield Finding("problem", "scenario", f"deploy: {NO_DEPLOY}")
        return
    yield from (certificates := list(check_certificates(scenario.deploy)))
    try:
        with source.locating():
            experiment = SiteExperiment(scenario, owner)
    except InputError as error:
        if not any(finding.text in str(error) for finding in certificates):
            yield Finding("problem", "this site", str(error))
        yield Finding("warning", "route", "the neighbours can be met once that is mended")
        return
    checks = {"data": check_data, "disk": _disk, "budget": _budget, "route": _neighbours}
    for topic, check in checks.items():
        try:
            yield from check(experiment)
        except InputError as error:
            yield Finding("problem", topic, str(error))


def check_certificates(deploy: Deploy) -> Iterator[Finding]:
    for name, site in deploy.sites.items():
        try:
            certificate = read_certificate(site.certificate, str(name))
        except InputError as error:
            yield Finding("problem", "certificate", str(error))
            continue
        last = certificate.not_valid_after_utc
        text = f"{name} is {fingerprint(certificate)}, until {last:%Y-%m-%d}"
        if (last - datetime.now(UTC)).days < NOTICE:
            yield Finding("warning", "certificate", f"{text}, which is soon; {renewal(str(name))}")
        else:
            yield Finding("ok", "certificate", text)


def check_data(experiment: SiteExperiment) -> Iterator[Finding]:
    topology, algorithm = experiment.topology, experiment.scenario.algorithm
    yield from (Finding("warning", "data", warning) for warning in experiment.warnings)
    others = dict(zip(topology.ids, experiment.deploy.by_index(topology), strict=True))
    del others[experiment.roster.name]
    declared = sum(site.individuals or 0 for site in others.values())
    verdict = algorithm.enough_data(topology, experiment.evaluator.task, declared)
    if verdict is None:
        yield Finding("ok", "data", "it can be read, and suits the method")
        return
    enough, text = verdict
    silent = [str(name) for name, site in others.items() if site.individuals is None]
    if silent and not enough:
        text += f". That counts none at {', '.join(silent)}; see deploy.sites.NAME.individuals"
    yield Finding("ok" if enough else "warning", "data", text)


def _disk(experiment: SiteExperiment) -> Iterator[Finding]:
    owner, traffic = experiment.owner, experiment.predict()
    check_folder(owner)
    if not os.access(owner.account.parent, os.W_OK):
        raise InputError(f"can't write the account in {owner.account.parent}; see --account")
    # The log holds every frame, a third longer, and one site sends at most half of all bytes.
    needed = RESULT_BYTES + (traffic.payload_bytes + 300 * traffic.messages if traffic else 0)
    free = shutil.disk_usage(next(filter(os.path.exists, (owner.out / "log").absolute().parents)))
    text = f"{SIZE.show(free.free)} is free for {owner.out}, which needs about {SIZE.show(needed)}"
    if free.free < needed:
        raise InputError(f"only {text}; make room, or choose another --out")
    yield Finding("ok", "disk", text)


def check_folder(owner: Owner) -> None:
    """A folder that holds a site's checkpoint is that run's own. Any other result is in the way."""
    resumed = (owner.out / CHECKPOINT).exists() or not (owner.out / "result.json").exists()
    store.check_destination(owner.out, owner.overwrite or resumed)


def _budget(experiment: SiteExperiment) -> Iterator[Finding]:
    checkpoint, out = experiment.open_checkpoint(), experiment.owner.out
    if checkpoint.kept.finished:
        yield Finding(
            "warning", "disk", f"the run in {out} has finished; a new one needs its own --out"
        )
    standing = experiment.try_account(checkpoint)
    yield Finding("ok", "budget", f"the account allows this run: {standing.summary()}")


def _neighbours(experiment: SiteExperiment) -> Iterator[Finding]:
    roster, owner = experiment.roster, experiment.owner
    seconds = PATIENCE if owner.wait is None else owner.wait
    for peer, meeting in meet(roster, owner.listen, seconds).items():
        name, address = roster.topology.ids[peer], str(roster.addresses[peer])
        if meeting.terms is not None:
            way = "which called this site"
            if roster.dials(peer):
                way = f"at {address}" + (f", through {it}" if (it := proxy_for(address)) else "")
            yield Finding("ok", "route", f"met {name}, {way}")
            yield from _compared(roster.terms, meeting, str(name))
            continue
        cause = f"no call came from it in {seconds:g} s; its own --check can say why"
        if roster.dials(peer):
            cause = meeting.trouble or f"{address} did not answer; a firewall may be in the way"
        advice = "It must be running or checking meanwhile; --wait allows longer"
        yield Finding("problem", "route", f"did not meet {name}: {cause}. {advice}")


def _compared(own: dict[str, str], meeting: Meeting, name: str) -> Iterator[Finding]:
    def under(heading: tuple[str, str], terms: dict[str, str]) -> dict[str, str]:
        return {k: v for k, v in terms.items() if TERMS.get(k.split(".")[0], TERMS[""]) == heading}

    if meeting.terms == own:
        yield Finding("ok", "scenario", f"{name} has the same version, scenario and columns")
    for heading in dict.fromkeys(TERMS.values()):
        part = functools.partial(under, heading)
        if differing := differences(part(own), part(meeting.terms or {}), f"at {name}"):
            yield Finding("problem", heading[0], f"{differing}; {heading[1]}")
