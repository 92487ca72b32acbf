"""A user's own samples: one file to split, a file for each site, or a table with a site column."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    TypeAdapter,
    model_validator,
)

import netsim
from algorithms.data.gathering import in_common, read_sheet
from algorithms.data.layout import Layout
from algorithms.data.notes import assumptions, scattered_persons
from algorithms.data.owners import matching_files, natural, owners, rows_by_site
from algorithms.data.rows import AsFloats, ByRow, Rows
from algorithms.data.samples import Samples
from algorithms.data.sheet import Sheet
from algorithms.data.split import Split
from netsim import Count, InputError, ScenarioPath, Setting

UNLISTED = "list them: a site sees only its own labels, and those that it finds must not leave it"


def _path_or_mapping(value: Any) -> Any:
    if isinstance(value, dict):
        named = {str(site): path for site, path in value.items()}
        return TypeAdapter(dict[str, ScenarioPath]).validate_python(named)
    if not isinstance(value, str | Path):
        raise ValueError(f"should be a path, or a path for each site's name, not {value!r:.60}")
    return TypeAdapter(ScenarioPath).validate_python(value)


Paths = Annotated[
    Path | dict[str, Path],
    PlainValidator(_path_or_mapping, json_schema_input_type=Path | dict[str, Path]),
    PlainSerializer(lambda value: value),
]


class _Found(NamedTuple):
    sheets: list[Sheet]  # the files, as read
    held: dict[int, Sheet]  # what each site has of them
    notes: list[str]


class Files(Layout, netsim.DataSource):
    """Your own tables, arrays, signals, pictures or volumes. Nothing is unpickled.

    Values are in their file's physical units. Pixels run from 0 to 1, and sound from -1 to 1.

    Unless `together` is set, each channel is a signal or a picture of its own. No window spans two
    sites, labels or persons. If one path has fewer recordings or pictures than there are sites,
    each is first cut into stretches or strips, and these are dealt out.
    """

    kind: str = "file"
    path: Paths = Field(
        description="One file or folder; or one for each site, as a pattern with * or a block of "
        "site: path."
    )
    split: Split = Field(
        default_factory=Split, description="How to deal out one file that has no column of sites."
    )
    held_out: Paths | None = Field(
        None, description="Files to test on, named as in `path`. Then all of `path` is trained on."
    )
    new: Paths | None = Field(
        None,
        description="Files of persons whom no site has, to test on as well. By default a site "
        "that has many persons or files sets some aside whole.",
    )
    classes: tuple[str | int, ...] = Field(
        (),
        description="The labels, in order; by default those that occur. Real sites and private "
        "runs must list them.",
    )
    shape: tuple[Count, ...] | None = Field(
        None, description="The shape of a row that is a flattened picture, such as [8, 8]."
    )
    dim: Count | None = Field(None, description="A sample's length, where no file can show it.")

    _at_real_site: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _one_way_to_sites(self) -> Self:
        if self.site is not None and _file_a_site(self.path):
            raise InputError("with a file for each site, put this column in `ignore`", "site")
        if self.split != Split() and (_file_a_site(self.path) or self.site is not None):
            raise InputError("the data already says which site holds each row", "split")
        for key, path in self._tests.items():
            if self.site is not None and _file_a_site(path):
                raise InputError("with a `site` column, this should be one file too", key)
        return self

    @property
    def _tests(self) -> dict[str, Path | dict[str, Path]]:
        return {key: path for key in ("held_out", "new") if (path := getattr(self, key))}

    def belongs_to_sites(self) -> bool:
        return _file_a_site(self.path)

    def at_site(self, name: str) -> Files:
        """A single file is all the site's own, unless a `site` column or a `split` divides it."""
        if self.label is not None and not self.classes:
            raise InputError(UNLISTED, "data", "classes")
        divided = self.site is not None or self.split != Split()
        paths = {} if divided else {"path": self.path, **self._tests}
        own = {key: {name: path} for key, path in paths.items() if not _file_a_site(path)}
        source = self.model_copy(update=own)
        source._at_real_site = True  # noqa: SLF001 (of its own copy)
        return source

    def load(self, setting: Setting) -> Samples:
        with _under("path"):
            sheets, train, notes = self._read(self.path, self.split, setting)
            self._common_dim(sheets)
        learned, tests = list(sheets), {"held_out": dict[int, Sheet](), "new": dict[int, Sheet]()}
        for key, path in self._tests.items():
            with _under(key):
                others, tests[key], more = self._read(path, Split(), setting)
                _check_apart(learned, others)
                sheets, notes = sheets + others, notes + more
                self._common_dim(sheets)
        whole = self._held_out_whole(setting, sheets)
        for index in train:
            if whole:
                train[index], tests[whole][index] = train[index].divide_persons(setting)
            if self.held_out is None and whole != "held_out":
                train[index], tests["held_out"][index] = train[index].divide(setting, index)
        if self.held_out is None and self.unit != "row":
            notes += _none_held_out(setting, tests["held_out"])
        if self.person is not None:
            notes += scattered_persons(train, tests["new"] if self.new else {})
        with _under("path"):
            return self._samples(setting, sheets, train, tests, notes)

    def _held_out_whole(self, setting: Setting, sheets: list[Sheet]) -> str | None:
        """Under which key some individuals are set aside whole, if any are."""
        if self._tests or self.unit == "row":
            return None
        if self._classes(sheets, setting):  # a classifier would recognise the persons that it saw
            return "held_out" if self.unit == "person" else None
        return None if setting.private else "new"  # noise makes every individual precious

    def _read(self, path: Path | dict[str, Path], split: Split, setting: Setting) -> _Found:
        if isinstance(path, dict) or _file_a_site(path):
            return self._own_files(path, setting)
        sheet, notes = read_sheet(path, self, setting.private), list[str]()
        if not len(sheet):
            raise InputError(f"{path} holds no samples")
        if self.site is None:
            # Under a guarantee, what a site gets of one file must not depend on the others.
            sheet = sheet if setting.private else sheet.for_sites(len(setting.sites))
            classes = self._classes([sheet], setting)
            labels = _numbered(sheet, classes) if classes and "label" in sheet.tags else None
            shares = sheet.deal(split, setting, labels, len(classes))
        else:
            try:
                shares, notes = rows_by_site(sheet.tags["site"], setting.sites)
            except InputError as error:
                raise InputError(f"{path}, column {self.site!r}: {error}", "site") from None
        held = {index: sheet.take(shares[index]) for index in setting.hosted}
        if not _on_a_worker(setting) and not any(len(own.items) for own in held.values()):
            raise InputError(f"{path} is too small to give a sample to any of the sites")
        return _Found([sheet], held, notes)

    def _own_files(self, pattern: Path | dict[str, Path], setting: Setting) -> _Found:
        paths, notes = _paths(pattern, setting)
        held, size = {}, 0

        def read(index: int) -> Sheet:
            return read_sheet(paths[index], self.of_site(setting.sites[index]), setting.private)

        for index in setting.hosted:
            if index in paths:
                held[index] = read(index)
                size += held[index].bytes_in_memory()
                netsim.fit_in_memory(size, f"the data of the first {len(held):,} sites")
        sheets = list(held.values())
        if not _on_a_worker(setting):
            if not any(map(len, sheets)):
                first = "".join(f"{sheet.path} holds no samples, and " for sheet in sheets[:1])
                raise InputError(f"{first}no site's file has any")
        elif not (self._stated_dim or any(sheet.dim for sheet in sheets)):
            # Its sites hold nothing, yet need a sample's length: another file may be at hand.
            others = (read(index) for index, path in paths.items() if path.exists())
            if (shown := next((sheet for sheet in others if sheet.dim), None)) is not None:
                sheets.append(shown.take(np.arange(0)))
        return _Found(sheets, held, notes)

    def _samples(
        self,
        setting: Setting,
        sheets: list[Sheet],
        train: dict[int, Sheet],
        tests: dict[str, dict[int, Sheet]],
        notes: list[str],
    ) -> Samples:
        dim, classes = self._common_dim(sheets), self._classes(sheets, setting)
        if self.shape and math.prod(self.shape) != dim:
            raise InputError(f"{list(self.shape)} is not the shape of {dim} numbers", "shape")
        found = in_common(sheets, self, setting.private).model_dump(exclude_defaults=True)
        if self._at_real_site:
            self._check_declared(found)
        preparation = self.preparation().model_copy(update=found)
        train, test, new = (
            {index: sheet for index, sheet in own.items() if len(sheet.items)}
            for own in (train, tests["held_out"], tests["new"])
        )

        def rows(held: dict[int, Sheet]) -> AsFloats:
            nothing = dict.fromkeys(setting.hosted, Rows([np.empty((0, dim))], preparation))
            return AsFloats(nothing | {i: sheet.prepared(preparation) for i, sheet in held.items()})

        def by_row(held: dict[int, Sheet], of: Callable[[Sheet], np.ndarray]) -> ByRow:
            nothing = dict.fromkeys(setting.hosted, (np.empty(0, int), 1))
            return ByRow(nothing | {i: (of(sheet), sheet.counts) for i, sheet in held.items()})

        def labels(held: dict[int, Sheet]) -> dict[int, np.ndarray]:
            return dict(by_row(held, lambda sheet: _numbered(sheet, classes)))

        shapes = (sheet.image_shape for sheet in sheets if sheet.image_shape)
        holding = train | test
        if idle := [str(setting.sites[i]) for i in setting.hosted if i not in holding]:
            some = ", ".join(idle[:6]) + f" and {len(idle) - 6:,} more" * (len(idle) > 6)
            notes.append(f"no samples at site{'s' * (len(idle) > 1)} {some}")
        return Samples(
            local=rows(train),
            held_out=rows(test),
            dim=dim,
            labels=labels(train) if classes else None,
            held_out_labels=labels(test) if classes else None,
            classes=classes,
            new=rows(new) if new else None,
            unit=self.unit,
            persons=None if self.unit == "row" else by_row(train, attrgetter("individuals")),
            image_shape=self.shape or next(shapes, None),
            declared=self._declared,
            missing=sum(sheet.missing for sheet in sheets),
            preparation=preparation,
            files=[file for sheet in sheets for file in sheet.files],
            notes=assumptions(sheets) + notes,
        )

    def _check_declared(self, found: dict[str, Any]) -> None:
        """Real sites can't compare their files, so each compares its own with the scenario."""
        keys = {"sample_rate": "sample_rate", "units": "units"}
        keys |= {"headings": "columns"} if self.all_channels else {}
        for stated, key in keys.items():
            if stated in found and not getattr(self, key):
                raise InputError(
                    f"this site's files have {found[stated]!r:.200}; state it in the scenario, so "
                    "that every site checks that its data means the same",
                    key,
                )

    @property
    def _declared(self) -> dict[str, Any]:
        keys = self.model_dump(mode="json", include={"columns", "units", "sample_rate", "together"})
        stated = {key: own for key, own in keys.items() if own}
        return {"classes": [str(name) for name in self.classes], **stated}

    @property
    def _stated_dim(self) -> int:
        """A sample's length if the keys give it, or else 0."""
        names = self.columns if isinstance(self.columns, tuple) else ()
        listed = 0 if any("*" in str(name) for name in names) else len(names)
        channels = 3 if self.color and self.patch else listed if self.all_channels else 1
        return self.dim or math.prod(self.sides) * channels

    def _common_dim(self, sheets: list[Sheet]) -> int:
        in_common(sheets, self)
        shaped = [sheet for sheet in sheets if len(sheet)] or [own for own in sheets if own.dim]
        if not shaped:
            if self._stated_dim:
                return self._stated_dim
            raise InputError("no site of this worker has a file, so give a sample's length", "dim")
        if self.dim not in (None, dim := shaped[0].dim):
            raise InputError(
                f"{shaped[0].path} has samples of {dim} numbers, but `dim` is {self.dim}"
            )
        return dim

    def _classes(self, sheets: list[Sheet], setting: Setting) -> list[str]:
        if self.classes:
            return [str(name) for name in self.classes]
        if setting.private or (_file_a_site(self.path) and _on_a_worker(setting)):
            if self.label is not None:
                raise InputError(UNLISTED, "classes")
            return []  # subfolders need not be classes
        if self.label is None and any(len(s) and "label" not in s.tags for s in sheets):
            return []  # nor are they where others have none
        found = {name for s in sheets if "label" in s.tags for name in s.tags["label"].tolist()}
        return sorted(found, key=natural)


@contextmanager
def _under(key: str) -> Iterator[None]:
    """Blame `key` for the errors that name none."""
    try:
        yield
    except InputError as error:
        raise (error if error.key else error.under(key)) from None


def _file_a_site(path: Path | dict[str, Path]) -> bool:
    return isinstance(path, dict) or "*" in str(path)


def _paths(path: Path | dict[str, Path], setting: Setting) -> tuple[dict[int, Path], list[str]]:
    if isinstance(path, dict):
        owner, _ = owners({name: [name] for name in path}, setting.sites, by_order=False)
        return {index: path[name] for name, index in owner.items()}, []
    found = matching_files(path)
    if not found and not _on_a_worker(setting):
        raise InputError(f"no file matches {path}")
    owner, notes = owners(found, setting.sites)
    paths: dict[int, Path] = {}
    for file, index in sorted(owner.items()):
        if paths.setdefault(index, Path(file)) != Path(file):
            raise InputError(f"{paths[index]} and {file} both name site {setting.sites[index]}")
    return paths, notes


def _check_apart(train: list[Sheet], test: list[Sheet]) -> None:
    learned = {file.resolve() for sheet in train for file in sheet.files}
    for file in (file for sheet in test for file in sheet.files):
        if file.resolve() in learned:
            raise InputError(f"{file} is under `path` too, so it would be trained on")


def _none_held_out(setting: Setting, test: dict[int, Sheet]) -> list[str]:
    if not setting.evaluation.holdout or _on_a_worker(setting):
        return []
    if any(len(sheet.items) for sheet in test.values()):
        return []
    return [
        "there are too few persons, or too short signals or pictures, to hold any out, so there is "
        "no `error`; raise evaluation.holdout, or give data.held_out"
    ]


def _on_a_worker(setting: Setting) -> bool:
    return len(setting.hosted) < len(setting.sites)


def _numbered(sheet: Sheet, classes: list[str]) -> np.ndarray:
    if "label" not in sheet.tags:
        raise InputError(f"{sheet.path} has no labels: a `label` column, or a subfolder a class")
    number = {name: place for place, name in enumerate(classes)}
    try:
        return np.array([number[name] for name in sheet.tags["label"].tolist()], int)
    except KeyError as error:
        raise InputError(
            f"{sheet.path} has the label {error}, not in this list", "classes"
        ) from None
