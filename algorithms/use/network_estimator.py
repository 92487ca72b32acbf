"""What the scikit-learn estimators share: fitting is running a scenario on the given rows."""

from __future__ import annotations

import os
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import netsim
from algorithms.data.lots import drawn
from algorithms.data.owners import rows_by_site
from algorithms.data.preparation import Preparation
from algorithms.data.samples import Samples, hold_out
from algorithms.data.split import Split
from algorithms.models.model import Model
from algorithms.use.trained import Trained
from netsim import InputError, Result, RunError, Setting

Settings = Mapping[str, Any]
ModelChoice = str | Settings | Model | None
SIZE_KEYS = {"sparse": "atoms", "pca": "rank"}  # which `n_components` stands for
SCHEMES = ("tree", "relay", "ship", "asynchronous", "robust", "private")
SITES = 4  # if neither `n_sites`, `sites` nor the topology says
SCORED = 200  # of a site's labelled rows, on which the run's own accuracy is measured


class NetworkEstimator(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share: their network, and the run that fits them."""

    n_components: int | None
    sparsity: int | None
    model: ModelChoice
    max_iter: int | None
    topology: str | Settings | nx.Graph
    n_sites: int | None
    links: Settings | None
    faults: list[Settings] | None
    random_state: int | np.random.RandomState | None
    center: bool
    epsilon: float | None

    def prepare(self, X: ArrayLike) -> np.ndarray:
        """Rows as a stored run's data held them, scaled and centred as that run did.

        Give the result to the other methods. It matters for data such as `digits`, from which a
        mean picture was taken. Pixels and sound are scaled by the range of their type.
        """
        check_is_fitted(self, "components_")
        rows = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        return self._preparation.prepare(rows)

    def _warn_if_unprepared(self, rows: np.ndarray) -> None:
        """Rows that lie nearer to the mean which the run took off than to zero still have it."""
        offset = np.array(self._preparation.offset)
        if len(offset) and np.nansum((rows - offset) ** 2) < np.nansum(rows**2):
            warnings.warn(
                "the run took its mean sample off every row, and these rows seem to have it still; "
                "pass them through `prepare` first",
                stacklevel=2,
            )

    def _run(
        self,
        algorithm: Settings,
        rows: np.ndarray,
        sites: ArrayLike | None,
        labels: np.ndarray | None = None,
        classes: ArrayLike = (),
    ) -> None:
        """`labels` are places in `classes`."""
        homes = None
        if sites is not None:
            homes = np.asarray(sites).astype(str)
            if homes.shape != (len(rows),):
                raise InputError(f"has shape {homes.shape}, for {len(rows):,} rows of X", "sites")
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        result = netsim.run(
            {
                "seed": int(seed),
                "topology": self._topology(homes),
                "links": dict(self.links or {}),
                "faults": list(self.faults or ()),
                "data": _Rows(rows=self._centred(rows), homes=homes, labels=labels, names=classes),
                "algorithm": algorithm,
                "baselines": [],
                "evaluation": {"holdout": 0} | ({} if labels is None else {"samples": SCORED}),
            }
        )
        model = algorithm.get("learner", algorithm).get("model")
        self._warnings = result.warnings
        if self.epsilon is not None:  # so that the fitted estimator may be published whole
            if not (public := netsim.public_part(result)):
                raise RunError(f"the private run gave no model; it ended as {result.status}")
            result = public
        self._adopt(result, Trained.of(result, model=model))

    def _pass_on_warnings(self) -> Self:
        for warning in self.__dict__.pop("_warnings"):
            warnings.warn(warning, stacklevel=3)  # at the caller of `fit`
        return self

    def _centred(self, rows: np.ndarray) -> np.ndarray:
        return Preparation(center=True).prepare(rows) if self.center else rows

    def _sized(self, block: Settings, atoms: int, sparsity: int) -> dict[str, Any]:
        """A learner's block, with the keys that are the estimator's parameters."""
        for key, parameter in (("atoms", "n_components"), ("sparsity", "sparsity")):
            if key in block:
                raise InputError(f"give this as the estimator's `{parameter}`", "algorithm", key)
        sized = dict(block) | ({} if self.max_iter is None else {"iterations": self.max_iter})
        if self.epsilon is not None:
            if block.get("kind") not in ("private", "private_ksvd"):
                raise InputError(f"{block.get('kind')} takes no epsilon; use private", "algorithm")
            sized = {"colluders": 0} | sized | {"epsilon": self.epsilon, "system_noise": True}
        if "model" in block:
            raise InputError("give this as the estimator's `model`", "algorithm", "model")
        if block.get("kind") in SCHEMES:
            return sized | {"model": self._model(atoms, sparsity)}
        if self.model is not None:
            raise InputError(
                f"{block.get('kind')} takes no model; choose one of {', '.join(SCHEMES)}",
                "algorithm",
            )
        return sized | {"atoms": atoms, "sparsity": sparsity}

    def _model(self, size: int, sparsity: int) -> Model:
        """With the estimator's sizes, unless its block has its own."""
        if isinstance(self.model, Model):
            return self.model
        block = as_block(self.model or "sparse")
        if block.get("kind") == "nonnegative":
            block |= {"kind": "sparse", "nonnegative": True}
        if key := SIZE_KEYS.get(block.get("kind", "")):
            block.setdefault(key, size)
        if key == "atoms":
            block.setdefault("sparsity", min(sparsity, block[key]))
        try:
            model = Model.parse(block)
        except InputError as error:
            raise error.under("model") from None
        if self.n_components not in (None, model.size):
            raise InputError(f"is not the model's size, which is {model.size}", "n_components")
        return model

    def _topology(self, homes: np.ndarray | None) -> dict[str, Any]:
        if isinstance(self.topology, nx.Graph):
            return _graph_block(self.topology)
        block = as_block(self.topology)
        if self.n_sites is not None:
            return block | {"sites": self.n_sites}
        if block.keys() & {"sites", "rows", "edges", "path", "name"}:
            return block
        return block | {"sites": SITES if homes is None else len(np.unique(homes))}

    def _adopt(self, result: Result, trained: Trained) -> Self:
        self._trained, self._preparation = trained, Preparation.of(result)
        self.components_ = self._trained.atoms
        self.n_features_in_ = self.components_.shape[1]
        self.site_components_ = result.arrays["dictionaries"]
        self.site_ids_ = result.arrays["site_ids"]
        self.n_iter_ = int(result.curve.get("step", [0])[-1] or 0) + 1
        self.traffic_ = {
            "messages": result.messages.sent,
            "payload_bytes": result.bytes.payload,
            "wire_bytes": result.bytes.wire,
            "virtual_time_s": result.virtual_time_s,
        }
        self.result_ = result
        return self


def loaded(run: Result | str | os.PathLike) -> Result:
    return run if isinstance(run, Result) else netsim.load(run)


def parameters_of(result: Result) -> dict[str, Any]:
    """The estimators' parameters that a run's scenario gives, its algorithm aside."""
    scenario, data = result.scenario, result.scenario["data"]
    center = data["kind"] == "file" and data.get("center", False)
    blocks = {key: scenario[key] for key in ("topology", "links", "faults")}
    epsilon = result.privacy.epsilon if result.privacy and result.backend == "public" else None
    return blocks | {"random_state": scenario["seed"], "center": center, "epsilon": epsilon}


def sizes_of(learner: dict[str, Any]) -> dict[str, Any]:
    """The estimators' parameters that a learner's block holds. They are taken out of it."""
    keys = {
        "n_components": "atoms",
        "sparsity": "sparsity",
        "model": "model",
        "max_iter": "iterations",
    }
    return {parameter: learner.pop(key, None) for parameter, key in keys.items()}


def as_block(given: str | Settings) -> dict[str, Any]:
    return {"kind": given} if isinstance(given, str) else dict(given)


def _graph_block(graph: nx.Graph) -> dict[str, Any]:
    if lone := list(nx.isolates(graph)):
        raise InputError(f"site {lone[0]!r} has no link", "topology")

    def name(site: Hashable) -> int | str:
        return int(site) if isinstance(site, Integral) else str(site)

    edges = [(name(a), name(b)) for a, b in graph.edges() if a != b]
    return {"kind": "edges", "edges": edges, "directed": graph.is_directed()}


class _Rows(netsim.DataSource):
    """The arguments of `fit`. They stay out of the result."""

    rows: Any = Field(exclude=True)
    homes: Any = Field(exclude=True)
    labels: Any = Field(exclude=True)
    names: Any = Field(exclude=True)  # of the classes

    def load(self, setting: Setting) -> Samples:
        if self.homes is None and setting.private:
            lots = drawn(setting, "split", self.rows)
            shares, notes = Split().deal_by_lot(setting, lots, None, 0), list[str]()
        elif self.homes is None:
            shares, notes = Split().deal(setting, len(self.rows), None), []
        else:
            shares, notes = rows_by_site(self.homes, setting.sites)
        rows = {index: self.rows[shares[index]] for index in setting.hosted}
        numbered = setting.sites == tuple(range(len(shares)))  # so their order is no surprise
        missing = sum(int(np.isnan(own).sum()) for own in rows.values())
        samples = hold_out(setting, rows, notes=[] if numbered else notes, missing=missing)
        if self.labels is None:
            return samples
        labels = self.labels
        some = {index: shares[index][:: 1 + len(own) // SCORED] for index, own in rows.items()}
        return replace(
            samples,
            classes=[str(name) for name in self.names],
            labels={index: labels[shares[index]] for index in rows},
            held_out={index: self.rows[own] for index, own in some.items()},
            held_out_labels={index: labels[own] for index, own in some.items()},
        )
