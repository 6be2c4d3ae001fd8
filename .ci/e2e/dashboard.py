"""The dashboard's main paths."""

import json
import threading
import unittest
from collections.abc import Iterator

from browser import ADMIN_KEY, CLIENT_KEY, ENV, MARKUP, DashboardCase, only_in_chromium
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from support import Json, answer, binary, delta, fetch, gateway, server, wait_until, written_call


class MainPaths(DashboardCase):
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

    @only_in_chromium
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
        self.start_gateway(DATA_SAVE_MODE="none")
        self.sign_in("map")
        self.browser.shown("#fallback input").send_keys(" llama3:8b ", Keys.ENTER)
        self.browser.shown("#not-stored", "not stored")
        self.assertEqual(self.ask("anything"), "llama3:8b")

    def test_the_map_is_edited_by_keyboard_alone(self) -> None:
        browser = self.browser
        self.sign_in("overview")
        browser.tab_to("nav a[href='#/map']")
        browser.press(Keys.ENTER)
        browser.shown("#add-row")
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
        self.assertEqual(len(snippets), len(self.admin("overview")["agents"]))
        self.assertFalse(any(ADMIN_KEY in snippet or CLIENT_KEY in snippet for snippet in snippets))

    def test_names_and_narration_stay_text(self) -> None:
        browser = self.browser
        self.upstream.script = lambda _: answer("openai", MARKUP, calls=[("Bash", {"command": MARKUP})])
        self.ask(MARKUP, run="a/b?c#d&e=%2F <i>")
        self.upstream.script = lambda _: answer("openai", calls=[(MARKUP, {MARKUP: MARKUP})])
        self.turn(MARKUP, run="a/b?c#d&e=%2F <i>")
        self.sign_in("overview")
        browser.shown("#scores .handed_over a").click()
        browser.shown("#timeline [data-part=written]", "<b>bold")
        browser.shown("#run-list a", MARKUP).click()
        browser.shown("#timeline [data-kind=narration]", MARKUP)
        browser.shown("nav a[href='#/map']").click()
        browser.shown(".chip", MARKUP)
        self.assertEqual(browser.every("#injected, main img"), [])

    @only_in_chromium
    def test_every_page_fits_a_phone_in_every_language(self) -> None:
        browser = self.browser
        self.upstream.script = lambda _: answer("openai", "w" * 300, calls=[("Bash", {"command": "x" * 300})])
        self.ask("m" * 200, run="r" * 100)
        self.upstream.script = lambda _: answer("openai", calls=[("T" * 300, {"cmd": "x" * 300})])
        self.turn("m" * 200, run="r" * 100)
        browser.resize(320, 640)
        self.sign_in("overview")
        for language, title in [("ru", "Обзор"), ("zh", "概览"), ("en", "Overview")]:
            Select(browser.shown("#language")).select_by_value(language)
            for page in ("runs", "map", "overview"):
                browser.shown(f"nav a[href='#/{page}']").click()
                browser.shown(f"#{page}")
                self.assertLessEqual(browser.evaluate("document.documentElement.scrollWidth"), 320, (language, page))
            browser.shown("h1", title)
            self.open_tab("runs")
            browser.shown("#run-list a").click()
            browser.shown("#timeline [data-part=hint]")
            self.assertLessEqual(browser.evaluate("document.documentElement.scrollWidth"), 320, language)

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
            self.browser.gone("#problem")

    def test_with_no_key_the_printed_link_signs_in_and_another_site_cannot_change_the_map(self) -> None:
        browser = self.browser
        self.gateway = self.enterContext(gateway(self.upstream.url()))
        browser.get(f"{self.upstream.url()}/models".replace("127.0.0.1", "localhost"))
        request = {"method": "POST", "mode": "no-cors", "body": json.dumps({"entries": [], "fallback": "small"})}
        sent = f"fetch('{self.gateway.url}/api/setModelMap', {json.dumps(request)}).then(() => 'answered')"
        self.assertEqual(browser.evaluate(sent), "answered")
        browser.get(self.gateway.url)
        browser.shown("#sign-in", "link")

        wait_until(lambda: "#token=" in self.gateway.log(), "the link")
        link = next(word for word in self.gateway.log().split() if "#token=" in word)
        token = {"x-api-key": link.partition("#token=")[2]}

        def saved_map() -> str:
            return str(json.loads(fetch(f"{self.gateway.url}/api/settings", None, token)[1])["modelMap"])

        self.assertEqual(saved_map(), "")
        for before in (self.gateway.url, "about:blank"):
            browser.get(before)
            browser.get(link)
            browser.shown("#overview")
            self.assertNotIn("token", browser.current_url)
            browser.shown("#sign-out").click()
            browser.shown("#sign-in")
        browser.get(link)
        self.open_tab("map")
        Select(browser.shown("#fallback select")).select_by_value("small")
        browser.shown("#save").click()
        browser.shown("#map-status", "Saved")
        self.assertEqual(saved_map(), "*=small")


if __name__ == "__main__":
    unittest.main()
