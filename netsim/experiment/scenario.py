"""The scenario: everything that decides a run."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from netsim.base.errors import InputError
from netsim.deploy.settings import Deploy
from netsim.emulator.conditions import Conditions
from netsim.experiment.interfaces import Algorithm, DataSource, Evaluation
from netsim.experiment.sweep_settings import SweepBlock
from netsim.graphs.kinds import GraphKind

BaselineName = Literal["centralized", "local", "ship_samples"]
SHIPPING = "ship_samples"


class Scenario(Conditions):
    format_version: Literal[1] = Field(1, description="Later releases read every earlier version.")
    topology: SerializeAsAny[GraphKind] = Field(
        description="The sites, and which of them are joined."
    )
    data: SerializeAsAny[DataSource] = Field(description="What each site holds.")
    algorithm: SerializeAsAny[Algorithm] = Field(description="What each site does.")
    baselines: tuple[BaselineName, ...] = Field(
        ("centralized", "local"),
        description="What to compare with. `centralized` is one site with all the data, and "
        "`local` is each site alone. `ship_samples` spends the run's bytes on sending samples to "
        "one site.",
    )
    adapt: bool | None = Field(
        None,
        description="Whether each site then refines the shared model on its own samples, sending "
        "nothing. By default only real sites do.",
    )
    evaluation: Evaluation = Field(
        default_factory=Evaluation, description="How the sites are scored."
    )
    sweep: SweepBlock | None = Field(None, exclude=True, description="What `netsim sweep` varies.")
    deploy: Deploy | None = Field(None, exclude=True, description="For `netsim site`.")

    @field_validator("baselines")
    @classmethod
    def _centralized_first(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(names)))  # the others are measured against it

    @property
    def lone_baselines(self) -> list[str]:
        """Those that use no network, and so can be run beforehand and shared."""
        return [name for name in self.baselines if name != SHIPPING]

    @model_validator(mode="after")
    def _baselines_make_sense(self) -> Self:
        if self.baselines and not self.algorithm.has_baselines:
            if "baselines" in self.model_fields_set:
                raise InputError("this algorithm has none; leave the key out", "baselines")
            vars(self)["baselines"] = ()
        return self

    @model_validator(mode="after")
    def _evaluation_fits(self) -> Self:
        evaluation = self.evaluation
        if self.stop.target and evaluation.target is None:
            raise InputError("there is none; set `evaluation.target`", "stop", "target")
        by_steps = self.algorithm.synchronous and evaluation.target is None
        if not by_steps and "every" not in evaluation.model_fields_set:
            vars(self)["evaluation"] = evaluation.model_copy(update={"every": "auto"})
        return self

    @property
    def by_clock(self) -> bool:
        """Whether a point of its curve is of one instant, and not of one step."""
        return not (self.algorithm.synchronous and isinstance(self.evaluation.every, int))

    def resolved(self) -> dict[str, Any]:
        """Plain values with every default and full path, from which the run can be repeated."""
        plain = self.model_dump(mode="json")
        first = ("format_version", "seed", "topology", "links", "data", "algorithm")
        return {key: plain[key] for key in (*first, *plain)}
