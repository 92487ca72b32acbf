"""Distributed dictionary learning as a scikit-learn transformer."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from algorithms.coding.coders import Coder
from algorithms.use.network_estimator import (
    ModelChoice,
    NetworkEstimator,
    Settings,
    as_block,
    loaded,
    parameters_of,
    sizes_of,
)
from algorithms.use.trained import Coding, Trained
from netsim import InputError, Result

EARLIER = 0.5  # in `partial_fit`, the weight of an earlier row: it met a worse dictionary


class DistributedDictionaryLearning(
    ClassNamePrefixFeaturesOutMixin,  # type: ignore[misc]
    TransformerMixin,  # type: ignore[misc]
    NetworkEstimator,
):
    """Learn a dictionary on an emulated network of sites, and code samples with it.

    NaN is a missing entry. A row is learned from and coded on the entries that it has.
    The parameters from `coder` on can be changed without fitting again.

    Parameters
    ----------
    n_components : int, optional
        The number of atoms; by default that of `dict_init`, or else that of features.
    sparsity : int, optional
        The most atoms in a sample's code; by default 3, or fewer if there is no room for 3.
    model : str, dict or Model, optional
        What is learned: "sparse", "nonnegative", "pca", a `model` block, or your own. The first
        three take their size from `n_components`.
    algorithm : str or dict, optional
        A kind that needs no labels, or its `algorithm` block without `atoms`, `sparsity` and
        `model`. By default cloud_ksvd, or with a `model`, tree.
    max_iter : int, optional
        The algorithm's `iterations`.
    topology : str, dict or networkx.Graph
        A kind that needs only a number of sites, a `topology` block, or a graph's edges.
    n_sites : int, optional
        For a kind of topology: by default as many as `fit` finds in `sites`, or else 4.
    links, faults : dict and list of dict, optional
        As in a scenario.
    random_state : int, RandomState or None
        An int is the scenario's `seed`.
    dict_init : array of shape (n_components, n_features), optional
        The atoms from which every site starts.
    center : bool
        Take each row's own mean off before learning or coding. `reconstruct` puts it back.
    epsilon : float, optional
        Learn with differential privacy for each row, at delta 1e-6, with noise from the system. The
        fitted estimator may then be published: its `result_` holds no metrics and no traffic.
    coder : {"omp", "ormp", "lasso"}, optional
        By default the one with which the run was judged. ORMP leaves a few percent less error
        than OMP. For a stored run of d4l the default gives the codes that its classifier takes.
    max_error : float, optional
        In place of `sparsity`, take atoms until a row's squared residual is this small.
    penalty : float, optional
        The lasso's l1 weight over the row's length; by default 1.2 / sqrt(n_features).
    sparse_output : bool
        Whether `transform` returns a `scipy.sparse.csr_array`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The atoms of the live site that is nearest to the mean of live sites. They have unit
        length, but for those of d4l, which may be shorter.
    site_components_ : ndarray of shape (n_sites, n_components, n_features)
        Every site's own dictionary, in the order of `site_ids_`.
    traffic_ : dict
        `messages`, `payload_bytes`, `wire_bytes` and `virtual_time_s`, summed over `partial_fit`s.
    result_ : netsim.Result
        The latest run, whole: metrics, curves and the ledger.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        sparsity: int | None = None,
        model: ModelChoice = None,
        algorithm: str | Settings | None = None,
        max_iter: int | None = None,
        topology: str | Settings | nx.Graph = "complete",
        n_sites: int | None = None,
        links: Settings | None = None,
        faults: list[Settings] | None = None,
        random_state: int | np.random.RandomState | None = None,
        dict_init: ArrayLike | None = None,
        center: bool = False,
        epsilon: float | None = None,
        coder: str | None = None,
        max_error: float | None = None,
        penalty: float | None = None,
        sparse_output: bool = False,
    ) -> None:
        self.n_components = n_components
        self.sparsity = sparsity
        self.model = model
        self.algorithm = algorithm
        self.max_iter = max_iter
        self.topology = topology
        self.n_sites = n_sites
        self.links = links
        self.faults = faults
        self.random_state = random_state
        self.dict_init = dict_init
        self.center = center
        self.epsilon = epsilon
        self.coder = coder
        self.max_error = max_error
        self.penalty = penalty
        self.sparse_output = sparse_output

    def fit(self, X: ArrayLike, y: object = None, sites: ArrayLike | None = None) -> Self:
        """`sites` names the site that holds each row. Without it, rows are dealt out evenly."""
        rows = self._rows(X, reset=True)
        first = None if self.dict_init is None else self._given_atoms()
        count = self._learn(rows, sites, self._block(), first)
        self._rows_seen = count if self.epsilon is None else 0
        return self._pass_on_warnings()

    def partial_fit(self, X: ArrayLike, y: object = None, sites: ArrayLike | None = None) -> Self:
        """Run on these rows from the atoms so far, and move those towards the run's result.

        They move by these rows' share of all that were seen, so a small batch undoes little.
        """
        earlier = self.result_.privacy if hasattr(self, "result_") else None
        if self.epsilon is not None or (earlier and earlier.system_noise):
            raise InputError(
                "covers one `fit`, and every `partial_fit` would spend it anew", "epsilon"
            )
        if not hasattr(self, "components_"):
            return self.fit(X, sites=sites)
        before, sent, block = self.components_, self.traffic_, self._block()
        block.pop("renew", None)  # an atom that these rows don't need may serve earlier ones
        preparation = self._preparation  # of a stored run, which the new one knows nothing of
        count = self._learn(self._rows(X), sites, block, before)
        self._preparation = preparation
        share = count / (count + EARLIER * self._rows_seen)
        signs = np.where((before * self.components_).sum(axis=1, keepdims=True) < 0, -1, 1)
        blend = (1 - share) * before + share * signs * self.components_
        self.components_ = self._trained.model.settled(blend, before)
        self.traffic_ = {name: sent[name] + more for name, more in self.traffic_.items()}
        self._rows_seen += count
        return self._pass_on_warnings()

    @classmethod
    def from_result(cls, run: Result | str | os.PathLike, trust: bool = False) -> Self:
        """A fitted estimator from a result or its folder, with the run's settings as parameters.

        If the run's model is in a user's own Python file, that is imported only with `trust`.
        """
        result = loaded(run)
        trained = Trained.of(result, trust)
        algorithm, (atoms, dim) = dict(trained.algorithm), trained.atoms.shape
        sizes = sizes_of(algorithm) | {"n_components": atoms}
        sizes["sparsity"] = trained.learner.get("sparsity")
        estimator = cls(algorithm=algorithm, **sizes, **parameters_of(result))
        estimator._rows_seen = result.raw_data.bytes // (8 * dim)  # or more, of a narrower type
        return estimator._adopt(result, trained)

    def transform(self, X: ArrayLike) -> np.ndarray | csr_array:
        """Sparse codes, of shape (n_samples, n_components)."""
        codes = self._coder().encode(self._rows(X))
        return codes if self.sparse_output else codes.toarray()

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The samples that codes stand for; with `center`, less their means."""
        check_is_fitted(self)
        return self._coder().decode(check_array(X, accept_sparse=True))

    def reconstruct(self, X: ArrayLike) -> np.ndarray:
        """The rows as the dictionary explains them: with less noise, and with their gaps filled."""
        return self._coder().reconstruct(self._rows(X))

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Minus the squared norm of each row's residual. An anomaly scores low."""
        return -self._coder().errors(self._rows(X))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean of `score_samples`: a scenario's `error`, negated."""
        return float(np.nanmean(self.score_samples(X)))

    def _rows(self, X: ArrayLike, reset: bool = False) -> np.ndarray:
        checks = {"dtype": np.float64, "order": "C", "ensure_all_finite": "allow-nan"}
        rows = validate_data(self, X, reset=reset, **checks)
        if not reset and hasattr(self, "components_"):
            self._warn_if_unprepared(rows)
        return rows

    def _block(self) -> dict[str, Any]:
        usual = "cloud_ksvd" if self.model is None else "tree"
        return as_block(self.algorithm or (usual if self.epsilon is None else "private"))

    def _coding(self) -> Coding:
        keys = ("coder", "sparsity", "max_error", "penalty")
        return Coding.parse({key: getattr(self, key) for key in keys})

    def _coder(self) -> Coder:
        check_is_fitted(self, "components_")
        return replace(self._trained, atoms=self.components_).coder(self._coding(), self.center)

    def _given_atoms(self) -> np.ndarray:
        atoms = check_array(self.dict_init, input_name="dict_init")
        if atoms.shape != (needed := (self.n_components or len(atoms), self.n_features_in_)):
            raise InputError(f"has shape {atoms.shape}, and should have {needed}", "dict_init")
        return atoms

    def _learn(
        self,
        rows: np.ndarray,
        sites: ArrayLike | None,
        block: dict[str, Any],
        first: np.ndarray | None,
    ) -> int:
        """Run from the atoms `first`, if given, and return the number of rows learned from."""
        self._coding()  # so that a mistake shows before the work
        dim = rows.shape[1]
        atoms = dim if self.n_components is None else self.n_components
        with tempfile.TemporaryDirectory() as folder:
            if first is not None:
                np.save(file := Path(folder, "dict_init.npy"), first)
                atoms, block = len(first), block | {"init": file}
                block.pop("from_samples", None)
            sparsity = min(3, atoms, dim) if self.sparsity is None else self.sparsity
            self._run(self._sized(block, atoms, sparsity), rows, sites)
        return len(rows)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
