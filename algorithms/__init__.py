"""Distributed dictionary learning on netsim. In every array, a row is a sample or an atom."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from algorithms.coding.codes import Codes as Codes
    from algorithms.data.formats import Format as Format
    from algorithms.data.recording import Recording as Recording
    from algorithms.data.samples import Samples as Samples
    from algorithms.data.scale import Scale as Scale
    from algorithms.dictionary import DictionaryLearner as DictionaryLearner
    from algorithms.estimator import DistributedDictionaryLearning as DistributedDictionaryLearning
    from algorithms.models.bounded import Bounds as Bounds
    from algorithms.models.model import Model as Model
    from algorithms.models.sums import Parameters as Parameters
    from algorithms.models.sums import Sums as Sums
    from algorithms.tasks.supervised import Supervised as Supervised
    from algorithms.use.classifier import (
        DistributedDictionaryClassifier as DistributedDictionaryClassifier,
    )

_HOMES = {
    "Bounds": "models.bounded",
    "Codes": "coding.codes",
    "DictionaryLearner": "dictionary",
    "DistributedDictionaryClassifier": "use.classifier",
    "DistributedDictionaryLearning": "estimator",
    "Format": "data.formats",
    "Model": "models.model",
    "Parameters": "models.sums",
    "Recording": "data.recording",
    "Samples": "data.samples",
    "Scale": "data.scale",
    "Sums": "models.sums",
    "Supervised": "tasks.supervised",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        """Import on first use: scikit-learn is optional, and slow to load."""
        if name not in _HOMES:
            raise AttributeError(f"module 'algorithms' has no attribute {name!r}")
        if name.startswith("Distributed"):
            importlib.import_module("netsim").require("sklearn", "sklearn")
        return getattr(importlib.import_module(f"algorithms.{_HOMES[name]}"), name)
