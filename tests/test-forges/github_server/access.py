"""Who a credential belongs to, and what it may do."""

import base64
import json
import math
import secrets
import time
from dataclasses import dataclass, field
from functools import cached_property

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from .messages import Refusal
from .repository import Repository

APP_ID = 4242
LEVELS = [None, "read", "write"]


@dataclass
class Grant:
    kind: str
    """`person`, `token`, `sign-in`, `jwt` or `installation`."""
    login: str
    expires: float = math.inf
    owner: str | None = None
    repositories: list[str] | None = None
    permissions: dict[str, str] = field(default_factory=dict)

    def sees(self, repository: Repository) -> bool:
        if self.kind not in ("installation", "jwt"):
            return not repository.is_private or self.login in repository.collaborators
        return self.owner in (None, repository.owner) and (
            self.repositories is None or repository.short_name in self.repositories
        )

    def require(self, needs: str) -> None:
        """`needs` is like `issues|pull_requests:write`, of which either name will do."""
        names, level = needs.split(":")
        if self.kind in ("installation", "sign-in") and not any(
            covers(self.permissions, name, level) for name in names.split("|")
        ):
            raise Refusal(403, "Resource not accessible by integration")


def covers(permissions: dict[str, str], name: str, level: str) -> bool:
    return level in LEVELS[: LEVELS.index(permissions.get(name)) + 1]


def decode(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "==")


class Access:
    def __init__(self) -> None:
        self.grants: dict[str, Grant] = {}
        self.person = self.issue("ghp_", Grant("person", "maintainer"))
        self.bot = self.issue("ghp_", Grant("token", "healhost-bot"))
        self.logins = {"maintainer", "healhost-bot", "healhost[bot]"}
        self.permissions = {
            "actions": "read",
            "checks": "write",
            "contents": "write",
            "metadata": "read",
            "pull_requests": "write",
            "statuses": "write",
        }

    @cached_property
    def key(self) -> rsa.RSAPrivateKey:
        return rsa.generate_private_key(65537, 2048)

    def key_file(self) -> str:
        """The App's key as GitHub hands it out: PKCS #1."""
        return self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        ).decode()

    def issue(self, prefix: str, grant: Grant) -> str:
        if grant.kind == "installation":
            secret = "eyJ" + ".".join(secrets.token_urlsafe(n) for n in (24, 120, 64))
        else:
            secret = secrets.token_hex(18)
        self.grants[prefix + secret] = grant
        return prefix + secret

    def identify(self, secret: str | None) -> Grant:
        if secret is None:
            raise Refusal(401, "Requires authentication")
        grant = self.grants.get(secret)
        if grant is None and secret.count(".") == 2:
            self.verify(secret)
            return Grant("jwt", "healhost[bot]")
        if grant is None or grant.expires <= time.time():
            raise Refusal(401, "Bad credentials")
        return grant

    def verify(self, jwt: str) -> None:
        header, payload, signature = jwt.split(".")
        try:
            self.key.public_key().verify(
                decode(signature),
                f"{header}.{payload}".encode(),
                padding.PKCS1v15(),
                hashes.SHA256(),
            )
            algorithm = json.loads(decode(header)).get("alg")
            claims = json.loads(decode(payload))
        except (InvalidSignature, ValueError) as problem:
            raise Refusal(401, "A JSON web token could not be decoded") from problem
        now, issued, expires = time.time(), claims.get("iat"), claims.get("exp")
        if algorithm != "RS256" or str(claims.get("iss")) != str(APP_ID):
            raise Refusal(401, "A JSON web token must be RS256, from a known issuer")
        if not isinstance(issued, int) or issued > now:
            raise Refusal(401, "'Issued at' claim ('iat') must be in the past")
        if not isinstance(expires, int) or not now < expires <= now + 600:
            raise Refusal(401, "'Expiration time' claim ('exp') is out of range")
