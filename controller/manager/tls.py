"""Certificates to serve with: a self-signed one, as Argo's metrics have, or one from files that may be replaced."""

import logging
import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

logger = logging.getLogger(__name__)


def self_signed() -> ssl.SSLContext:
    """`ssl` reads keys only from files, so the key is briefly in one, away from the log's volume, which may be full."""
    # Only `secure: true` pays for the library's memory.
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("O=Tiphys")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now, now + timedelta(3650))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, SHA256())
    )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        file.write(certificate.public_bytes(Encoding.PEM))
        context.load_cert_chain(file.name)
    return context


def follow_certificate(certificate: Path, key: Path) -> ssl.SSLContext:
    """Each handshake gets the latest pair that could be loaded. Raises `OSError` if the first cannot be."""

    def loaded() -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(certificate, key, password="")
        return context

    def changed_at() -> tuple[int, int]:
        return certificate.stat().st_mtime_ns, key.stat().st_mtime_ns

    seen = changed_at()
    first = current = loaded()

    def on_handshake(connection: ssl.SSLObject, _name: str | None, _context: ssl.SSLContext) -> None:
        nonlocal current, seen
        try:
            if (now := changed_at()) != seen:
                seen = now
                current = loaded()
        except OSError as error:
            logger.warning("the certificate %s cannot be loaded, so the last one stays: %s", certificate, error)
        connection.context = current

    first.sni_callback = on_handshake
    return first
