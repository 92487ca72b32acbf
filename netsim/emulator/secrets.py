"""Real keys, signatures and random bytes that follow from the seed, so that a run repeats."""

from __future__ import annotations

import functools

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms


class SeededSecrets:
    def __init__(self, seed: int, index: int, incarnation: int) -> None:
        self._seed, self._index = seed, index
        cipher = algorithms.ChaCha20(_key(seed, "random", index, incarnation), bytes(16))
        self._stream = Cipher(cipher, None).encryptor()

    def random(self, count: int) -> bytes:
        return self._stream.update(bytes(count))

    def sign(self, message: bytes) -> bytes:
        return _identity(self._seed, self._index).sign(message)

    def verify(self, signer: int, message: bytes, signature: bytes) -> bool:
        return _is_signed(self._seed, signer, message, signature)


@functools.lru_cache(2**16)  # several sites check each signature, and would all find the same
def _is_signed(seed: int, signer: int, message: bytes, signature: bytes) -> bool:
    try:
        _identity(seed, signer).public_key().verify(signature, message)
    except InvalidSignature:
        return False
    return True


def _identity(seed: int, index: int) -> Ed25519PrivateKey:
    """Stands in for the certificates that real sites exchange beforehand."""
    return Ed25519PrivateKey.from_private_bytes(_key(seed, "identity", index))


def _key(*names: object) -> bytes:
    digest = hashes.Hash(hashes.SHA256())
    digest.update(repr(names).encode())
    return digest.finalize()
