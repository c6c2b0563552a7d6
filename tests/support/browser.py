"""Headless Chromium with the network off, for pages on disk."""

import os
import shutil
import tempfile
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.common.by import By

CHROMIUM, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
_FLAGS = (
    "--headless=new",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--hide-scrollbars",
)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path, *, width=1280, height=1000, scheme="light"):
        command = self.driver.execute_cdp_cmd
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        command("Emulation.setDeviceMetricsOverride", metrics)
        command(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        )
        self.driver.get(path.resolve().as_uri())

    def settle(self):
        """The graph is drawn in the frame after a change."""
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def find(self, selector):
        self.settle()
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def find_all(self, selector):
        self.settle()
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def console(self):
        """What was logged since the last call: errors, and whatever the page's policy refused."""
        return [entry["message"] for entry in self.driver.get_log("browser")]


@contextmanager
def chromium():
    if not (CHROMIUM and DRIVER):
        raise FileNotFoundError("chromium and chromedriver must be on PATH.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = webdriver.ChromeOptions()
        options.binary_location = CHROMIUM
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        for flag in (*_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * is_root):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        # With the driver's path given, selenium downloads nothing.
        with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
            driver.set_network_conditions(offline=True, latency=0, throughput=0)
            yield Browser(driver)
