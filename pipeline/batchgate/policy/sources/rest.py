"""`from: {rest: …}`. No message here quotes a value, since it may be a secret."""

import json
import re
from collections.abc import Iterable
from string import Template
from typing import Annotated, Literal
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field, model_validator

from batchgate import wording
from batchgate.policy.section import Section, Texts, Variable

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:(?:api|access|secret|private|subscription|auth|app)_?key|(?:api|access|auth|private|refresh)_?token"
    r"|pass(?:word|wd)|pwd|secret|authorization|cookie)$|^(?:x_)?(?:token|auth|bearer|jwt)$"
)
_NO_SECRETS = (
    "A policy is kept with every run, so it cannot hold a password or token. "
    "Name an environment variable or a dlt secret under `auth`, as in `auth: {bearer_env: API_TOKEN}`."
)
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def origin(url: str) -> str:
    parts = urlsplit(url)
    host = parts.hostname or ""
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{parts.port or _DEFAULT_PORTS.get(parts.scheme)}"


def _refuse_secrets(names: Iterable[str]) -> None:
    for name in names:
        if _SECRET_NAME.search(re.sub("(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", name).lower()):
            raise ValueError(_NO_SECRETS)


def _url(written: str) -> str:
    try:
        parts = urlsplit(written)
        is_valid = parts.scheme in _DEFAULT_PORTS and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"\s", written):
        raise ValueError("Give a whole address with no spaces, such as https://api.example.com/v1/orders.")
    if "@" in parts.netloc:
        raise ValueError(_NO_SECRETS)
    if "$" in parts.netloc:
        raise ValueError("The host decides who gets the credentials, so it cannot come from a parameter.")
    _refuse_secrets(name for name, _ in parse_qsl(parts.query))
    return written


def _params(written: dict[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    _refuse_secrets(written)
    return written


def _headers(written: dict[str, str]) -> dict[str, str]:
    _refuse_secrets(written)
    for name, value in written.items():
        if name.lower().endswith("-token") or re.match(r"(?i)(bearer|basic) \S{8}", value):
            raise ValueError(_NO_SECRETS)
        if not _HEADER_NAME.fullmatch(name) or not re.fullmatch("([!-~][ -~]*)?", value):
            raise ValueError("A header's name is one word, and its value is one line of ASCII.")
    return written


def _body(written: str) -> str:
    names: list[str] = []
    try:
        json.loads(_filled_with_zeros(written), object_hook=names.extend)
    except (ValueError, RecursionError):
        raise ValueError("""The body is JSON inside single quotes, such as '{"day": "$reference_date"}'.""") from None
    _refuse_secrets(names)
    return written


def _filled_with_zeros(text: str) -> str:
    return Template(text).safe_substitute(dict.fromkeys(Template(text).get_identifiers(), 0))


Url = Annotated[str, AfterValidator(_url)]
Name = Annotated[str, Field(min_length=1)]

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
    header: Annotated[str, Field(pattern=f"^{_HEADER_NAME.pattern}$")] | None = None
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
            raise ValueError(_NO_SECRETS)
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


_STYLES = ("link", "next_url", "cursor", "offset", "page")


class Paginate(Section):
    link: Name | None = None
    """The `rel` to follow in the `Link` header."""
    next_url: Name | None = None
    """The path to the next page's address."""
    cursor: Name | None = None
    """The path to the next page's token."""
    param: Name | None = None
    """The query parameter that takes that token."""
    offset: Name | None = None
    """The query parameter that takes the number of records so far, until a page is empty."""
    page: Name | None = None
    """The query parameter that takes the page's number, until a page is empty."""
    first: Annotated[int, Field(ge=0)] | None = None
    """The first page's number, which `page` needs, or the first offset."""
    has_more: Name | None = None
    """The path to true or false. With `cursor: data.-1.id` it pages by the last record's id."""
    total: Name | None = None
    """The path to the number of records. A link or a cursor is followed past it."""
    total_pages: Name | None = None
    """The path to the number of pages."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_word(cls, written: object) -> object:
        if isinstance(written, str) and written not in ("none", "link"):
            raise ValueError("Write `none`, `link`, or a mapping with one of next_url, cursor, offset and page.")
        return {"none": {}, "link": {"link": "next"}}[written] if isinstance(written, str) else written

    @model_validator(mode="after")
    def _is_one_style(self) -> "Paginate":
        given = self.model_fields_set
        if given and len(given.intersection(_STYLES)) != 1:
            raise ValueError(f"Give exactly one of {', '.join(_STYLES)}.")
        if self.cursor and not self.param:
            raise ValueError("`cursor` needs `param`, the query parameter that takes it.")
        if self.page and self.first is None:
            raise ValueError("`page` needs `first`, the first page's number: 0 or 1. A guess could skip a page.")
        if self.param and not self.cursor:
            raise ValueError("`param` goes with `cursor` only. Remove it.")
        if self.first is not None and not (self.page or self.offset):
            raise ValueError("`first` goes with `page` or `offset` only. Remove it.")
        return self


class RestSource(Section):
    url: Url
    """The first page. Its scheme, host and port identify the source."""
    method: Literal["GET", "POST"] = "GET"
    """The request's method."""
    params: Annotated[dict[str, Texts], AfterValidator(_params)] = {}
    """Query parameters, the page size among them. A list repeats the parameter."""
    headers: Annotated[dict[str, str], AfterValidator(_headers)] = {}
    """Headers that hold no secret."""
    body: Annotated[str, AfterValidator(_body)] | None = None
    """For `POST`, JSON in single quotes."""
    data: Name | None = None
    """The path to the list of records. Left out, the reply itself is the list."""
    since: Name | None = None
    """The query parameter that gets the watermark, as an integer or in ISO 8601. It is not sent until there is one."""
    paginate: Paginate | None = None
    """`none`, `link`, or a mapping with one of `link`, `next_url`, `cursor`, `offset` and `page`."""
    auth: Auth | None = None
    """One secret, by the name that it is kept under."""
    retries: Annotated[int, Field(ge=0, le=20)] = 4
    """Further attempts at each request."""
    timeout_seconds: Annotated[float, Field(gt=0, le=3600)] = 60
    """The longest silence from the server."""

    @model_validator(mode="after")
    def _is_consistent(self) -> "RestSource":
        if self.body is not None and self.method != "POST":
            raise ValueError("A `body` needs `method: POST`.")
        paging = self.paginate or Paginate()
        ours = [n for n in (self.since, paging.param, paging.offset, paging.page, self.auth and self.auth.param) if n]
        fixed = [*self.params, *(name for name, _ in parse_qsl(urlsplit(self.url).query))]
        if twice := [name for name in ours if name in fixed or ours.count(name) > 1]:
            raise ValueError(f"The query parameter '{twice[0]}' is set in two places. Keep one of them.")
        if any("since" in Template(text).get_identifiers() for text in (self.url, self.body or "")):
            raise ValueError("$since has no value on the first run, so it can only be used in `params`.")
        return self

    def require_variables(self, params: Iterable[str], *, has_watermark: bool) -> None:
        known = ["reference_date", "reference_time", "since", *params]
        in_params = (Template(value).get_identifiers() for values in self.params.values() for value in values)
        if not has_watermark and (self.since or any("since" in names for names in in_params)):
            raise ValueError("`since` sends the watermark, and this table has none. Give it a `watermark`.")
        for text in (self.url, self.body or "", *(value for values in self.params.values() for value in values)):
            for name in Template(text).get_identifiers():
                if name not in known:
                    raise ValueError(f"Unknown ${name}. {wording.suggestion(name, known)} For a plain $, write $$.")
