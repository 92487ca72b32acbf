"""Where to draw each site."""

from __future__ import annotations

import networkx as nx
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from netsim.experiment.result import Result

PIVOTS = 24
REFINED_UP_TO = 200  # sites: refining costs their square


def positions(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """A row of x and y for each site, and whether the site's own coordinates put it there."""
    sites, links = result.topology.sites, result.links
    if "x_m" in result.sites:
        return np.column_stack([result.sites["x_m"], result.sites["y_m"]]), np.ones(sites, bool)
    ends = np.array([links["sender"], links["receiver"]], np.int32)
    graph = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(sites, sites))
    graph = graph + graph.T
    unknown = [None] * sites
    places = np.array(
        [result.sites.get(axis, unknown) for axis in ("longitude", "latitude")], float
    )
    known = np.isfinite(places).all(axis=0)
    if known.mean() > 0.5 and np.ptp(places[:, known], axis=1).any():
        return _on_map(graph, places.T, known), known
    return _by_hops(graph), np.zeros(sites, bool)


def _on_map(graph: sparse.csr_array, degrees: np.ndarray, known: np.ndarray) -> np.ndarray:
    """An equirectangular map, with each site that has no coordinates amid its neighbours."""
    longitude, latitude = degrees[known].T
    around = np.sort(longitude % 360)
    west = around[np.diff(around, prepend=around[-1] - 360).argmax()]  # cut at the widest gap
    x = (longitude % 360 - west) % 360 * np.cos(np.radians(latitude.mean()))
    points = np.zeros((len(known), 2))
    points[known] = np.column_stack([x, latitude])
    points[~known] = points[known].mean(axis=0)
    # Without a nudge, a leaf would lie exactly on its neighbour.
    nudge = _directions((~known).sum()) * 0.02 * np.ptp(points, axis=0).max()
    rows = graph[~known]
    for _ in range(20):
        points[~known] = rows @ points / rows.sum(axis=1)[:, None] + nudge
    return points


def _by_hops(graph: sparse.csr_array) -> np.ndarray:
    """Distances on the page follow hops: pivot MDS (Brandes and Pich), linear in the links."""
    sites = graph.shape[0]
    if sites < 3:
        return np.column_stack([np.arange(sites), np.zeros(sites)])
    if graph.nnz == sites * (sites - 1):  # all are one hop apart, so none belongs in the middle
        return np.array(list(nx.circular_layout(range(sites)).values()))
    if sites <= REFINED_UP_TO:
        start = dict(enumerate(_scale(shortest_path(graph, unweighted=True))))
        refined = nx.kamada_kawai_layout(nx.from_scipy_sparse_array(graph), pos=start, weight=None)
        return _level(np.array(list(refined.values())))
    rows = [shortest_path(graph, unweighted=True, indices=0)]
    for _ in range(PIVOTS - 1):
        rows.append(shortest_path(graph, unweighted=True, indices=np.min(rows, axis=0).argmax()))
    return _scale(np.array(rows))


def _scale(hops: np.ndarray) -> np.ndarray:
    """Classical scaling, from some sites' hops to all, with twins moved a little apart."""
    squares = hops.T**2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    vectors, values, _ = np.linalg.svd(centred, full_matrices=False)
    points = vectors[:, :2] * np.sqrt(values[:2])
    return points * hops.max() / np.ptp(points[:, 0]) + 0.15 * _directions(len(points))


def _level(points: np.ndarray) -> np.ndarray:
    """Turned so that the longest extent lies across the page."""
    centred = points - points.mean(axis=0)
    return centred @ np.linalg.svd(centred, full_matrices=False)[2].T


def _directions(count: int) -> np.ndarray:
    angles = np.arange(count) * np.pi * (3 - np.sqrt(5))  # the golden angle never repeats
    return np.column_stack([np.cos(angles), np.sin(angles)])
