"""A REST source's `auth`: where its secret is kept, and how it is sent. No message here quotes a value."""

from typing import Annotated

from pydantic import Field, model_validator

from batchgate.policy.section import Section, Variable
from batchgate.policy.sources.rest_request import HEADER_NAME, NO_SECRETS, Name, Url

# Each scheme's secret, with the keys that it needs and those that it may have.
_SCHEMES = {
    "bearer": ((), ()),
    "password": (("username",), ()),
    "api_key": ((), ("header", "param")),
    "client_secret": (("token_url", "client_id"), ("scope", "audience")),
}


class Auth(Section):
    bearer_env: Variable | None = None
    """The environment variable with a bearer token."""
    bearer_secret: Name | None = None
    """The same as a dlt secret."""

    username: str | None = None
    """For basic authentication."""
    password_env: Variable | None = None
    """The environment variable with that user's password."""
    password_secret: Name | None = None
    """The same as a dlt secret."""

    api_key_env: Variable | None = None
    """The environment variable with an API key."""
    api_key_secret: Name | None = None
    """The same as a dlt secret."""
    header: Annotated[str, Field(pattern=f"^{HEADER_NAME.pattern}$")] | None = None
    """The header that takes the key, such as `X-API-Key`."""
    param: Name | None = None
    """The query parameter that takes it instead."""

    token_url: Url | None = None
    """Gives an OAuth2 token for client credentials. It is renewed when it expires or meets a 401."""
    client_id: Name | None = None
    """The OAuth2 client."""
    client_secret_env: Variable | None = None
    """The environment variable with that client's secret."""
    client_secret_secret: Name | None = None
    """The same as a dlt secret."""
    scope: str | None = None
    """The OAuth2 scope."""
    audience: str | None = None
    """The OAuth2 audience."""

    @model_validator(mode="before")
    @classmethod
    def _holds_no_secret(cls, written: object) -> object:
        if isinstance(written, str) or (isinstance(written, dict) and written.keys() & {*_SCHEMES, "token", "key"}):
            raise ValueError(NO_SECRETS)
        return written

    @model_validator(mode="after")
    def _is_one_scheme(self) -> "Auth":
        if len(self._secret_keys) != 1:
            keys = ", ".join(f"{scheme}_env" for scheme in _SCHEMES)
            raise ValueError(f"Give exactly one of {keys}, or the same with _secret in place of _env.")
        [key] = self._secret_keys
        needed, optional = _SCHEMES[self.scheme]
        if missing := [name for name in needed if name not in self.model_fields_set]:
            raise ValueError(f"`{key}` needs `{missing[0]}` too.")
        if stray := sorted(self.model_fields_set - {key, *needed, *optional}):
            raise ValueError(f"`{stray[0]}` does not go with `{key}`. Remove it.")
        if self.scheme == "api_key" and (self.header is None) == (self.param is None):
            raise ValueError("Say where the key goes, with either `header: X-API-Key` or `param: api_key`.")
        return self

    @property
    def _secret_keys(self) -> list[str]:
        return [key for key in self.model_fields_set if key.endswith(("_env", "_secret"))]

    @property
    def scheme(self) -> str:
        return self._secret_keys[0].rpartition("_")[0]

    @property
    def lookup(self) -> dict[str, str]:
        """Where the secret is: `env` or `secret`, with its name."""
        [key] = self._secret_keys
        return {key.rpartition("_")[2]: getattr(self, key)}
