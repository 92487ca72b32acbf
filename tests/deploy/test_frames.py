"""The decoder is all that stands between a neighbour's bytes and a site."""

import random
import re
import tracemalloc
from typing import NamedTuple

import msgspec
import numpy as np
import pytest

from netsim.deploy.frames import NO_LIFE, Kind, Life, Span, Standing, read_frame, write_frame
from netsim.deploy.values import DEPTH, DTYPES, Values
from netsim.layers.compression import PackedArray
from netsim.protocols import Codec

LIMIT = 200_000
CODECS = [Codec.parse(kind) for kind in ("float32", "float16", "top_k")]
CODECS.append(Codec.parse({"kind": "quantized", "bits": 16}))
STANDING = Standing(1, {0: (0, 0.0), 2: (1, 4.0)}, {2: "digest"})


class Pair(NamedTuple):
    left: object
    right: object


def packed(codec, x):
    return PackedArray(codec, codec.encode(x, np.random.default_rng(0)), x.shape, x.dtype)


def message(*tokens):
    """A frame whose payload is these tokens, as a neighbour with other code might write it."""
    return write_frame(Kind.MESSAGE, 7, msgspec.msgpack.encode([[0, 0, 2], None, *tokens]))


@pytest.mark.parametrize("dtype", [*DTYPES, np.dtype(">f8")], ids=str)
def test_an_array_keeps_its_values_whatever_its_layout(dtype):
    values, whole = Values(LIMIT), np.arange(24).reshape(2, 3, 4).astype(dtype)
    for sent in (whole, whole.T, whole[:, ::2], whole[:0], np.asarray(whole[1, 1, 1])):
        got, _ = values.decode(values.encode(sent))
        np.testing.assert_array_equal(got, sent)
        assert (got.shape, got.dtype.name, got.flags.writeable) == (sent.shape, dtype.name, True)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (print, "can't send or store a builtin_function"),
        (np.array([None]), "not one of object"),
        (np.array(["text"]), "not one of <U4"),
        (2**64, "64 bits"),
        (np.zeros(LIMIT // 8), "deploy.message_limit is 200,000"),
        (packed(CODECS[0], np.ones(2)), "can't send or store a PackedArray"),
    ],
)
def test_a_site_is_told_at_once_what_it_cannot_send(value, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        Values(LIMIT).encode([value])


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (b"", "no known kind"),
        (b"\xff" * 20, "no known kind"),
        (message(bytes(LIMIT)), "the limit is 200,000"),
        (message(*[[0, 1, 1]] * (DEPTH + 1), None), "deeper than 32"),
        (message([0, 1, 2**60]), "ends early"),
        (message(1, 2), "more follows"),
        (message([1, 0, [2**40, 2**40], bytes(8)]), "size|large|big"),
        (message([5, 0, [2**30], bytes(9)]), "message_limit"),
        (message([4], [2, b"Popen(args)"], [0, 0, 1], 1), "no class"),
        (message([4], [2, b"Pair(left,right)"], [0, 0, 1], 1), "wrong number"),
        (message([0, 4, 2], [0, 1, 0], 1), "unhashable"),
        (message(msgspec.msgpack.Ext(1, b"x")), "got `ext`"),
        (write_frame(Kind.ROUND, 7, Values(LIMIT).encode((("a",), 0, 1))), "fields of a round"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_frame_is_refused_with_the_reason(frame, reason):
    refused = read_frame(frame, Values(LIMIT, CODECS[0]))
    assert refused.kind is None
    assert refused.number == (7 if len(frame) > 1 and frame[0] < 255 else 0)
    assert re.search(reason, refused.fields[0])


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        (Kind.HELLO, ({"seed": 1}, Life(b"", 0), NO_LIFE)),
        (Kind.HELLO, ({}, Life(b"", np.uint8(0)), NO_LIFE)),
        (Kind.HELLO, ({}, Life(b"", True), NO_LIFE)),
        (Kind.HELLO, ({}, Life(b"", -1), NO_LIFE)),
        (Kind.HELLO, ({}, Life(b"", 2**16), NO_LIFE)),
        (Kind.HELLO, ({}, Life("", 0), NO_LIFE)),
        (Kind.HELLO, ({}, (b"", 0), NO_LIFE)),
        (Kind.CHECK, ({"seed": None},)),
        (Kind.STANDING, (STANDING._replace(stage=9),)),
        (Kind.STANDING, (STANDING._replace(routes={1: (-1, 0.0)}),)),
        (Kind.STANDING, (STANDING._replace(routes={1: (1, np.nan)}),)),
        (Kind.STANDING, (STANDING._replace(routes={1: (1,)}),)),
        (Kind.STANDING, (STANDING._replace(votes={np.int8(1): ""}),)),
        (Kind.ROUND, ((1,), np.uint8(1), None)),
        (Kind.MODEL, (3, {"atoms": [1.0]}, [])),
        (Kind.MODEL, (3, {}, [Span(0, 3, frozenset("a"))])),
    ],
)
def test_every_field_has_exactly_its_type_and_range(kind, fields):
    values = Values(LIMIT)
    refused = read_frame(write_frame(kind, 0, values.encode(fields)), values)
    assert refused.fields == (f"it lacks the fields of a {kind.name.lower()}",)


def seeds_of_fuzz(codec):
    values, x = Values(LIMIT, codec), np.linspace(-1, 1, 12).reshape(3, 4)
    payloads = [x, packed(codec, x), Pair({1: "å"}, [{2.5}, 1j, np.int8(3), b"ab", None, True])]
    fields = [(Kind.MESSAGE, (("tag", 1), payload)) for payload in payloads]
    fields += [(Kind.ROUND, ((1, 2), 3, payloads)), (Kind.STANDING, (STANDING,))]
    fields += [(Kind.MODEL, (3, {"atoms": x}, [Span(0, 3, frozenset({1}))]))]
    fields += [(Kind.HELLO, ({"seed": "1"}, Life(bytes(16), 0), NO_LIFE)), (Kind.SKIP, ((1,), 0))]
    return [write_frame(kind, 1, values.encode(own)) for kind, own in fields]


def mutated(rng, frames):
    lengths = [
        b"\xdd\xff\xff\xff\xff",
        b"\xc6\x7f\xff\xff\xff",
        b"\xcf" + b"\x7f" * 8,
        b"\xcd\x04\0",
    ]
    data = bytearray(rng.choice(frames))
    for _ in range(rng.randint(1, 3)):
        other, start = rng.choice(frames), rng.randrange(len(data) + 1)
        piece = other[(place := rng.randrange(len(other))) : place + rng.randint(1, 12)]
        new = rng.choice([rng.randbytes(1), b"", rng.choice(lengths), piece, piece * 2000])
        data[start : start + rng.choice([0, 1, 1, 1, 4])] = new
    return bytes(data)


def peak_of_reading(frame, values):
    tracemalloc.reset_peak()
    before, _ = tracemalloc.get_traced_memory()
    read = read_frame(frame, values)
    return read, tracemalloc.get_traced_memory()[1] - before


@pytest.fixture
def traced():
    tracemalloc.start()
    yield
    tracemalloc.stop()


@pytest.mark.parametrize("count", [2000, pytest.param(100_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("codec", CODECS, ids=lambda codec: codec.kind)
def test_no_mutation_crashes_the_decoder_or_takes_more_than_the_limit(codec, count, traced):
    rng, frames, values = random.Random(1), seeds_of_fuzz(codec), Values(LIMIT, codec)
    assert all(read_frame(frame, values).kind is not None for frame in frames)
    accepted = 0
    for _ in range(count):
        read, peak = peak_of_reading(frame := mutated(rng, frames), values)
        assert peak <= LIMIT, frame
        accepted += read.kind is not None
    assert 0.02 < accepted / count < 0.5  # so that mutations reach past the first checks


def test_the_costliest_frames_take_no_more_than_the_limit(traced):
    limit, most = 2_000_000, 1990
    costly = [
        [[0, 1, most], *[[0, 2, 0]] * most],
        [[0, 1, most], *[[1, 0, [0, *[300] * 7], b""]] * most],
        [[2, b"a" * (limit // 9) + "å€😀".encode()]],
        [[2, b"a" * (limit - 100) + "😀".encode()]],
        ["a" * (limit - 100) + "😀"],
        [[2, b"a" * (limit // 9) + b"\xff"]],
        [[1, 12, [limit - 10_000], bytes(limit - 10_000)]],
        [[5, 0, [limit // 170], bytes(9)]],
        [[5, 0, [limit // 170, 1], bytes(limit // 170 + 8)]],
        [[5, 0, [2], bytes(limit - 10_000)]],
        [[0, 1, limit], *[0.5] * (limit // 10)],
        [["a" * (limit - 100) + "😀"]],
    ]
    for codec in CODECS:
        values = Values(limit, codec)
        for place, tokens in enumerate(costly):
            assert peak_of_reading(message(*tokens), values)[1] <= limit, (codec.kind, place)
