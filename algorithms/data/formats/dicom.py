"""DICOM images and series of them, through pydicom."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import netsim
from algorithms.data.formats import Format, Unfit, named_by, starts_with
from algorithms.data.recording import Recording, nearest, spooled
from algorithms.data.scale import Scale
from algorithms.data.selection import Selection
from netsim import InputError

PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
# Tags that describe the pixels as they were.
OUTDATED = """SmallestImagePixelValue LargestImagePixelValue SmallestPixelValueInSeries
LargestPixelValueInSeries IconImageSequence ExtendedOffsetTable ExtendedOffsetTableLengths"""


class InDicom(NamedTuple):
    headers: dict[Path, Any]  # in the order of the values
    kind: np.dtype  # of the stored pixels
    rescales: np.ndarray | None  # each frame's slope and intercept, if they differ


class Dicom(Format):
    name = "DICOM"
    suffixes = (".dcm", ".dicom", ".ima")
    holds = "pictures"

    def recognises(self, path: Path) -> bool:
        """Scanners name their files by numbers, or with suffixes of their own."""
        return not named_by(path) and starts_with(path, b"DICM", 128)

    def read(self, path: Path, keys: Selection) -> Recording:
        header = self._header(path)
        if "Rows" not in header:
            raise InputError(f"{path} holds no image")
        return self._series({path: header})

    def read_all(self, files: Sequence[Path], keys: Selection) -> Iterator[Recording]:
        """A series in one folder is one volume. Reports and directories are left out."""
        series: dict[tuple, dict[Path, Any]] = {}
        for file in files:
            if "Rows" in (header := self._header(file)):
                with self._quietly(file):
                    facing = np.round(header.get("ImageOrientationPatient") or (), 2).tolist()
                    stacks = int(header.get("NumberOfFrames") or 1) == 1
                    own = (header.get("SeriesInstanceUID") if stacks else None) or file
                    key = (file.parent, own, header.Rows, header.Columns, *facing)
                series.setdefault(key, {})[file] = header
        return map(self._series, series.values())

    def _header(self, file: Path) -> Any:
        with self._quietly(file):
            return _pydicom().dcmread(file, stop_before_pixels=True)

    def _series(self, headers: dict[Path, Any]) -> Recording:
        with self._quietly(next(iter(headers))):
            headers, stack = _in_order(headers)
            rescales = np.concatenate([_rescales(*item) for item in headers.items()])
            (path, first), *_ = headers.items()
            padding = np.array(first.get("PixelPaddingValue"), float)
        with self._quietly(path):
            kind, colour = _pydicom().dcmread(path).pixel_array.dtype, first.SamplesPerPixel > 1
        alike = bool((rescales == rescales[0]).all())
        plane = (first.Rows, first.Columns, *[3] * colour)
        frames = spooled((len(rescales), *plane), kind if alike else float)
        for own, file in zip(np.split(frames, len(headers)), headers, strict=True):
            with self._quietly(file):
                pixels = _pydicom().dcmread(file).pixel_array
                own[:] = pixels.astype(kind, casting="safe").reshape(own.shape)
        for frame, (slope, intercept) in zip(frames, () if alike else rescales, strict=False):
            frame[:] = frame * slope + intercept
        stack = stack or ((len(frames),) if len(frames) > 1 else ())
        axes = (*("z", "time")[: len(stack)], "y", "x", *["channel"] * colour)
        return Recording(
            path,
            frames.reshape(stack + plane),
            axes,
            scale=Scale.linear(*rescales[0]) if alike else None,
            limits=_limits(first, kind) if alike else None,
            padding=padding if alike else rescales @ [padding, 1],
            colour=colour,
            full_scale=colour,
            metadata={"DICOM tags": None},
            source=InDicom(headers, kind, None if alike else rescales),
            other_files=list(headers)[1:],
        )

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if not isinstance(recording.source, InDicom):
            raise Unfit("is written only from DICOM, since it needs a patient and a study")
        if recording.other_files and path.name != recording.path.name:
            raise InputError(f"{path.name} is one file, but a series needs a folder; name one")
        if next(iter(recording.source.headers.values())).BitsAllocated == 1:
            raise Unfit("is not written with pixels of one bit")
        return set()

    def write(self, recording: Recording, path: Path) -> None:
        """The files of a series keep their names."""
        headers, kind, rescales = recording.source
        series, first = _pydicom().uid.generate_uid(), next(iter(headers.values()))
        plane = first.Rows * first.Columns * first.SamplesPerPixel
        frames = recording.values.reshape(len(headers), -1, plane)
        for number, (file, pixels) in enumerate(zip(headers, frames, strict=True)):
            if rescales is not None:
                slope, intercept = np.split(rescales, len(headers))[number].T[:, :, None]
                pixels = nearest((pixels - intercept) / slope, kind, _limits(first, kind))
            with self._quietly(file):
                data = _derived(_pydicom().dcmread(file), series)
                _set_pixels(data, pixels)
                own = path.with_name(file.name) if number else path
                data.save_as(own, enforce_file_format=True)

    @contextmanager
    def _quietly(self, file: Path) -> Iterator[None]:
        """pydicom's warnings quote the values of tags, a patient's name among them."""
        with self.blamed(file), warnings.catch_warnings(action="ignore"):
            yield


def _pydicom() -> Any:
    return netsim.require("pydicom", "medical")


def _in_order(headers: dict[Path, Any]) -> tuple[dict[Path, Any], tuple[int, ...]]:
    """Slices along their normal, and the shape of the stack if each place was scanned again."""

    def place(header: Any) -> tuple[float, int]:
        number = int(header.get("InstanceNumber") or 0)
        facing, corner = header.get("ImageOrientationPatient"), header.get("ImagePositionPatient")
        if not (facing and corner):
            return number, number
        normal = np.cross(*np.reshape(np.array(facing, float), (2, 3)))
        return round(float(normal @ np.array(corner, float)), 3), number

    headers = dict(sorted(headers.items(), key=lambda item: place(item[1])))
    _, counts = np.unique_counts([place(header)[0] for header in headers.values()])
    if counts.min() < counts.max():
        raise InputError(
            f"a series in {next(iter(headers)).parent} has {counts.max()} slices at one place and "
            f"{counts.min()} at another, so it is no volume; look for a missing file or a copy"
        )
    again = len(counts) > 1 and counts[0] > 1
    return headers, (len(counts), int(counts[0])) if again else ()


def _rescales(file: Path, header: Any) -> np.ndarray:
    """The slope and intercept of each frame."""
    if "ModalityLUTSequence" in header or header.PhotometricInterpretation == "PALETTE COLOR":
        raise InputError(f"{file} maps its pixels through a table; save it with that applied")
    shared = (header.get("SharedFunctionalGroupsSequence") or [{}])[0]
    found, count = [], int(header.get("NumberOfFrames") or 1)
    for own in header.get("PerFrameFunctionalGroupsSequence") or [{}] * count:
        name = "PixelValueTransformationSequence"
        (stated, *_) = own.get(name) or shared.get(name) or [header]
        slope = stated.get("RescaleSlope") or header.get("DoseGridScaling") or 1
        found.append((float(slope), float(stated.get("RescaleIntercept") or 0)))
    return np.array(found)


def _limits(header: Any, kind: np.dtype) -> tuple[int, int] | None:
    if kind.kind == "f":
        return None
    low = -(2 ** (header.BitsStored - 1)) if kind.kind == "i" else 0
    return low, low + 2**header.BitsStored - 1


def _derived(data: Any, series: str) -> Any:
    """Marked as made from the original, which it names, and with identifiers of its own."""
    pydicom = _pydicom()
    original = pydicom.Dataset()
    original.ReferencedSOPClassUID = data.SOPClassUID
    original.ReferencedSOPInstanceUID = data.SOPInstanceUID
    data.SourceImageSequence = [original]
    kinds = data.get("ImageType") or []
    data.ImageType = ["DERIVED", "SECONDARY", *([] if isinstance(kinds, str) else kinds)[2:]]
    for element in data.iterall():
        if element.keyword == "FrameType":
            element.value = ["DERIVED", *element.value[1:]]
    data.DerivationDescription = "Restored with a learned model by netsim"
    data.SOPInstanceUID = data.file_meta.MediaStorageSOPInstanceUID = pydicom.uid.generate_uid()
    data.SeriesInstanceUID = series
    for name in OUTDATED.split():
        data.pop(name, None)
    return data


def _set_pixels(data: Any, pixels: np.ndarray) -> None:
    """Uncompressed, and in RGB if in colour, as pydicom gave them."""
    if data.file_meta.TransferSyntaxUID.is_compressed:
        data.file_meta.TransferSyntaxUID = _pydicom().uid.ExplicitVRLittleEndian
    if data.SamplesPerPixel > 1:
        data.PhotometricInterpretation, data.PlanarConfiguration = "RGB", 0
    order: Any = "<" if data.file_meta.TransferSyntaxUID.is_little_endian else ">"
    element = next(data[name] for name in PIXELS if name in data)
    element.value = pixels.astype(pixels.dtype.newbyteorder(order)).tobytes()
    element.is_undefined_length = False
    if element.keyword == "PixelData":
        element.VR = "OB" if pixels.itemsize == 1 else "OW"
