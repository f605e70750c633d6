"""Watches a job, its workers and then troubled_env in Chromium. usage: status_page.py BUILD_FOLDER SCREENSHOT_FOLDER"""

import contextlib
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from browser import Page
from selenium.webdriver.common.by import By

MARKUP = '<img src=x onerror="document.title=1">&amp;'
BUILD = sys.argv[1]


def start(stack, command, **streams):
    process = stack.enter_context(subprocess.Popen(command, text=True, **streams))
    stack.callback(process.kill)
    return process


def check_metrics(url):
    subprocess.run(["promtool", "check", "metrics"], input=urllib.request.urlopen(url + "metrics").read(), check=True)


def watch_job(page, stack):
    def troubles():
        return " ".join(page.texts("#troubles > div"))

    def figures():
        return page.texts("#published .figures b")

    def start_executor(name):
        flags = ["--driver", Path("url").read_text().strip(), "--cores", "2", "--conf", f"spark.executor.id={name}"]
        return start(stack, [f"{BUILD}/tools/rpcenv", "executor", *flags])

    Path("frames.txt").write_text("until [ -e go ]; do sleep 0.1; done; [ $((RPCENV_TASK % 20)) != 7 ]\n" * 60 + "sleep 0.3\n" * 2000)
    flags = ["--tasks", "frames.txt", "--address-file", "url", "--conf", "spark.rpc.status.port=4041", "--conf", "spark.rpc.livenessTimeout=15s"]
    driver = start(stack, [f"{BUILD}/tools/rpcenv", "driver", *flags], stderr=subprocess.DEVNULL)
    page.wait(Path("url").exists)
    page.browser.get("http://127.0.0.1:4041/")
    page.wait(lambda: "no executor has joined" in troubles())
    page.run("window.alerts = []; new MutationObserver(() => alerts.push($('#alert').textContent))"
             ".observe($('#alert'), {childList: true, subtree: true, characterData: true})")
    assert page.texts("[role=alert], [aria-live]") == page.texts("#alert")

    names = [f"worker-{number}.rack-17.eu-west.example.org" for number in (1, 2, 3)]
    executors = [start_executor(name) for name in names]
    page.wait(lambda: page.texts("#state") == ["healthy"] and figures()[:4] == ["0 of 2,060", "0", "6", "2,054"])
    assert sorted(row[2] for row in page.rows("Running tasks")) == sorted(names * 2)

    # A name, and a figure that would change.
    for cell in ["#peers tr:nth-child(2) td.name", ".panes > :last-child td:nth-child(5)"]:
        selected = page.run("getSelection().selectAllChildren($(arguments[0])); return String(getSelection())", cell)
        page.wait_for_refreshes(2)
        assert selected and page.run("return String(getSelection())") == selected
    page.run("getSelection().empty()")
    places = "return [...document.querySelectorAll('#endpoints td, #peers td')].map(e => [e.offsetLeft, e.getBoundingClientRect().top])"
    before = page.run(places)
    page.wait_for_refreshes(2)
    assert page.run(places) == before

    Path("go").touch()
    page.wait(lambda: "3 of 2060 tasks failed" in troubles() and figures()[1] == "3")
    executors[1].send_signal(signal.SIGSTOP)
    page.wait(lambda: "has missed a ping" in troubles())
    assert page.texts("#peers td:nth-child(2)") == ["silent", "ok", "ok"]
    assert page.texts("#peers td.name")[0] == f"executor {names[1]}"
    executors[2].kill()
    page.wait(lambda: "was lost" in troubles() and page.texts("#disconnects td:nth-child(2)") == ["peer_lost"])
    page.check_looks("job")
    check_metrics("http://127.0.0.1:4041/")

    executors[0].kill()
    page.wait(lambda: "no executor is left" in troubles() and len(page.texts("#disconnects tbody tr")) == 3)
    alerts = " ".join(page.run("return alerts"))
    assert (alerts.count("missed a ping"), alerts.count("was lost"), alerts.count("no executor is left")) == (1, 3, 1), alerts

    driver.send_signal(signal.SIGSTOP)
    page.wait(lambda: page.browser.title.startswith("(no answer)") and "does not answer" in troubles())
    page.check_looks("frozen")
    driver.send_signal(signal.SIGCONT)
    page.wait(lambda: page.run("return !isSilent && !!points.at(-1).work"))
    assert page.run("return points.some((point, i) => !point.work && points[i - 1]?.work)")


def start_job(page, stack, tasks, *flags):
    Path("tasks.txt").write_text(tasks)
    flags = ["--tasks", "tasks.txt", "--local-executors", "1", "--conf", "spark.rpc.status.port=4043", *flags]
    with open("said", "w") as said:
        driver = start(stack, [f"{BUILD}/tools/rpcenv", "driver", *flags], stderr=said)
    page.wait(lambda: "4043" in Path("said").read_text())
    return driver


def read_a_busy_job(page, stack):
    """Two tasks fail for good, and from then on one try in ten fails."""
    tasks = "# note\nexit 3\nsleep 300\n" + "sleep 1.$((RANDOM % 10)); ((RPCENV_TASK % 10)) || ! mkdir $RPCENV_TASK\n" * 20000
    driver = start_job(page, stack, tasks, "--cores", "40", "--retries", "1", "--task-timeout", "4s")
    page.resize(1280, 700)
    page.browser.get("http://127.0.0.1:4043/")

    def failures(line):
        return [row[2:5] for row in page.rows("Failures") if row[1] == line]

    page.wait(lambda: len(failures("3")) == 2 and len(page.rows("Failures")) > 15)
    assert failures("2") == [["exit status 3", "local#0", "2 of 2"], ["exit status 3", "local#0", "1 of 2"]]
    assert [(cause.split(" (")[0], attempt) for cause, _, attempt in failures("3")] == [("timed out after 4s", f"{n} of 2") for n in (2, 1)]
    assert page.texts("main h2")[:3] == ["Job tasks.txt", "Failures, newest first", "Running tasks"]
    seen = page.browser.find_element(By.TAG_NAME, "body").text
    assert "Job tasks.txt reports: " in seen and "extra runs" in seen and "executors\n1" in seen

    # Where things are in the window: a heading, the list of tasks, and the failure that the reader has scrolled to.
    page.run("scrollTo(0, 150); for (const box of $$('.panes .scroll')) box.scrollTop = 120;"
             "window.failure = $('.panes tbody tr:nth-child(6)')")
    places = ("return [...[$('#charts h2'), $('.panes > :last-child tbody'), failure].map(e => Math.round(e.getBoundingClientRect().top)),"
              "failure.firstChild.textContent]")
    before, newest = page.run(places), page.rows("Failures")[0]
    page.wait_for_refreshes(3)
    page.wait(lambda: page.rows("Failures")[0] != newest)
    assert page.run(places) == before, (before, page.run(places))

    selected = page.run("const rows = $$('.panes > :last-child tbody tr');"
                        "getSelection().setBaseAndExtent(rows[5], 0, rows[8], 5); return String(getSelection())")
    page.wait_for_refreshes(3)
    assert len(selected.strip().splitlines()) == 4 and page.run("return String(getSelection())") == selected
    page.run("getSelection().empty()")

    page.browser.find_element(By.CSS_SELECTOR, "[aria-label^='Filter: Failures']").send_keys("Timed out")
    page.wait_for_refreshes(1)
    assert len(failures("3")) == 2 and all("timed out" in row[2] for row in page.rows("Failures")) and " of " in page.texts(".amount")[0]
    page.browser.find_element(By.CSS_SELECTOR, "[aria-label='Filter: Running tasks']").send_keys("no such executor")
    assert not page.rows("Running tasks") and page.texts(".amount")[1] == "0 of 40"

    # Each refresh asks for a snapshot again, and none only for a sign of life.
    driver.send_signal(signal.SIGSTOP)
    time.sleep(3.5)
    driver.send_signal(signal.SIGCONT)
    page.wait_for_refreshes(6)
    assert not page.run("return performance.getEntriesByName(location + 'healthz')")
    driver.terminate()
    page.wait(lambda: page.texts("#state")[0].startswith("Stopped, "))
    driver.wait()


def watch_a_restart_and_an_end(page, stack):
    """The page is still that of the last job. More tabs are open than a browser has connections."""
    driver = start_job(page, stack, "until [ -e end ]; do sleep 0.1; done\n" * 40, "--cores", "4")
    page.wait(lambda: "has restarted" in page.texts("#troubles")[0] and page.texts("#state") == ["healthy"])
    for _ in range(6):
        page.browser.switch_to.new_window()
        page.browser.get("http://127.0.0.1:4043/")
        page.wait(lambda: page.texts("#state") == ["healthy"])
    Path("end").touch()
    assert driver.wait() == 0
    time.sleep(3)  # In which it would say that there is no answer.
    for tab in page.browser.window_handles[::-1]:
        page.browser.switch_to.window(tab)
        page.wait(lambda: page.texts("#state") == ["Finished, 40 of 40"])
        assert page.texts(".figures b")[0] == "40 of 40" and not page.texts(".stuck")
        if len(page.browser.window_handles) > 1:
            page.browser.close()
    page.check_looks("finished")


def watch_workers(page, stack):
    Path("job").write_text("mkdir killed && kill -9 $PPID; sleep 300\n")
    flags = ["--tasks", "job", "--local-executors", "1", "--conf", "spark.rpc.status.port=4042"]
    driver = start(stack, [f"{BUILD}/tools/rpcenv", "driver", *flags], stderr=subprocess.PIPE)
    assert "4042" in driver.stderr.readline()
    page.browser.get("http://127.0.0.1:4042/")

    def row():
        return page.texts("#published section:last-child td")

    page.wait(lambda: row()[:2] == ["local#0", "joined"] and row()[3] == "1")
    assert "killed by signal 9" in row()[4]
    assert page.texts("#published .title") == ["Job job", "rpcenv.workers"]


def watch_troubled_env(page, stack):
    def go_on():
        print(file=env.stdin, flush=True)

    def find(table, text):
        box = page.browser.find_element(By.CSS_SELECTOR, f"#{table} input")
        box.clear()
        box.send_keys(text)
        return page.texts(f"#{table} td.name")

    env = start(stack, [f"{BUILD}/tests/troubled_env"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    url = env.stdout.readline().strip()
    page.browser.get(url)
    page.wait(lambda: page.texts("#state") == ["healthy"])
    page.check_looks("idle")

    go_on()
    seen = set()
    page.wait(lambda: seen.update(page.texts("#endpoints table")) or len(seen) > 12)
    assert page.texts("#charts .legend b")[0] not in ("0/s", "–")

    go_on()
    page.wait(lambda: page.texts("#state") == ["3 problems"])
    assert page.texts("#endpoints td:nth-child(2)")[:3] == ["stuck", "full", "ok"]
    assert page.texts("#endpoints td.name")[:2] == ["BlockManagerMaster", "MapOutputTracker"]
    assert page.texts("#peers td:nth-child(2)")[:2] == ["slow", "ok"]
    assert page.texts("#calls td.name") == ["Bytes(keep)"]
    assert f"of process {env.pid}" in page.texts("#troubles")[0]
    page.check_looks("trouble")
    assert find("endpoints", "  STUCK ") == ["BlockManagerMaster"]
    assert len(find("endpoints", " ")) == 4

    go_on()
    page.wait(lambda: "of 10,00" in page.texts("#peers .heading")[0])
    assert len(page.texts("#peers tbody tr")) == 100 and page.texts("#peers td:nth-child(2)")[0] == "slow"
    page.wait(lambda: find("peers", "<img") == [MARKUP])
    assert MARKUP in page.texts("#endpoints td.name") and page.texts("#published td, #published th") == [MARKUP] * 2
    assert not page.texts("img") and page.browser.title.endswith("rpcenv")
    check_metrics(url)
    loaded = page.run("return performance.getEntriesByType('resource').map(e => e.name)")
    assert set(loaded) - {url + "healthz", url + "last.json"} == {url + "status.json"}

    env.kill()
    page.wait(lambda: "has gone" in page.texts("#troubles")[0])


def main():
    page = Page(sys.argv[2])
    with page.browser:
        for watch in [watch_job, read_a_busy_job, watch_a_restart_and_an_end, watch_workers, watch_troubled_env]:
            with contextlib.ExitStack() as stack:
                watch(page, stack)


main()
