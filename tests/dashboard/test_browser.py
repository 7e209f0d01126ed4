"""The page in a real browser."""

import getpass
import shutil

import pytest
from dashboards import dashboard_of
from prerequisites import need
from selenium import webdriver
from selenium.webdriver.common.by import By

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
FLAGS = (
    "--headless",
    "--no-sandbox",  # Chromium refuses its sandbox to root.
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@pytest.fixture
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need(program and driver, "Chromium and its driver, which .ci/install-browser installs")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in FLAGS:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def colours(browser, selector):
    script = (
        "return [...document.querySelectorAll(arguments[0])].map(each => getComputedStyle(each).background)"
    )
    return set(browser.execute_script(script, selector))


def test_a_job_is_followed_to_its_end_and_its_markup_stays_text(browser, start_pool):
    pool = start_pool("QUEUES = day, night\nQUEUE_night_RUN_WINDOW = 20:00-07:00")

    def shows(selector, text):
        script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent).join()"
        pool.wait_for(lambda: text in browser.execute_script(script, selector), f"{text} in {selector}")
        assert not browser.find_elements(By.CSS_SELECTOR, "main img")
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")

    wait = f"until [ -e {pool.work}/go ]; do sleep 0.1; done"
    pool.write("job.sh", f"#!/bin/sh\necho '{MARKUP}'\n{wait}\necho farewell\nexit 3\n")
    pool.submit(f"executable = job.sh\noutput = out\nbatch_name = {MARKUP}\ndescription = {MARKUP}\nqueue")
    pool.submit("executable = /bin/true\nrequest_memory = 1 TB\nqueue")
    with dashboard_of(pool) as dashboard:
        browser.execute_cdp_cmd(
            "Emulation.setDeviceMetricsOverride",
            {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False},
        )
        browser.get(dashboard.url)
        shows(".batch .name", MARKUP)
        shows(".batch .reason", "memory")
        shows(".week .label", "night")
        shows(".node", "1 of 4 cores")
        shows(".node", "Disk")
        shows(".users", "share 4")
        shows(".timeline .legend", MARKUP)
        assert colours(browser, ".timeline .key") == colours(browser, ".timeline .run")

        pool.wait_for(lambda: browser.find_elements(By.CSS_SELECTOR, "a.run.running"), "a bar")[0].click()
        shows("h1", MARKUP)
        shows(".stdout pre", MARKUP)
        has_run_time = ("condor_q", "1", "-af", "time() > JobCurrentStartDate + 1")
        pool.wait_for(lambda: pool.out(*has_run_time) == "true", "usage to chart")
        pool.write("go", "")
        shows(".attempts", "exit 3")
        shows(".stdout pre", f"{MARKUP}\nfarewell")

        browser.find_element(By.NAME, "id").send_keys("2\n")
        shows(".why", "request_memory")

        pool.write("flow.dag", "JOB <b>one</b> job.sub\nJOB two job.sub\nPARENT <b>one</b> CHILD two\n")
        pool.run("condor_submit_dag", "flow.dag")
        browser.find_element(By.CSS_SELECTOR, ".brand").click()
        shows(".usage-chart .legend", getpass.getuser())
        shows(".batch", "DAG 3")
        browser.find_element(By.NAME, "id").send_keys("3\n")
        shows(".dag .box", "<b>one</b>idle,twowaiting")
        assert browser.get_log("browser") == []
    shows(".problem", "does not answer")
