"""Pictures in other colours or at another size."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from PIL import Image

from algorithms.data.recording import Recording, nearest, slabs, spooled

LUMA = np.array([19595, 38470, 7471]) / 2**16  # of ITU-R 601, as Pillow rounds it


def in_grey(recording: Recording) -> Recording:
    if not recording.colour:
        return recording
    colours = recording.arranged()
    grey = spooled((*colours.shape[:-1], 1), colours.dtype)
    for slab in slabs(colours):
        grey[slab] = nearest(colours[slab] @ LUMA[:, None], colours.dtype)
    return replace(_with(recording, grey), colour=False)


def in_colour(recording: Recording) -> Recording:
    grey = recording.arranged()
    if grey.shape[-1] > 1:
        return recording
    three = np.broadcast_to(grey, (*grey.shape[:-1], 3))
    return replace(_with(recording, three), colour=True)


def resized(recording: Recording, size: tuple[int, int]) -> Recording:
    """A new pixel is the mean of its area."""
    *stack, height, width, channels = recording.arranged().shape
    if (height, width) == size:
        return recording
    old, new = recording.arranged(), np.empty((*stack, *size, channels))
    for *place, channel in np.ndindex(*stack, channels):
        plane = Image.fromarray(old[*place, :, :, channel].astype("f4"))
        new[*place, :, :, channel] = np.asarray(plane.resize(size[::-1], Image.Resampling.BOX))
    small = _with(replace(recording, hidden=None), nearest(new, old.dtype))
    return replace(small, metadata={"original size": None}, source=None)


def _with(recording: Recording, arranged: np.ndarray) -> Recording:
    hidden = recording.hidden
    if hidden is not None:
        hidden = recording.arranged(np.broadcast_to(hidden, recording.values.shape))[..., :1]
    return replace(recording, values=arranged, axes=recording.arranged_axes, hidden=hidden)
