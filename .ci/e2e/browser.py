"""What the dashboard's tests share: a headless browser, and a real gateway in front of a scripted model server.

The browser is Chromium, or Firefox if $DASHBOARD_BROWSER says so.
"""

import json
import os
import shutil
import time
import unittest
from collections.abc import Callable
from typing import Any

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement
from support import Json, Server, Upstream, answer, fetch, gateway

ADMIN_KEY, CLIENT_KEY = "admin-key-1", "client-key-2"
ENV = {"API_KEY": f"{ADMIN_KEY},{CLIENT_KEY}", "MODEL_MAP": "gpt-4o=big"}
MARKUP = '<img src="x" id="injected"><b>bold'
BASH = {"name": "Bash", "input_schema": {"properties": {"command": {"type": "string"}}, "required": ["command"]}}
QUIET = ("headless", "disable-gpu", "no-first-run", "disable-background-networking", "disable-component-update")
PATIENCE_SECONDS = 30
PHONE = (375, 640)
PHONE_ON_ITS_SIDE = (667, 375)


class Browser(webdriver.Remote):
    def resize(self, width: int, height: int, scale: int = 1) -> None:
        self.set_window_size(width, height)

    def script_errors(self) -> list[Json]:
        """Since it was last asked. WebDriver has no such command, so only Chromium can tell."""
        return []

    def until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                if condition():
                    return
            except WebDriverException:
                # An element has just gone, or the page is being loaded again.
                pass
            time.sleep(0.05)
        raise AssertionError(f"gave up waiting for {what}; the page says:\n{self.every('body')[0].text[:2000]}")

    def shown(self, selector: str, text: str = "") -> WebElement:
        """Waits for a visible element that holds `text`."""
        found: list[WebElement] = []

        def look() -> bool:
            first = next((each for each in self.every(selector) if each.is_displayed() and text in each.text), None)
            found.extend(filter(None, [first]))
            return bool(found)

        self.until(look, f"{selector} with {text!r}")
        return found[0]

    def gone(self, selector: str) -> None:
        self.until(lambda: not any(each.is_displayed() for each in self.every(selector)), f"{selector} to go")

    def every(self, selector: str) -> list[WebElement]:
        return self.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector: str) -> list[str]:
        return list(self.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(it => it.textContent)"))

    def box(self, element: WebElement) -> Json:
        """Its place in the window."""
        return dict(self.execute_script("return arguments[0].getBoundingClientRect().toJSON()", element))

    def is_in_view(self, element: WebElement) -> bool:
        box = self.box(element)
        return bool(box["top"] >= 0 and box["bottom"] <= self.evaluate("innerHeight"))

    def evaluate(self, expression: str) -> Any:
        return self.execute_script(f"return {expression}")

    def let_poll(self, route: str) -> None:
        """Waits until the page has asked for `route` twice more, so that one answer has been drawn."""
        self.evaluate("performance.clearResourceTimings()")
        asked = f"performance.getEntriesByType('resource').filter(it => it.name.includes('api/{route}')).length"
        self.until(lambda: self.evaluate(asked) >= 2, f"two polls of {route}")

    def poll_now(self) -> None:
        """The page polls at once when its tab comes back into view."""
        self.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def is_uncovered(self, element: WebElement) -> bool:
        """Whether it is in view and the outage notice does not lie over it."""
        box, notice = self.box(element), self.box(self.every("#problem")[0])
        return self.is_in_view(element) and (box["top"] >= notice["bottom"] or box["bottom"] <= notice["top"])

    def press(self, *keys: str) -> None:
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def tab_to(self, selector: str) -> int:
        """Gives the number of presses."""
        for presses in range(40):
            if self.switch_to.active_element in self.every(selector):
                return presses
            self.press(Keys.TAB)
        raise AssertionError(f"the keyboard cannot reach {selector}")


class Chromium(webdriver.Chrome, Browser):
    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or shutil.which("google-chrome") or ""
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in (*QUIET, "hide-scrollbars", "lang=en-US", *(["no-sandbox"] if os.geteuid() == 0 else [])):
            options.add_argument(f"--{flag}")
        super().__init__(options, webdriver.ChromeService(shutil.which("chromedriver")))

    def resize(self, width: int, height: int, scale: int = 1) -> None:
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def script_errors(self) -> list[Json]:
        """Refused requests are part of the tests. A script error or a policy violation never is."""
        log = self.execute("getLog", {"type": "browser"})["value"]
        return [line for line in log if line["level"] == "SEVERE" and line["source"] != "network"]


class Firefox(webdriver.Firefox, Browser):
    def __init__(self) -> None:
        options = webdriver.FirefoxOptions()
        options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox") or ""
        options.add_argument("--headless")
        # A reply in JSON is to be a page of its own site.
        options.set_preference("devtools.jsonview.enabled", False)
        for service in ("captive-portal", "connectivity"):
            options.set_preference(f"network.{service}-service.enabled", False)
        super().__init__(options, webdriver.FirefoxService(shutil.which("geckodriver")))


IS_FIREFOX = os.environ.get("DASHBOARD_BROWSER") == "firefox"
only_in_chromium = unittest.skipIf(IS_FIREFOX, "it needs Chromium's own protocol")


class DashboardCase(unittest.TestCase):
    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        cls.browser = Firefox() if IS_FIREFOX else Chromium()
        cls.addClassCleanup(cls.browser.quit)

    def setUp(self) -> None:
        self.upstream = self.enterContext(Upstream(lambda _: answer("openai", "Hello."), ["big", "small"]))
        self.start_gateway()
        self.browser.resize(1280, 800)

    def tearDown(self) -> None:
        errors = self.browser.script_errors()
        self.browser.get("about:blank")
        self.assertEqual(errors, [])

    def start_gateway(self, **env: str) -> Server:
        """It takes the place of the one before."""
        self.gateway = self.enterContext(gateway(self.upstream.url(), env=ENV | env))
        return self.gateway

    def sign_in(self, page: str, root: str = "") -> None:
        self.browser.get(f"{root or self.gateway.url}/#/{page}")
        self.browser.shown("#key").send_keys(ADMIN_KEY, Keys.ENTER)
        self.browser.shown(f"#{page}")

    def open_tab(self, page: str) -> None:
        self.browser.shown(f"nav a[href='#/{page}']").click()
        self.browser.shown(f"#{page}")

    def turn(self, model: str = "big", run: str = "run-1") -> int:
        """Makes one turn, and gives its status."""
        body = {"model": model, "max_tokens": 99, "tools": [BASH], "messages": [{"role": "user", "content": "Go."}]}
        fields = {"x-api-key": CLIENT_KEY, "x-session-id": run}
        return fetch(f"{self.gateway.url}/v1/messages", body, fields)[0]

    def ask(self, model: str, run: str = "run-1") -> str:
        """Makes a turn that works, and gives the model that the server was asked for."""
        self.assertEqual(self.turn(model, run), 200)
        return str(self.upstream.requests[-1]["model"])

    def admin(self, route: str, body: Json | None = None, replica: Server | None = None) -> Json:
        return dict(
            json.loads(fetch(f"{(replica or self.gateway).url}/api/{route}", body, {"x-api-key": ADMIN_KEY})[1])
        )

    def saved_map(self) -> str:
        return str(self.admin("settings")["modelMap"])
