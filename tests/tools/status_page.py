"""Watches the status page of troubled_env in Chromium. usage: status_page.py PATH/TO/troubled_env SCREENSHOT_FOLDER"""

import os
import shutil
import subprocess
import sys
import urllib.request

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

MARKUP = '<img src=x onerror="document.title=1">&amp;'


def watch(browser, env, folder):
    def texts(selector):
        return browser.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)

    def wait(condition):
        WebDriverWait(browser, 90).until(lambda _: condition())

    def go_on():
        print(file=env.stdin, flush=True)

    url = env.stdout.readline().strip()
    browser.get(url)
    wait(lambda: texts("#state") == ["healthy"])
    browser.save_screenshot(f"{folder}/idle.png")

    go_on()
    seen = set()
    wait(lambda: seen.update(texts("#endpoints table")) or len(seen) > 12)
    assert texts("#charts .legend b")[0] not in ("0/s", "–")

    go_on()
    wait(lambda: texts("#state") == ["3 problems"])
    assert texts("#endpoints td:nth-child(1)")[:3] == ["stuck", "full", "ok"]
    assert texts("#endpoints td:nth-child(2)")[:2] == ["BlockManagerMaster", "MapOutputTracker"]
    assert texts("#peers td:nth-child(1)")[:2] == ["slow", "ok"]
    browser.save_screenshot(f"{folder}/trouble.png")

    go_on()
    wait(lambda: "of 10,00" in texts("#peers .heading")[0])
    assert len(texts("#peers tr")) == 101 and texts("#peers td:nth-child(1)")[0] == "slow"
    browser.find_element(By.CSS_SELECTOR, "#peers input").send_keys("<img")
    wait(lambda: texts("#peers td:nth-child(2)") == [MARKUP])
    assert MARKUP in texts("#endpoints td:nth-child(2)")
    assert not texts("img") and browser.title.endswith("rpcenv")
    subprocess.run(["promtool", "check", "metrics"], input=urllib.request.urlopen(url + "metrics").read(), check=True)
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(e => e.name)")
    assert set(loaded) == {url + "status.json"}

    env.kill()
    wait(lambda: "has gone" in texts("#troubles")[0])


def main():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["--headless", "--disable-gpu", "--disable-background-networking", "--window-size=1400,1080"]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as browser:
        with subprocess.Popen([sys.argv[1]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as env:
            try:
                watch(browser, env, sys.argv[2])
            finally:
                env.kill()


main()
