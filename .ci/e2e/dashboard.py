"""Drives the dashboard in headless Chromium, against a real gateway and a scripted model server."""

import json
import os
import shutil
import threading
import unittest
from collections.abc import Iterator
from typing import Any

from selenium import webdriver
from selenium.common.exceptions import NoSuchElementException, StaleElementReferenceException
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement
from selenium.webdriver.support.select import Select
from support import Json, Upstream, answer, binary, delta, fetch, gateway, server, wait_until, written_call

ADMIN_KEY, CLIENT_KEY = "admin-key-1", "client-key-2"
ENV = {"API_KEY": f"{ADMIN_KEY},{CLIENT_KEY}", "MODEL_MAP": "gpt-4o=big"}
MARKUP = '<img src="x" id="injected"><b>bold'
BASH = {"name": "Bash", "input_schema": {"properties": {"command": {"type": "string"}}, "required": ["command"]}}
QUIET = ("headless", "disable-gpu", "no-first-run", "disable-background-networking", "disable-component-update")


class Browser(webdriver.Chrome):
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

    def shown(self, selector: str, text: str = "") -> WebElement:
        """Waits for a visible element that holds `text`."""
        found: list[WebElement] = []

        def look() -> bool:
            try:
                found.extend(each for each in self.every(selector) if each.is_displayed() and text in each.text)
            except (NoSuchElementException, StaleElementReferenceException):
                found.clear()
            return bool(found)

        wait_until(look, f"{selector} with {text!r}")
        return found[0]

    def every(self, selector: str) -> list[WebElement]:
        return self.find_elements(By.CSS_SELECTOR, selector)

    def evaluate(self, expression: str) -> Any:
        return self.execute_script(f"return {expression}")

    def press(self, *keys: str) -> None:
        self.switch_to.active_element.send_keys(*keys)

    def tab_to(self, selector: str) -> None:
        for _ in range(40):
            if self.switch_to.active_element in self.every(selector):
                return
            webdriver.ActionChains(self).send_keys(Keys.TAB).perform()
        raise AssertionError(f"the keyboard cannot reach {selector}")


class DashboardTest(unittest.TestCase):
    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        cls.browser = cls.enterClassContext(Browser())

    def setUp(self) -> None:
        self.upstream = self.enterContext(Upstream(lambda _: answer("openai", "Hello."), ["big", "small"]))
        self.gateway = self.enterContext(gateway(self.upstream.url(), env=ENV))
        self.browser.resize(1280, 800)

    def tearDown(self) -> None:
        # Refused requests are part of the tests. A script error or a policy violation never is.
        log = self.browser.execute("getLog", {"type": "browser"})["value"]
        self.browser.get("about:blank")
        self.assertEqual([line for line in log if line["level"] == "SEVERE" and line["source"] != "network"], [])

    def sign_in(self, page: str) -> None:
        self.browser.get(f"{self.gateway.url}/#/{page}")
        self.browser.shown("#key").send_keys(ADMIN_KEY, Keys.ENTER)
        self.browser.shown(f"#{page}")

    def ask(self, model: str, run: str = "run-1") -> str:
        """Makes one turn as an agent, and gives the model that the server was asked for."""
        body = {"model": model, "max_tokens": 99, "tools": [BASH], "messages": [{"role": "user", "content": "Go."}]}
        status, reply = fetch(f"{self.gateway.url}/v1/messages", body, {"x-api-key": CLIENT_KEY, "x-session-id": run})
        self.assertEqual(status, 200, reply)
        return str(self.upstream.requests[-1]["model"])

    def saved_map(self) -> str:
        _, body = fetch(f"{self.gateway.url}/api/settings", headers={"x-api-key": ADMIN_KEY})
        return str(json.loads(body)["modelMap"])

    def test_only_the_admin_key_signs_in(self) -> None:
        browser = self.browser
        browser.get(self.gateway.url)
        for key, refusal in [
            ("wrong", "not the admin key"),
            (CLIENT_KEY, "for clients"),
            ("ключ", "not the admin key"),
        ]:
            browser.shown("#key").send_keys(key, Keys.ENTER)
            browser.shown("#key-error", refusal)
        browser.shown("#key").send_keys(f" {ADMIN_KEY} ", Keys.ENTER)
        browser.shown("#overview")
        browser.refresh()
        browser.shown("#sign-out").click()
        browser.shown("#sign-in")

    def test_a_name_that_fell_through_is_mapped_and_then_restored(self) -> None:
        browser = self.browser
        self.sign_in("map")
        browser.shown("#rows .badge", "env")
        self.assertEqual(self.ask("claude-opus-5"), "claude-opus-5")

        browser.shown(".chip", "claude-opus-5").click()
        self.assertEqual(browser.every("#rows [name=alias]")[1].get_attribute("value"), "claude-opus-5")
        browser.shown("#map-origin", "unsaved")
        browser.shown("#save").click()
        browser.shown("#rows .row:nth-child(2) .error", "Choose the model")
        self.assertEqual(self.saved_map(), "gpt-4o=big")

        Select(browser.every("#rows [name=target]")[1]).select_by_value("small")
        browser.shown("#save").click()
        browser.shown("#map-status", "Saved")
        self.assertEqual([badge.text for badge in browser.every("#rows .badge")], ["env", "saved"])
        self.assertEqual(self.ask("claude-opus-5"), "small")

        browser.shown("#restore").click()
        browser.shown("#restore-yes").click()
        browser.shown("#map-status", "Restored")
        self.assertEqual(len(browser.every("#rows .row")), 1)
        self.assertEqual(self.ask("claude-opus-5"), "claude-opus-5")

    def test_the_gateways_own_refusal_is_shown_on_its_row(self) -> None:
        browser = self.browser
        self.sign_in("map")
        browser.shown("#add-row").click()
        browser.shown("#add-row").click()
        # The page does not check for control characters. The blank row above must not shift the error.
        browser.execute_cdp_cmd("Input.insertText", {"text": "a\tb"})
        Select(browser.every("#rows [name=target]")[2]).select_by_value("big")
        browser.shown("#save").click()
        browser.shown("#rows .row:nth-child(3) .error", "cannot hold")
        self.assertEqual(self.saved_map(), "gpt-4o=big")
        browser.shown("#discard").click()

    def test_with_no_model_list_and_no_store_a_typed_target_applies_with_a_warning(self) -> None:
        self.upstream.models.clear()
        self.gateway = self.enterContext(gateway(self.upstream.url(), "--data-save-mode", "none", env=ENV))
        self.sign_in("map")
        self.browser.shown("#fallback input").send_keys(" llama3:8b ", Keys.ENTER)
        self.browser.shown("#map-status", "not stored")
        self.assertEqual(self.ask("anything"), "llama3:8b")

    def test_the_map_is_edited_by_keyboard_alone(self) -> None:
        browser = self.browser
        self.sign_in("overview")
        browser.tab_to("nav a[href='#/map']")
        browser.press(Keys.ENTER)
        browser.shown("#map")
        browser.tab_to("#add-row")
        browser.press(Keys.ENTER)
        browser.press("GPT-4o[1m]", Keys.ENTER)
        browser.shown("#rows .error", "already has this name")
        browser.press(Keys.END, "-mini", Keys.TAB)
        browser.press("s")
        browser.tab_to("#fallback select")
        browser.press("b")
        browser.tab_to("#save")
        browser.press(Keys.ENTER)
        browser.shown("#map-status", "Saved")
        self.assertEqual(self.saved_map(), "gpt-4o=big,GPT-4o[1m]-mini=small,*=big")

    def test_a_run_is_followed_live_and_counted(self) -> None:
        browser, go_on = self.browser, threading.Event()
        self.addCleanup(go_on.set)

        def script(_: Json) -> Iterator[bytes]:
            if len(self.upstream.requests) == 1:
                yield from answer("openai", written_call("Shell", {"command": "ls"}))
                return
            yield delta({"content": "Listing the files.\n"})
            go_on.wait()
            yield from answer("openai", '<tool_call>{"name": "Bash", "arguments": {command: "ls"}}</tool_call> So')

        self.upstream.script = script
        self.sign_in("runs")
        browser.shown("#no-runs")
        turn = threading.Thread(target=self.ask, args=("big",))
        turn.start()
        browser.shown("#run-state", "Running")
        browser.shown("#timeline [data-kind=retry]", "Shell")
        go_on.set()
        turn.join()
        browser.shown("#run-list", "Waiting for tools")
        for kind, text in [("narration", "Listing the files."), ("call", "Bash"), ("repair", ""), ("cut", "went on")]:
            browser.shown(f"#timeline [data-kind={kind}]", text)

        browser.shown("nav a[href='#/overview']").click()
        browser.shown("#summary", "1 turn and 1 retry")
        self.assertEqual([figure.text for figure in browser.every("#totals .figure")], ["1", "1", "1", "2"])
        self.assertEqual(len([bar for bar in browser.every("#chart i") if bar.size["height"] > 2]), 4)

    def test_each_agent_has_a_snippet_with_no_key_in_it(self) -> None:
        self.sign_in("overview")
        snippets = set()
        for agent in self.browser.every("#agents label"):
            agent.click()
            snippets.add(self.browser.shown("#snippet", self.gateway.url).text)
        self.assertEqual(len(snippets), 4)
        self.assertFalse(any(ADMIN_KEY in snippet or CLIENT_KEY in snippet for snippet in snippets))

    def test_names_and_narration_stay_text(self) -> None:
        browser = self.browser
        self.upstream.script = lambda _: answer("openai", MARKUP, calls=[("Bash", {"command": MARKUP})])
        self.ask(MARKUP, run="a/b?c#d&e=%2F <i>")
        self.sign_in("runs")
        browser.shown("#run-list a", MARKUP).click()
        browser.shown("#timeline [data-kind=narration]", MARKUP)
        browser.shown("nav a[href='#/map']").click()
        browser.shown(".chip", MARKUP)
        self.assertEqual(browser.every("#injected, main img"), [])

    def test_every_page_fits_a_phone_in_every_language(self) -> None:
        browser = self.browser
        self.upstream.script = lambda _: answer("openai", "w" * 300, calls=[("Bash", {"command": "x" * 300})])
        self.ask("m" * 200, run="r" * 100)
        browser.resize(320, 640)
        self.sign_in("overview")
        for language, title in [("ru", "Обзор"), ("zh", "概览"), ("en", "Overview")]:
            Select(browser.shown("#language")).select_by_value(language)
            for page in ("runs", "map", "overview"):
                browser.shown(f"nav a[href='#/{page}']").click()
                browser.shown(f"#{page}")
                self.assertLessEqual(browser.evaluate("document.documentElement.scrollWidth"), 320, (language, page))
            browser.shown("h1", title)

    def test_the_theme_and_the_language_are_remembered(self) -> None:
        browser = self.browser
        background = "getComputedStyle(document.body).backgroundColor"
        self.sign_in("overview")
        first = browser.evaluate(background)
        browser.shown("#theme").click()
        other = browser.evaluate(background)
        Select(browser.shown("#language")).select_by_value("ru")
        browser.refresh()
        browser.shown("h1", "Обзор")
        self.assertNotEqual(other, first)
        self.assertEqual(browser.evaluate(background), other)

    def test_a_run_is_followed_across_a_restart(self) -> None:
        self.ask("big")
        self.sign_in("runs")
        self.browser.shown("#timeline", "on big")
        self.gateway.process.kill()
        self.browser.shown("#problem", "does not answer")
        port = self.gateway.port
        with server([binary(), "serve", "--upstream", self.upstream.url(), "--listen", f"127.0.0.1:{port}"], port, ENV):
            self.ask("small")
            self.assertNotIn("on big", self.browser.shown("#timeline", "on small").text)
            self.assertFalse(self.browser.every("#problem")[0].is_displayed())

    def test_with_no_key_another_site_still_cannot_change_the_map(self) -> None:
        browser = self.browser
        self.gateway = self.enterContext(gateway(self.upstream.url()))
        browser.get(f"{self.upstream.url()}/models".replace("127.0.0.1", "localhost"))
        request = {"method": "POST", "mode": "no-cors", "body": json.dumps({"entries": [], "fallback": "small"})}
        sent = f"fetch('{self.gateway.url}/api/setModelMap', {json.dumps(request)}).then(() => 'answered')"
        self.assertEqual(browser.evaluate(sent), "answered")
        self.assertEqual(self.saved_map(), "")

        browser.get(f"{self.gateway.url}/#/map")
        Select(browser.shown("#fallback select")).select_by_value("small")
        browser.shown("#save").click()
        browser.shown("#map-status", "Saved")
        self.assertEqual(self.saved_map(), "*=small")


if __name__ == "__main__":
    unittest.main()
