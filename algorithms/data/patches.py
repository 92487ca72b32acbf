"""Square patches of an image, with noise if it is to be denoised."""

from __future__ import annotations

import math
from importlib.resources import files
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

import netsim
from algorithms.data.cuts import Cuts
from algorithms.data.formats.pictures import ALPHA, Pictures
from algorithms.data.layout import Layout
from algorithms.data.pixels import in_grey
from algorithms.data.preparation import Preparation
from algorithms.data.reading import read
from algorithms.data.recording import nearest
from algorithms.data.rows import AsFloats, Rows
from algorithms.data.samples import NoisyImage, Samples
from netsim import Count, InputError, ScenarioPath, Setting

# Files inside the scikit-image package. It would download its other images.
Shipped = Literal[
    "astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel", "moon", "text"
]


class Patches(netsim.DataSource):
    """Patches from random places in a grey image, each less its mean. Pixels run from 0 to 1."""

    kind: str = "patches"
    image: Shipped | None = Field(
        None, description="A picture from the `images` extra; by default camera."
    )
    path: ScenarioPath | None = Field(
        None, description="Your own picture of 8 or 16 bits, in place of `image`."
    )
    size: Count = Field(8, ge=2, description="The side of a patch, in pixels.")
    samples_per_site: Count = Field(
        1000, description="Training patches. Held-out ones are drawn in addition."
    )
    view: Literal["whole", "strip"] = Field(
        "whole", description="What a site draws from: all the image, or its own horizontal strip."
    )
    noise: float = Field(
        0,
        ge=0,
        le=1,
        description="The deviation of Gaussian noise; 25 grey levels are 0.098. Sites then see "
        "only the noisy image, and the run ends by denoising it.",
    )
    stride: Count = Field(
        1,
        description="Pixels between the patches that denoising averages; 2 is four times as fast.",
    )

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.image and self.path:
            raise InputError("give either image or path, not both", "image")
        if self.stride > self.size:
            raise InputError(f"should be at most size, {self.size}, to cover every pixel", "stride")
        return self

    def preparation(self) -> Preparation:
        return Preparation(patch=(self.size, self.size), full_scale=True, center=True)

    def load(self, setting: Setting) -> Samples:
        shipped = f"data/{self.image or 'camera'}.png"
        file = self.path or Path(str(files(netsim.require("skimage", "images")) / shipped))
        pixels, preparation = _read_grey(file), self.preparation()
        clean = preparation.scaled(pixels)
        if self.size > min(clean.shape):
            raise InputError(f"{self.size} does not fit in an image of {clean.shape}", "size")
        noisy = clean + self.noise * setting.rng("noise").normal(size=clean.shape)
        every = Rows([Cuts(noisy if self.noise else pixels, (self.size,) * 2, (1, 1))], preparation)
        local, held_out = self._draw(every, setting)
        plain = Samples(
            local=AsFloats(local),
            held_out=AsFloats(held_out),
            dim=self.size**2,
            image_shape=(self.size, self.size),
            preparation=preparation,
            files=[file],
            unit="file",
            persons={index: np.zeros(len(rows), int) for index, rows in local.items()},
        )
        if not self.noise:
            return plain
        return NoisyImage(
            **vars(plain),
            clean=clean,
            noisy=noisy,
            noise=self.noise,
            stride=self.stride,
            depth=pixels.dtype,
        )

    def _draw(self, every: Rows, setting: Setting) -> tuple[dict[int, Rows], dict[int, Rows]]:
        """Training and held-out patches, no two of them from the same place."""
        sites = len(setting.sites)
        each = self.samples_per_site + math.ceil(setting.evaluation.holdout * self.samples_per_site)
        share = len(every) // sites
        if each > share:
            raise InputError(
                f"each site needs {each:,} patches, held-out ones included, but the image has "
                f"only {share:,} for each of {sites:,} sites",
                "samples_per_site",
            )
        places = np.arange(len(every))
        if self.view == "whole":
            places = setting.rng("places").permutation(places)
        local, held_out, shares = {}, {}, np.array_split(places, sites)
        for index in setting.hosted:
            drawn = setting.rng("site", index).choice(shares[index], each, replace=False)
            local[index], held_out[index] = map(
                every.take, np.split(drawn, [self.samples_per_site])
            )
        return local, held_out


def _read_grey(file: Path) -> np.ndarray:
    """Transparent parts are white, as a viewer shows them."""
    layout = Layout(patch=(2, 2))
    try:
        picture = in_grey(layout.named(read(file, layout, otherwise=Pictures)))
    except InputError as error:
        raise error.under("path") from None
    pixels = picture.arranged()
    if pixels.dtype.name not in ("bool", "uint8", "uint16") or pixels.shape[2:] != (1,):
        raise InputError(
            f"{file} has {pixels.shape[:-1]} pixels of {pixels.dtype}, so it is no picture with a "
            "known white; save it with 8 or 16 bits",
            "path",
        )
    pixels = pixels * np.uint8(255) if pixels.dtype == bool else pixels
    white = np.iinfo(pixels.dtype).max
    opacity = picture.metadata.get(ALPHA, white) / white
    return nearest(white - opacity * (white - pixels), pixels.dtype)[..., 0]
