"""A site's key and certificate. There is no authority: the scenario lists each certificate."""

from __future__ import annotations

import hmac
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from netsim.base.errors import InputError
from netsim.base.writing import write_text

# Every certificate is for this host, so that a site can move. The certificate itself is the test.
HOST = "site.netsim.invalid"
PEM = serialization.Encoding.PEM
ECDSA = ec.ECDSA(hashes.SHA256())
LONGEST_FILE = 65_536


@dataclass(frozen=True)
class Identity:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def new(cls, name: str, days: float, key: ec.EllipticCurvePrivateKey | None = None) -> Identity:
        """Valid from a day ago, since clocks differ."""
        key, now = key or ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        certificate = (
            x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(1))
            .not_valid_after(now + timedelta(days))
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
            .sign(key, hashes.SHA256())
        )
        return cls(key, certificate)

    @property
    def key_pem(self) -> bytes:
        plain = serialization.NoEncryption()
        return self.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, plain)

    def seal(self, content: bytes) -> bytes:
        """32 bytes that show that the holder of this key wrote `content`."""
        secret = HKDF(hashes.SHA256(), 32, None, b"netsim seal").derive(self.key_pem)
        return hmac.digest(secret, content, "sha256")


def write_identity(name: str, folder: Path, days: float) -> Identity:
    """Write `name`.key, which only its owner can read, and `name`.crt. Neither is replaced."""
    if not re.fullmatch(r"\w[\w .-]*", name) or len(name.encode()) > 64:
        raise InputError(f"{name!r} is no name for a site: use up to 64 letters, digits, . and -")
    identity = Identity.new(name, days)
    files = {
        folder / f"{name}.key": (identity.key_pem, 0o600),
        folder / f"{name}.crt": (identity.certificate.public_bytes(PEM), 0o644),
    }
    if taken := next(filter(os.path.lexists, files), None):
        raise InputError(
            f"{taken} exists; pass --renew for a new certificate, or for a new key too, move "
            "the .key and .crt away"
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, (content, mode) in files.items():
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(content)
    except OSError as error:
        raise InputError(f"can't write to {folder}: {error.strerror}") from None
    return identity


def renew_identity(name: str, folder: Path, days: float) -> Identity:
    """Replace `name`.crt by a new certificate for the same key."""
    identity = Identity.new(name, days, _read_key(folder / f"{name}.key"))
    write_text(folder / f"{name}.crt", identity.certificate.public_bytes(PEM).decode())
    return identity


def read_identity(path: Path, certificate: x509.Certificate) -> Identity:
    """The key in `path`, which must be private and belong to `certificate`."""
    if (key := _read_key(path)).public_key() != certificate.public_key():
        raise InputError(
            f"{path} is not the key of the certificate that the scenario gives "
            f"{name_in(certificate)}; check --as and --key"
        )
    return Identity(key, certificate)


def _read_key(path: Path) -> ec.EllipticCurvePrivateKey:
    content = _read(path)
    try:
        key = serialization.load_pem_private_key(content, None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(f"{path} is not a key from `netsim identity`") from None
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise InputError(f"other users can open {path}; run chmod 600 {path}")
    return key


def secret_seed(key: Path) -> int:
    """A number that follows from the key, and tells nothing of it."""
    return int.from_bytes(HKDF(hashes.SHA256(), 32, None, b"netsim secret seed").derive(_read(key)))


def read_certificate(path: Path, site: str) -> x509.Certificate:
    """The certificate in `path`, which must be for `site` and valid now."""
    content = _read(path)
    if b"PRIVATE KEY" in content:
        raise InputError(f"{path} holds a private key, which must not be shared; give the .crt")
    try:
        certificate = x509.load_pem_x509_certificate(content)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        curve = getattr(certificate.public_key(), "curve", None)
        if x509.DNSName(HOST) not in names or not isinstance(curve, ec.SECP256R1):
            raise ValueError
    except (ValueError, UnsupportedAlgorithm, x509.ExtensionNotFound):
        raise InputError(f"{path} is not a certificate from `netsim identity`") from None
    if name_in(certificate) != site:
        raise InputError(f"{path} is the certificate of {name_in(certificate)}, not of {site}")
    first, last = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if last < (now := datetime.now(UTC)):
        raise InputError(f"{path} expired on {last:%Y-%m-%d}; {renewal(site)}")
    if now < first:
        raise InputError(f"{path} is not valid until {first:%Y-%m-%d}; check this machine's clock")
    return certificate


def renewal(site: str) -> str:
    return f"its owner runs `netsim identity {site} --renew`, and sends everybody the new .crt"


def name_in(certificate: x509.Certificate) -> str:
    names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    return " ".join(str(name.value) for name in names)


def fingerprint(certificate: x509.Certificate) -> str:
    """128 bits of its SHA-256, in groups that can be read over the telephone."""
    return certificate.fingerprint(hashes.SHA256())[:16].hex(" ", 2)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(LONGEST_FILE)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None


class SystemSecrets:
    """Randomness from the operating system, and signatures that the certificates vouch for.

    A signature holds only under the same `context`, and can't stand for one in a TLS handshake.
    """

    def __init__(
        self, identity: Identity, certificates: Sequence[x509.Certificate], context: bytes
    ) -> None:
        self._key, self._certificates = identity.key, certificates
        self._prefix = b"netsim site signature" + context

    def random(self, count: int) -> bytes:
        return os.urandom(count)

    def sign(self, message: bytes) -> bytes:
        """Always 64 bytes, as in the emulator."""
        r, s = utils.decode_dss_signature(self._key.sign(self._prefix + message, ECDSA))
        return r.to_bytes(32) + s.to_bytes(32)

    def verify(self, signer: int, message: bytes, signature: bytes) -> bool:
        if len(signature) != 64 or not 0 <= signer < len(self._certificates):
            return False
        key = self._certificates[signer].public_key()
        assert isinstance(key, ec.EllipticCurvePublicKey)
        r, s = int.from_bytes(signature[:32]), int.from_bytes(signature[32:])
        try:
            key.verify(utils.encode_dss_signature(r, s), self._prefix + message, ECDSA)
        except InvalidSignature:
            return False
        return True
