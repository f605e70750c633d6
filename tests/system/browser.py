"""Chromium on a status page, and the checks that hold for any page."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.ui import WebDriverWait

# Each text whose contrast with what lies behind it is below 4.5.
FAINT_TEXTS = """
const pen = document.createElement('canvas').getContext('2d', {willReadFrequently: true});
const luminance = colours => {
  for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
  const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(v => v / 255).map(v => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
return [...document.querySelectorAll('body :not(script)')].filter(e => [...e.childNodes].some(n => n.data?.trim())).filter(e => {
  const styles = [];
  for (let up = e; up; up = up.parentElement) styles.unshift(getComputedStyle(up));
  const behind = styles.map(style => style.backgroundColor);
  const [a, b] = [luminance(behind), luminance([...behind, styles.at(-1).color])];
  return styles.some(style => style.opacity < 1) || Math.max(a / b, b / a) < 4.5;
}).map(e => e.textContent);
"""

# Each cell or problem that lies beyond the window's edge, or is cut. Only what comes and goes may be cut.
HIDDEN_TEXTS = """
return [...document.querySelectorAll('td, th, h1, h2, b, #troubles > div')].filter(e =>
  e.getBoundingClientRect().right > document.documentElement.clientWidth ||
  (e.scrollWidth > e.clientWidth && !e.matches('.fleeting'))).map(e => e.textContent);
"""


class Page:
    def __init__(self, folder):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in ["--headless", "--disable-gpu", "--disable-background-networking", "--hide-scrollbars"]:
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        self.browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        self.folder = folder
        self.resize(1280, 1000)

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def rows(self, title):
        """The cells of the table whose title begins so."""
        return self.run("""const listing = $$('.listing').find(e => e.querySelector('h2').textContent.startsWith(arguments[0]));
            return [...listing?.querySelectorAll('tbody tr') ?? []].map(row => [...row.cells].map(e => e.textContent))""", title)

    def wait(self, condition):
        WebDriverWait(self.browser, 90, 0.1).until(lambda _: condition())

    def wait_for_refreshes(self, count):
        goal = self.run("return latest.uptimeSeconds") + count
        self.wait(lambda: self.run("return latest.uptimeSeconds") > goal)

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def check_looks(self, name):
        """At both widths, dark and light. Each leaves a screenshot of the whole page."""
        for width in [390, 1280]:
            for scheme in ["dark", "light"]:
                self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
                self.resize(width, 600)
                self.resize(width, min(4000, self.run("return document.documentElement.scrollHeight")))
                self.run("drawCharts()")
                self.browser.save_screenshot(f"{self.folder}/{name}-{width}-{scheme}.png")
                assert self.run("return document.documentElement.scrollWidth") <= width
                assert not (hidden := self.run(HIDDEN_TEXTS)), (width, hidden)
                assert not (faint := self.run(FAINT_TEXTS)), (scheme, faint)
