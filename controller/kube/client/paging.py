"""Listing in pages of a bounded size. The API server limits a page only by its number of objects, of 1.5 MB at most."""

from collections.abc import AsyncIterator, Mapping

import aiohttp
import msgspec
from msgspec import Raw, Struct

from tiphys.controller.kube.client.api import Api
from tiphys.controller.kube.client.errors import ApiError

PAGE_SIZE = 500
PAGE_BYTES = 8 << 20


class Versions(Struct, rename={"version": "resourceVersion", "more": "continue"}):
    version: str = ""
    more: str = ""


class Page(Struct):
    metadata: Versions = msgspec.field(default_factory=Versions)
    items: list[Raw] | None = None


_decode_page = msgspec.json.Decoder(Page).decode


class Pager:
    def __init__(self, api: Api, path: str, selectors: Mapping[str, str]) -> None:
        self._api, self._path, self._selectors, self._limit = api, path, dict(selectors), PAGE_SIZE

    async def items(self) -> AsyncIterator[Raw]:
        page = None
        while page is None or page.metadata.more:
            page = await self.page(page.metadata.more if page else "")
            for item in page.items or ():
                yield item

    async def page(self, more: str) -> Page:
        """`more` is what the page before gave. One that turns out too large is dropped, and a shorter one asked for."""
        while not (body := await self._api.call("GET", self._path, query=self._query(more), read=self._read)):
            if self._limit == 1:
                raise ApiError(502, "the API server's answer is empty")
            self._limit = max(self._limit // 8, 1)
        if len(body) < PAGE_BYTES // 4:
            self._limit = min(2 * self._limit, PAGE_SIZE)
        return _decode_page(body)

    def _query(self, more: str) -> dict[str, str]:
        return self._selectors | {"limit": str(self._limit)} | ({"continue": more} if more else {})

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        """Nothing, if it is too large."""
        chunks, size = list[bytes](), 0
        async for chunk in response.content.iter_any():
            chunks.append(chunk)
            if (size := size + len(chunk)) > PAGE_BYTES and self._limit > 1:
                return b""
        return b"".join(chunks)
