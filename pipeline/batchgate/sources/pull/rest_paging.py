"""Find the next page, and refuse to stop early. dlt's paginators can do so silently (finding: dlt-rest-paging)."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin

from dlt.sources.helpers.rest_client.paginators import BasePaginator
from requests import Request, Response

from batchgate import digests
from batchgate.policy.sources.rest_paging import Paginate
from batchgate.sources.pull.rest_reply import ABSENT, BadReply, Reply
from batchgate.sources.pull.worker.exact_json import Number

MAX_EMPTY_PAGES = 1000
"""In a row. A filtered scan can give many, but a cursor that always moves gives them for ever."""

_NEXT = re.compile(r"(odata)?next(page)?(url|uri|link|href|cursor|token|offset)?|continuationtoken")
_MORE = re.compile(r"(has)?more(results|pages)?|hasnext(page)?")
_TOTAL = re.compile(r"total(count|results|items|records|size|elements)?")
_PAGES = re.compile(r"totalpages|pagecount|lastpage")
_ADVICE = "Check `paginate` against the API's manual"


class Paging(BasePaginator):
    reply: Reply
    """The page that was just read."""

    def __init__(self, declared: Paginate | None) -> None:
        super().__init__()
        self.pages = 0
        self.warnings: list[str] = []
        self._is_declared = declared is not None
        self._style = style = Paginate(link="next") if declared is None else declared
        self._param = style.param or style.offset or style.page
        self._next = str(style.first or 0) if style.offset or style.page else None
        self._rows = self._empty_pages = 0
        self._announced: dict[str, int] = {}
        self._followed: set[str] = set()
        self._contents: set[str] = set()

    def init_request(self, request: Request) -> None:
        self.update_request(request)

    def update_request(self, request: Request) -> None:
        if self._next is not None and self._param:
            request.params = {**dict(request.params), self._param: self._next}  # type: ignore[arg-type]
        elif self._next is not None:
            request.url, request.params = self._next, {}

    def update_state(self, response: Response, data: list[Any] | None = None) -> None:
        records = self.reply.records
        self._rows += len(records)
        self._empty_pages = 0 if records else self._empty_pages + 1
        self._note_counts()
        following = None if self._says_it_is_the_last() else self._following(response)
        # A feed hands the same cursor back once it has nothing newer.
        if following == self._next and not records:
            following = None
        self._refuse_a_loop(following)
        if following is None:
            self._refuse_an_early_end(response)
        self.pages += 1
        self._next, self._has_next_page = following, following is not None

    def _following(self, response: Response) -> str | None:
        style = self._style
        if style.offset or style.page:
            # By the rows received, since a server may give fewer than were asked for.
            step = self._rows if style.offset else self.pages + 1
            return str((style.first or 0) + step) if self.reply.records else None
        found: object
        if style.link:
            found = _link(response, style.link)
        elif path := style.next_url or style.cursor:
            found = self.reply.at(path)
        else:
            return None
        if found is ABSENT or found is None or found is False or found == "":
            return None
        if not isinstance(found, str) or (isinstance(found, Number) and not style.cursor):
            raise BadReply(
                f"has no {'cursor' if style.cursor else 'address'} at `{path}`, but another value. {_ADVICE}"
            )
        return str(found) if style.cursor else urljoin(response.url, found)

    def _says_it_is_the_last(self) -> bool:
        style = self._style
        if style.has_more:
            has_more = self.reply.at(style.has_more)
            if self.reply.records and not isinstance(has_more, bool):
                raise BadReply(f"has neither true nor false at `{style.has_more}`. Correct `has_more`")
            return has_more is False
        # A link or a cursor is better evidence than a count, which may be capped or out of date.
        return bool((style.offset or style.page) and self._announced) and not self._shortfall()

    def _note_counts(self) -> None:
        for noun, path in (("records", self._style.total), ("pages", self._style.total_pages)):
            # An empty page need not repeat the count.
            if path and (self.reply.records or self.reply.at(path) not in (ABSENT, None)):
                self._announced[noun] = self._count(path)

    def _shortfall(self) -> str | None:
        reached = {"records": self._rows, "pages": self.pages + 1}
        short = (f"{reached[noun]:,} of {n:,} {noun}" for noun, n in self._announced.items() if reached[noun] < n)
        return next(short, None)

    def _count(self, path: str) -> int:
        if not isinstance(found := self.reply.at(path), str) or not re.fullmatch("[0-9]{1,18}", found):
            raise BadReply(f"has no count at `{path}`. {_ADVICE}")
        return int(found)

    def _refuse_a_loop(self, following: str | None) -> None:
        content = digests.of_text(ascii(self.reply.records))
        if following in self._followed or (self.reply.records and content in self._contents):
            raise BadReply(f"repeats an earlier page or leads back to one, so paging would never end. {_ADVICE}")
        if self._empty_pages > MAX_EMPTY_PAGES:
            raise BadReply(f"follows {MAX_EMPTY_PAGES:,} empty pages and is empty too. {_ADVICE}")
        self._contents.add(content)
        if following is not None:
            self._followed.add(following)

    def _refuse_an_early_end(self, response: Response) -> None:
        style = self._style
        if style.has_more and self.reply.at(style.has_more) is True:
            raise BadReply(f"says that there is more, but does not lead to it. {_ADVICE}")
        if shortfall := self._shortfall():
            raise BadReply(f"is the last, after only {shortfall}. {_ADVICE}, or try again if the data was changing")
        if self.pages == 0 and style.model_fields_set and not (style.offset or style.page or style.has_more):
            self._doubt_a_single_page(response)

    def _doubt_a_single_page(self, response: Response) -> None:
        """A wrong path to the next page looks just like a last page."""
        path = self._style.next_url or self._style.cursor
        if path and self.reply.at(path) is not ABSENT:
            return
        total = response.headers.get("X-Total-Count", "")
        members = [("next", _link(response, "next")), ("total", total), *_members(self.reply.document)]
        if any(_is_a_sign_of_more(key, value, self._rows) for key, value in members):
            raise BadReply(
                "shows signs of more pages, which were not reached. "
                "Say how to reach them with `paginate`, or set `paginate: none` if one page is all"
            )
        if self._rows and path:
            self.warnings.append(f"only one page was read, as it has no `{path}`. Check that path if there are more")
        elif self._rows and not self._is_declared:
            self.warnings.append("only one page was read. Set `paginate`, to `none` if that is all there is")


def _link(response: Response, relation: str) -> str | None:
    links = response.links.values()
    return next((link["url"] for link in links if relation.lower() in link.get("rel", "").lower().split()), None)


def _members(value: Any) -> Iterator[tuple[str, Any]]:
    """Those of an envelope. It does not look inside lists, where the records are."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield re.sub("[^a-z]", "", key.lower()), inner
            yield from _members(inner)


def _is_a_sign_of_more(key: str, value: Any, rows: int) -> bool:
    number = int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,18}", value) else 0
    return bool(
        (_NEXT.fullmatch(key) and value)
        or (_MORE.fullmatch(key) and value is True)
        or (_TOTAL.fullmatch(key) and number > rows)
        or (_PAGES.fullmatch(key) and number > 1)
    )
