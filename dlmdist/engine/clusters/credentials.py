"""What a worker needs to join a cluster, and the private file that carries it from the first task to the others."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

lazy from cryptography import x509
lazy from cryptography.hazmat.primitives.asymmetric import ec
lazy from cryptography.hazmat.primitives.hashes import SHA256
lazy from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from dlmdist.engine.clusters.launch import launch_name
from dlmdist.engine.clusters.waiting import ClusterError, wait_for_file, wait_seconds
from dlmdist.engine.whole_file import whole_file

_VALIDITY = timedelta(days=365)
"""A certificate holds for this long before it is made, as well as after, because the nodes' clocks may differ."""


@dataclass(frozen=True, repr=False)
class ClusterCredentials:
    address: str
    certificate: str
    key: str


def new_keys() -> tuple[str, str]:
    """A self-signed certificate and its private key, as PEM text. Dask's own are valid only from this second."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=dlmdist")
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=(now - _VALIDITY).replace(tzinfo=None),
        not_valid_after=(now + _VALIDITY).replace(tzinfo=None),
    ).sign(key, SHA256())
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return certificate.public_bytes(Encoding.PEM).decode(), private.decode()


def key_file() -> Path:
    name = hashlib.sha256(os.fsencode(launch_name())).hexdigest()[:16]
    return Path(os.environ.get("DLMDIST_KEY_DIR", "")).absolute() / f".dlmdist-{name}.key"


@contextmanager
def published(credentials: ClusterCredentials) -> Iterator[None]:
    """The other tasks can read the credentials until the block ends."""
    path = key_file()
    try:
        with whole_file(path, private=True) as file:
            file.write(json.dumps({"arguments": sys.argv[1:], "credentials": asdict(credentials)}).encode())
    except OSError as error:
        raise ClusterError(
            f"cannot write the cluster's keys in {path.parent} ({error.strerror}); "
            "set DLMDIST_KEY_DIR to a folder that all nodes share"
        ) from None
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def await_credentials() -> ClusterCredentials:
    """Waits for the first task to publish them."""
    path, seconds = key_file(), wait_seconds()
    if not wait_for_file(path, seconds):
        raise ClusterError(
            f"the first task's keys did not appear in {path.parent} within {seconds:g} seconds; "
            "DLMDIST_KEY_DIR names a folder that all nodes share, and DLMDIST_WAIT sets the time "
            "(Open MPI passes them to other nodes only with -x)"
        )
    with path.open() as file:
        status = os.fstat(file.fileno())
        if status.st_uid != os.geteuid() or status.st_mode & 0o077:  # whoever has the keys can run code on the workers
            raise ClusterError(f"{path} is not private to you; set DLMDIST_KEY_DIR to a folder that keeps it so")
        content = json.load(file)
    if content["arguments"] != sys.argv[1:]:
        raise ClusterError("the tasks were given different arguments; to run them as separate jobs, use --workers 0")
    return ClusterCredentials(**content["credentials"])
