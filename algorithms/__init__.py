"""Distributed dictionary learning on netsim. In every array, a row is a sample or an atom."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from algorithms.estimator import DistributedDictionaryLearning

__all__ = ["DistributedDictionaryLearning"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import on first use: scikit-learn is optional, and slow to load."""
        if name not in __all__:
            raise AttributeError(f"module 'algorithms' has no attribute {name!r}")
        from netsim import require

        require("sklearn", "sklearn")
        from algorithms.estimator import DistributedDictionaryLearning

        return DistributedDictionaryLearning
