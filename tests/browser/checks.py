"""What the tests of the report and of the app both look for."""

import re

from playwright.sync_api import expect

NARROW = {"width": 390, "height": 844}
LOW = {"width": 1366, "height": 650}

# Each piece of text whose contrast with what is behind it is below WCAG's 4.5:1. A canvas mixes the colours.
_FAINT_TEXT = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const painted = (colour, opacity = 1) => {
    Object.assign(canvas, { fillStyle: colour, globalAlpha: opacity }).fillRect(0, 0, 1, 1);
    const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => linear(value / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const hasText = (each) => [...each.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
  const shown = [...document.body.querySelectorAll("*")].filter((each) => hasText(each) && each.checkVisibility());
  return shown.flatMap((each) => {
    const styles = [];
    for (let outer = each; outer; outer = outer.parentElement) styles.unshift(getComputedStyle(outer));
    const behind = styles.map((style) => painted(style.backgroundColor)).at(-1);
    const text = painted(styles.at(-1).color, styles.reduce((all, style) => all * style.opacity, 1));
    const contrast = Math.max(text / behind, behind / text);
    return contrast < 4.5 ? [`${contrast.toFixed(1)}: ${each.textContent}`] : [];
  });
}"""


def item(page, view, label):
    return page.locator(view).get_by_role("treeitem", name=re.compile(f"^{re.escape(label)}(,|$)"))


def expect_phase(page, label, phase):
    for view in ("#graph", "#timeline"):
        expect(item(page, view, label)).to_have_attribute("data-phase", phase)


def expect_explained(page, label):
    expect(page.locator("#explanation h3")).to_have_text(label)


def faint_text(page):
    return page.evaluate(_FAINT_TEXT)


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
