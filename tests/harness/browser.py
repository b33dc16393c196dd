"""Drives Debian's Chromium, headless, as a user would: by pointer and keyboard."""

import os
import shutil

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness.exporter import wait_for

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --no-proxy-server --disable-dev-shm-usage"""


class Browser:
    def __init__(self, directory):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        for flag in FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.add_argument(f"--user-data-dir={directory}/profile")
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        # Given a path, Selenium does not try to download a driver.
        service = Service(shutil.which("chromedriver") or "/usr/bin/chromedriver")
        self.driver = webdriver.Chrome(service=service, options=options)
        self.downloads = directory / "downloads"
        self.devtools(
            "Browser.setDownloadBehavior", behavior="allow", downloadPath=str(self.downloads)
        )
        self.emulate()

    def close(self):
        self.driver.quit()

    def devtools(self, command, **parameters):
        return self.driver.execute_cdp_cmd(command, parameters)

    def emulate(self, width=1400, height=860, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.devtools("Emulation.setDeviceMetricsOverride", **size)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.devtools("Emulation.setEmulatedMedia", features=[feature])

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def open(self, url):
        """As in a new tab: nothing is left of the page before."""
        self.driver.get("about:blank")
        self.driver.get(url)
        self.settle()

    def settle(self):
        wait_for(lambda: self.find("main").get_attribute("aria-busy") == "false")

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of the elements that are visible, with their white space folded."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .filter((element) => element.checkVisibility()).map((element) => element.innerText)"""
        return [" ".join(text.split()) for text in self.run(script, selector)]

    def text(self, selector):
        return " ".join(self.texts(selector))

    def click(self, selector, text=""):
        """The first that starts with the text. A live page may replace it at any moment."""

        def attempt():
            try:
                elements = self.driver.find_elements(By.CSS_SELECTOR, selector)
                next(element for element in elements if element.text.startswith(text)).click()
            except (StaleElementReferenceException, StopIteration):
                return False
            return True

        wait_for(attempt)
        self.settle()

    def type(self, selector, *keys):
        self.find(selector).send_keys(*keys)
        self.settle()

    def point(self, selector, across, down=10):
        """Moves the pointer to a share of an element's width, and some pixels from its top."""
        box = self.run("return arguments[0].getBoundingClientRect()", self.find(selector))
        actions = webdriver.ActionChains(self.driver, duration=0)
        x, y = box["x"] + across * (box["width"] - 1), box["y"] + down
        actions.w3c_actions.pointer_action.move_to_location(int(x) + 1, int(y))
        actions.perform()

    def press(self, selector, across, down=10):
        self.point(selector, across, down)
        webdriver.ActionChains(self.driver).click().perform()
        self.settle()

    def drag(self, selector, start, end):
        self.point(selector, start)
        webdriver.ActionChains(self.driver).click_and_hold().perform()
        self.point(selector, end)
        webdriver.ActionChains(self.driver).release().perform()
        self.settle()

    def complaints(self):
        """What has reached the console since the last call: errors and policy violations do."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
