"""Signing out ends the session, in every document that the tab has kept."""

import signal
import unittest

from browser import ADMIN_KEY, DashboardCase
from selenium.webdriver.common.keys import Keys

# Proves that the browser brought the document back from its back/forward cache.
NOTE_RETURN = "addEventListener('pageshow', ({ persisted }) => sessionStorage.setItem('cached', persisted))"


class Session(DashboardCase):
    def test_back_does_not_bring_back_a_session_that_has_ended(self) -> None:
        browser = self.browser
        self.sign_in("map")
        browser.shown("#rows .row")
        browser.execute_script(NOTE_RETURN)
        browser.get(f"{self.gateway.url}/health")
        browser.get(self.gateway.url)
        browser.shown("#sign-out").click()
        browser.shown("#sign-in")
        browser.back()
        browser.back()
        browser.shown("#sign-in")
        self.assertEqual(browser.evaluate("sessionStorage.getItem('cached')"), "true")
        self.assertIsNone(browser.evaluate("sessionStorage.getItem('toolgate.key')"))
        self.assertEqual(browser.every("#rows .row"), [])

    def test_back_keeps_a_session_that_has_not_ended(self) -> None:
        self.sign_in("map")
        self.browser.get(f"{self.gateway.url}/health")
        self.browser.back()
        self.browser.shown("#rows .row")

    def test_signing_out_needs_no_answer_from_the_gateway(self) -> None:
        browser = self.browser
        self.ask("big", run="private-run")
        self.sign_in("runs")
        browser.shown("#timeline", "Hello.")
        self.gateway.process.send_signal(signal.SIGSTOP)
        browser.shown("#sign-out").click()
        browser.shown("#sign-in")
        self.assertNotRegex(browser.evaluate("document.body.textContent"), "private-run|Hello")
        self.gateway.process.send_signal(signal.SIGCONT)
        browser.shown("#key").send_keys(ADMIN_KEY, Keys.ENTER)
        browser.shown("#timeline", "Hello.")


if __name__ == "__main__":
    unittest.main()
