"""Timing the app's pages in Chromium, and noting the requests that they make."""

import asyncio
import contextlib
import shutil
from collections.abc import AsyncIterator
from dataclasses import dataclass

from playwright.async_api import Browser, async_playwright

PATIENCE_SECONDS = 120
# The second frame starts only once the first has been painted.
_SHOWN_AT = """async (text) => {
  const frame = () => new Promise(requestAnimationFrame);
  while (!document.body?.innerText.includes(text)) await frame();
  await frame();
  const calls = performance.getEntriesByType("resource").filter((each) => each.name.includes("/api/"));
  const inApi = Math.max(...calls.map((each) => each.responseEnd)) - Math.min(...calls.map((each) => each.startTime));
  return [performance.now() / 1000, calls.length ? inApi / 1000 : 0];
}"""


@dataclass
class Loads:
    seconds: list[float]
    in_api: list[float]  # The seconds from the first request to the API until the last answer.
    requests: list[str]  # To the API, in one load.


@contextlib.asynccontextmanager
async def chromium() -> AsyncIterator[Browser]:
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=shutil.which("chromium"))


async def time_loads(browser: Browser, server: str, address: str, token: str, text: str, repeats: int) -> Loads:
    """From the start of the navigation until `text` is on the screen. Each has an empty cache and a new connection."""
    loads = Loads([], [], [])
    for _ in range(repeats):
        # As an authenticating proxy would send it.
        page = await browser.new_page(ignore_https_errors=True, extra_http_headers={"Authorization": f"Bearer {token}"})
        urls: list[str] = []
        page.on("requestfinished", lambda request, urls=urls: urls.append(request.url.removeprefix(server)))
        await page.goto(server + address, wait_until="commit")
        async with asyncio.timeout(PATIENCE_SECONDS):
            seconds, in_api = await page.evaluate(_SHOWN_AT, text)
        loads.seconds.append(seconds)
        loads.in_api.append(in_api)
        await page.wait_for_load_state("networkidle")
        loads.requests = [url for url in urls if url.startswith("/api/")]
        await page.close()
    return loads
