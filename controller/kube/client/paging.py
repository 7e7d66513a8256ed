"""Listing in pages of a bounded size. The API server limits a page only by its number of objects, of 1.5 MB at most."""

from collections.abc import AsyncIterator, Mapping
from functools import partial

import aiohttp
import msgspec
from msgspec import Raw, Struct

from tiphys.controller.kube.client.api import JSON, Api
from tiphys.controller.kube.client.errors import ApiError

ONLY_METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
PAGE_SIZE = 500
PAGE_BYTES = 8 << 20


class ListMeta(Struct, rename={"version": "resourceVersion", "continue_token": "continue"}):
    version: str = ""
    continue_token: str = ""


class Page(Struct):
    """One page of a list, with its items left as JSON."""

    metadata: ListMeta = msgspec.field(default_factory=ListMeta)
    items: list[Raw] | None = None


_decode_page = msgspec.json.Decoder(Page).decode


class Pager:
    """Lists one collection page by page, so that no more than about `PAGE_BYTES` of it is in memory."""

    def __init__(self, api: Api, path: str, selectors: Mapping[str, str], only_metadata: bool = False) -> None:
        self._accept = ONLY_METADATA_LIST if only_metadata else JSON
        self._api = api
        self._path = path
        self._selectors = dict(selectors)
        self._limit = PAGE_SIZE

    async def items(self) -> AsyncIterator[Raw]:
        page = None
        while page is None or page.metadata.continue_token:
            page = await self.page(page.metadata.continue_token if page else "")
            for item in page.items or ():
                yield item

    async def page(self, continue_token: str) -> Page:
        """A page that turns out too large is dropped, and a shorter one asked for."""
        get = partial(self._api.call, "GET", self._path, accept=self._accept, read=self._read)
        while not (body := await get(query=self._query(continue_token))):
            if self._limit == 1:
                raise ApiError(502, "the API server's answer is empty")
            self._limit = max(self._limit // 8, 1)
        if len(body) < PAGE_BYTES // 4:
            self._limit = min(2 * self._limit, PAGE_SIZE)
        return _decode_page(body)

    def _query(self, continue_token: str) -> dict[str, str]:
        return self._selectors | {"limit": str(self._limit)} | ({"continue": continue_token} if continue_token else {})

    async def _read(self, response: aiohttp.ClientResponse) -> bytes:
        """Nothing, if it is too large."""
        chunks = list[bytes]()
        size = 0
        async for chunk in response.content.iter_any():
            chunks.append(chunk)
            if (size := size + len(chunk)) > PAGE_BYTES and self._limit > 1:
                return b""
        return b"".join(chunks)
