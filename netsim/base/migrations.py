"""What stored files call things that have since been renamed."""

# Scenarios, results and sweeps of format 1 may name a class by where it stood in a release.
_MOVED = {
    "algorithms.evaluation.blocks:Blocks": "blocks",
    "algorithms.evaluation.classification:Classification": "classification",
    "algorithms.evaluation.discrimination:Discrimination": "discrimination",
    "algorithms.evaluation.online:Online": "online",
    "algorithms.evaluation.representation:Representation": "representation",
    "algorithms.measured_cloud_ksvd:MeasuredCloudKSVD": "measured_cloud_ksvd",
    "algorithms.stability:MeasuredCloudKSVD": "measured_cloud_ksvd",
    "algorithms.stability:Stability": "stability",
}


def current_name(stored: str) -> str:
    """The registered name of a class that has moved. Any other name is returned as it is."""
    return _MOVED.get(stored, stored)
