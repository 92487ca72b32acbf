"""Rounds of a bundle: a dict, list or tuple of arrays, such as a model, in one message."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from netsim.site.averaging import averaged
from netsim.site.heard import Heard
from netsim.site.payload import as_floats, mapped
from netsim.site.port import Port, Round
from netsim.site.tensors import form_of, in_form, is_torch


def is_bundle(x: Any) -> bool:
    """A list of plain numbers, at any depth, is one array."""
    if isinstance(x, list | tuple):
        return any(is_bundle(item) or getattr(item, "ndim", 0) for item in x)
    return isinstance(x, dict)


def goes_in_parts(x: Any) -> bool:
    """Whether `mix` treats it as a bundle. A list of arrays of one shape is one array."""
    if isinstance(x, float | int):
        return False
    if any(map(is_torch, arrays_of(x).values())):
        return True
    try:
        return is_bundle(x) and np.asarray(x).dtype.hasobject
    except ValueError:
        return True


def arrays_of(bundle: Any) -> dict[Hashable, Any]:
    """Each array, by its place."""
    arrays: dict[Hashable, Any] = {}
    mapped(lambda array, place: arrays.setdefault(place, array), bundle)
    return arrays


class HeardBundles(Heard):
    """Its `values` are one bundle, in which each array is stacked."""

    @classmethod
    def of(cls, heard: Heard) -> HeardBundles:
        received = list(heard.by_sender().values())
        return cls(
            heard.senders, heard.weights, heard.missing, heard.own_weight, heard.own, received
        )

    @functools.cached_property
    def values(self) -> Any:
        return self.each(lambda heard, _: heard.values)

    def each(self, combine: Callable[[Heard, Hashable], Any]) -> Any:
        """A bundle of `combine(what was heard of one array, its place)`."""
        theirs = [arrays_of(bundle) for bundle in self._received]
        places = arrays_of(self.own).keys()
        for sender, arrays in zip(self.senders, theirs, strict=True):
            if arrays.keys() != places:
                raise ValueError(f"site {sender!r} sent a bundle with other keys than this site's")

        def one(own: Any, place: Hashable) -> Any:
            received = [arrays[place] for arrays in theirs]
            heard = Heard(self.senders, self.weights, self.missing, self.own_weight, own, received)
            return combine(heard, place)

        return mapped(one, self.own)


async def mix_bundle(port: Port, mix: Round, bundle: Any) -> Any:
    """As `Port.average`. Tensors come back as tensors."""
    forms = {place: form_of(array) for place, array in arrays_of(bundle).items()}

    def as_given(arrays: Any) -> Any:
        return mapped(lambda array, place: in_form(array, forms[place]), arrays)

    sent = mapped(lambda array, _: as_floats(array).copy(), bundle)
    for number in range(mix.total):
        if number:
            sent = mapped(lambda array, _: as_floats(array), as_given(sent))
        heard = HeardBundles.of(await port.round(mix._replace(number=number), sent, None))
        sent = heard.each(functools.partial(_averaged, arrays_of(sent), port.damping))
    return as_given(sent)


def _averaged(arrays: dict[Hashable, Any], damping: float, heard: Heard, place: Hashable) -> Any:
    return averaged(arrays[place], heard, damping)
