"""`identity`, `site` and `status`."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netsim.base.errors import InputError, RunError, require
from netsim.cli import common
from netsim.cli.common import File, Settings

if TYPE_CHECKING:
    from netsim.cli.journal import Journal
    from netsim.experiment.owner import Owner
    from netsim.experiment.scenario import Scenario
    from netsim.experiment.site_check import Finding
    from netsim.experiment.source import Source

app = typer.Typer()
RESUMABLE = 75  # EX_TEMPFAIL, by the convention of sysexits.h
OWN_CODE = "a site runs no code that a scenario names; read that code, and then pass --trust"


@app.command()
def identity(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The site's name in the scenario.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write them.")] = Path(),
    days: Annotated[int, typer.Option(min=1, max=36_500, help="Days until it expires.")] = 730,
    renew: Annotated[
        bool, typer.Option("--renew", help="Keep the key and the account; replace the certificate.")
    ] = False,
) -> None:
    """Make a real site's key, its certificate and its privacy account."""
    _require_deploy()
    from netsim.deploy import account
    from netsim.deploy.identity import fingerprint, renew_identity, write_identity
    from netsim.report.text import printable

    certificate = (renew_identity if renew else write_identity)(name, out, days).certificate
    lines = [] if renew else [f"Wrote {out / name}.key. Keep it on this machine."]
    if (path := account.beside(out / f"{name}.key", name)).exists():
        lines.append(f"Kept {path}: {account.read(path).summary()}.")
    elif not renew:
        with account.opened(path, new=True):
            lines.append(
                f"Wrote {path}, a privacy account that starts from zero. If this site has run "
                "before, put its old account there instead."
            )
    lines.append(
        f"Wrote {out / name}.crt, valid until {certificate.not_valid_after_utc:%Y-%m-%d}. "
        f"Give it to the other sites.\nIts fingerprint is {fingerprint(certificate)}."
    )
    print(printable("\n".join(lines)))


@app.command()
def site(
    context: typer.Context,
    file: File,
    name: Annotated[str, typer.Option("--as", metavar="NAME", help="Which site this is.")],
    key: Annotated[
        Path, typer.Option(metavar="NAME.key", help="The key that `netsim identity` made.")
    ],
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="Where to store it. An unfinished run there is resumed."),
    ],
    settings: Settings = None,
    check: Annotated[
        bool,
        typer.Option(
            "--check", help="Only meet the neighbours and compare; send and spend nothing."
        ),
    ] = False,
    no_privacy_guarantee: Annotated[
        bool, typer.Option("--no-privacy-guarantee", help="Allow a method that promises none.")
    ] = False,
    trust: Annotated[
        bool, typer.Option("--trust", help="Run the Python files that the scenario names.")
    ] = False,
    budget: Annotated[
        float | None,
        typer.Option(
            metavar="EPSILON",
            help="The most privacy that all its runs may spend. It is remembered, with its terms.",
        ),
    ] = None,
    budget_delta: Annotated[
        float | None, typer.Option(metavar="DELTA", help="The budget's delta; at first 1e-6.")
    ] = None,
    budget_unit: Annotated[
        str | None,
        typer.Option(
            metavar="row|file|person",
            help="The least that a run must protect; at first what earlier runs did.",
        ),
    ] = None,
    budget_colluders: Annotated[
        int | None,
        typer.Option(metavar="COUNT", help="The fewest that a run must withstand; at first 1."),
    ] = None,
    account: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The record of privacy spent; by default beside the key."
        ),
    ] = None,
    new_account: Annotated[
        bool, typer.Option("--new-account", help="No run has used this data; start from zero.")
    ] = False,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="The local address, if the public one is a router's."
        ),
    ] = None,
    wait: Annotated[
        str | None,
        typer.Option(
            metavar="TIME", help="Stop, with exit code 75, after so long a wait for others."
        ),
    ] = None,
    stay: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="Once finished, how long to wait for a neighbour that is away, to give it the "
            "model; by default deploy.timeout.",
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Start afresh, in place of the run that is there.")
    ] = False,
    log_json: Annotated[bool, typer.Option("--log-json", help="Print only JSON lines.")] = False,
) -> None:
    """Run one real site, which learns with its neighbours over the network."""
    from netsim.base.plugins import distrusting
    from netsim.cli.journal import Journal
    from netsim.deploy.handshakes import refused_handshakes

    tell = Journal(name, log_json)
    with refused_handshakes(tell), distrusting("" if trust else OWN_CODE):
        _require_deploy()
        from netsim.deploy.account import beside
        from netsim.deploy.neighbours import GaveUp
        from netsim.experiment.owner import Owner
        from netsim.experiment.site_check import check_site

        try:
            flags = {flag: context.params[flag] for flag in Owner.model_fields}
            owner = Owner.from_flags(flags | {"account": account or beside(key, name)})
            source = common.read_source(file, settings)
            if check:
                return _report(check_site(source, owner), tell if log_json else None)
            return _take_part(source, owner, tell, log_json)
        except (GaveUp, KeyboardInterrupt) as error:
            code = RESUMABLE if isinstance(error, GaveUp) else common.INTERRUPTED
            advice = "the same command goes on from here"
            advice += ", without --overwrite if the new run had begun" * overwrite
            tell(f"{str(error) or 'stopped'}; {advice}", "warning", exit_code=code)
        except (InputError, RunError, OSError) as error:
            if not log_json:
                raise
            code = common.BAD_INPUT if isinstance(error, InputError) else common.FAILED
            tell(str(error), "error", exit_code=code)
    raise typer.Exit(code)


def _take_part(source: Source, owner: Owner, tell: Journal, as_json: bool) -> None:
    from netsim.deploy.checkpoint import sole_user
    from netsim.experiment import store
    from netsim.experiment.at_site import SiteExperiment
    from netsim.experiment.public import save_public_part
    from netsim.experiment.site_check import check_certificates, check_data, check_folder
    from netsim.report.site import draw_site_report, print_site

    check_folder(owner)
    with source.locating():
        experiment = SiteExperiment(source.parse(), owner)
    experiment.try_account(experiment.open_checkpoint())  # before so much as the folder is made
    for level, _, text in check_certificates(experiment.deploy):
        tell(f"the certificate of {text}", "info" if level == "ok" else level)
    for level, _, text in check_data(experiment):
        if level != "ok":
            tell(text, level)
    with sole_user(owner.out):
        checkpoint = experiment.open_checkpoint()
        if checkpoint.kept.finished and (owner.out / "result.json").exists():
            tell("this run had already finished; for a new one, change --out or pass --overwrite")
            result = store.load(owner.out)
        else:
            result = experiment.take_part(checkpoint, tell)
            save_public_part(result, owner.out)
            store.save(result, owner.out)
        assert result.site
        result.warnings += draw_site_report(result, result.site, owner.out)
        if as_json:
            outcome = {"metrics", "baselines", "warnings", "site"}
            tell("finished", **json.loads(result.model_dump_json(include=outcome)))
        else:
            print_site(result, result.site)
        try:
            experiment.stay(checkpoint, tell)
        except (KeyboardInterrupt, InputError) as error:  # it has finished all the same
            tell(f"did not stay: {str(error) or 'it was interrupted'}", "warning")


def _report(findings: Iterable[Finding], tell: Journal | None = None) -> None:
    """Print each as it comes, and fail if there was a problem."""
    from netsim.report.text import printable

    levels = set()
    for level, topic, text in findings:
        levels.add(level)
        if tell:
            tell(text, level, topic=topic)
        else:
            print(printable(f"{level:8} {topic:12} {text}"), flush=True)
    if "problem" in levels:
        raise typer.Exit(common.BAD_INPUT)


def check_shared(scenario: Scenario) -> None:
    """`netsim check` for real sites. Their data is not here, so it checks what they share."""
    _require_deploy()
    from netsim.experiment.site_check import check_certificates

    assert scenario.deploy
    scenario.deploy.by_index(scenario.topology.build(scenario.seed))
    _report(check_certificates(scenario.deploy))
    print(
        "This scenario is for real sites. Each checks its own data and route with `netsim site "
        "--check`.\nTo predict an emulated run of it, add --set deploy=null."
    )


@app.command()
def status(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A real site's --out folder.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show a real site's progress, neighbours and privacy budget, running or not."""
    _require_deploy()
    from netsim.deploy import account
    from netsim.deploy.status import read_status
    from netsim.report.text import printable

    now = read_status(folder)
    spent = account.read(now.account) if now.account.exists() else None
    if as_json:
        epsilon = spent.epsilon() if spent else math.inf
        privacy = {"epsilon": epsilon if math.isfinite(epsilon) else None}
        privacy |= spent.model_dump(include={"budget", "delta"}) if spent else {}
        return print(json.dumps(now.model_dump(mode="json") | privacy))
    joint = " for " if now.state == "waiting" else ": "
    rows = [
        (now.site, joint.join(filter(None, [now.state, now.reason]))),
        ("progress", f"{now.done} of {now.iterations or 'its'} iterations of {now.method}"),
        *now.neighbours.items(),
        ("privacy", spent.summary() if spent else f"there is no account at {now.account}"),
        ("last change", f"{now.changed:%Y-%m-%d %H:%M:%S} UTC"),
    ]
    print(printable("\n".join(f"{label:12} {text}" for label, text in rows)))


def _require_deploy() -> None:
    for module in ("grpc", "msgspec", "filelock"):
        require(module, "deploy")
