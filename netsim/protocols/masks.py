"""Pairwise masks, which hide each member's value and cancel in the sum of all members'."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from netsim.protocols.bits import WORD, Garbled
from netsim.site.secrets import Secrets

LEAST_REACH = 4  # partners on each side, so that one colluder too many exposes nobody


class Member(NamedTuple):
    """A site's index, and the public key of its present life under its signature."""

    site: int
    key: bytes
    signature: bytes


def reach(colluders: int) -> int:
    """With r partners on each side, it takes 2r colluders to cut a circle (Harary's graph)."""
    return max(LEAST_REACH, colluders // 2 + 1)


def partners(circle: list[int], first: int, count: int, colluders: int) -> list[int]:
    """The other sites in the `circle` that share a mask with `count` sites from `first` on."""
    start, others = circle.index(first), len(circle) - count
    most = min(reach(colluders), others)
    offsets = [*range(-most, 0), *range(count, count + most)]
    return sorted({circle[(start + offset) % len(circle)] for offset in offsets})


class Masks:
    """One site's masks. Its private key is never stored, so a restart brings new ones."""

    def __init__(self, secrets: Secrets, index: int, sites: int, colluders: int) -> None:
        self._secrets, self._sites, self.colluders = secrets, sites, colluders
        self._private = X25519PrivateKey.from_private_bytes(secrets.random(32))
        key = self._private.public_key().public_bytes_raw()
        self.own = Member(index, key, secrets.sign(_claim(index, key)))
        self._agreed: dict[Member, bytes] = {}  # the secret shared with each partner so far
        self._partners: list[Member] = []
        self._digest = b""  # of the circle

    def meet(self, circle: list[int], keys: Mapping[int, Member]) -> None:
        """Take these sites as the members, in this order, unless a relay has tampered with them."""
        # A member that is invented, or listed twice, would make every share of noise too small.
        real = set(circle).intersection(range(self._sites))
        if len(real) < len(circle) or self.own.site not in real:
            raise Garbled("a list of members that is forged, or lacks this site")
        sites = partners(circle, self.own.site, 1, self.colluders)
        if not keys.keys() >= set(sites):
            raise Garbled("a list of members without the keys that this site needs")
        chosen = [keys[site] for site in sites]
        for partner in sorted(set(chosen) - self._agreed.keys()):
            index, key, signature = partner
            if not self._secrets.verify(index, _claim(index, key), signature):
                raise Garbled(f"a key for site number {index} that is not its own")
            self._agreed[partner] = self._private.exchange(X25519PublicKey.from_public_bytes(key))
        self._partners, self._digest = chosen, sha256(np.array(circle, "<u4").tobytes()).digest()

    def draw(self, terms: bytes, count: int) -> np.ndarray:
        """So many words, which cancel only between sites with the same `terms` and circle."""
        mask, zeros = np.zeros(count, WORD), bytes(count * WORD.itemsize)
        for partner in self._partners:
            # Without the pair, a colluder could copy another partner's key and cancel its mask.
            pair = struct.pack("<II", *sorted((self.own.site, partner.site)))
            derivation = HKDF(hashes.SHA256(), 32, None, pair + self._digest + terms)
            key = derivation.derive(self._agreed[partner])
            # ChaCha20's stream, by the library's quickest way to it. The tag at its end is unused.
            stream = ChaCha20Poly1305(key).encrypt(bytes(12), zeros, None)
            words = np.frombuffer(stream, WORD, count)
            (np.add if self.own.site < partner.site else np.subtract)(mask, words, out=mask)
        return mask


def _claim(index: int, key: bytes) -> bytes:
    return b"netsim secure sum key" + struct.pack("<I", index) + key
