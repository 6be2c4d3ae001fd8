"""The overview tells what is true now, and every page says when it may not."""

import signal
import unittest

from browser import PHONE, DashboardCase, only_in_chromium
from selenium import webdriver
from support import Refusal, Upstream, answer, fetch, written_call

# The chart takes the time from the last minute that the gateway reports.
FIVE_MINUTES_PASS = """
const original = fetch;
window.fetch = async (...request) => {
  const body = await (await original(...request)).json();
  body.series?.push({ at_ms: Date.now() + 300_000, delivered: 0, recovered: 0, repaired: 0, cut: 0 });
  return Response.json(body);
};
"""


class Overview(DashboardCase):
    def test_a_server_that_stops_is_unreachable_until_it_is_back(self) -> None:
        self.sign_in("overview")
        self.browser.shown("#upstreams .badge", "Reachable")
        self.upstream.stop()
        self.browser.shown("#upstreams .badge", "Unreachable")
        self.browser.shown("#upstreams", self.upstream.url())
        self.browser.shown("#upstreams .error", "refused")
        with Upstream(lambda _: [], port=self.upstream.server_port):
            self.browser.shown("#upstreams .badge", "Reachable")
            self.browser.gone("#upstreams .error")

    def test_a_server_that_answers_502_is_failing_until_it_is_back(self) -> None:
        browser, refusal = self.browser, Refusal(502, {"error": {"message": "no backend"}})
        self.upstream.list_refusal, self.upstream.script = refusal, lambda _: refusal
        self.start_gateway()
        self.turn()
        self.sign_in("overview")
        browser.shown("#upstreams .badge", "Failing")
        self.assertRegex(browser.shown("#upstreams .error").text, r"^\d\d:\d\d:\d\d · .*502.*no backend")
        browser.shown("#no-model")
        browser.gone("#snippet")
        self.upstream.list_refusal = None
        browser.shown("#upstreams .badge", "Reachable")
        browser.shown("#snippet", "big")
        self.turn()
        browser.poll_now()
        browser.shown("#upstreams .badge", "Last turn failed")

    def test_a_wrong_key_is_traffic(self) -> None:
        for _ in range(2):
            fetch(f"{self.gateway.url}/v1/messages", {}, {"x-api-key": "wrong"})
        self.sign_in("overview")
        self.browser.shown("#refusals", "2 requests had a wrong key")

    def test_a_handed_over_call_is_not_delivered_and_each_total_leads_to_its_runs(self) -> None:
        browser = self.browser
        self.upstream.script = lambda _: answer("openai", written_call("Bash", {"command": "ls"}))
        self.turn(run="text")
        self.upstream.script = lambda _: answer("openai", calls=[("Bash", {"cmd": "ls"})])
        self.turn(run="refused")
        self.sign_in("overview")
        browser.shown("#summary", "1 failed (1 of them handed over)")
        self.assertEqual(browser.texts("#totals .figure"), ["1", "1", "0", "0"])
        self.assertEqual(browser.texts("#scores :is(.delivered, .first_time, .recovered)"), ["1", "0", "1"])
        for link, run in [("#totals .delivered a", "text"), ("#summary [href*=retries]", "refused")]:
            self.open_tab("overview")
            browser.shown(link).click()
            browser.shown("#run-id", run)
            self.assertEqual(browser.texts("#run-list p.name"), [run])

    def test_on_a_phone_the_scorecard_keeps_its_names_in_view(self) -> None:
        self.turn()
        self.browser.resize(*PHONE)
        self.sign_in("overview")
        name = self.browser.shown("#scores tbody th", "big")
        left = self.browser.box(name)["left"]
        self.assertGreater(self.browser.evaluate("(it => (it.scrollLeft = 999, it.scrollLeft))(scores.parentNode)"), 0)
        self.assertEqual(self.browser.box(name)["left"], left)

    def test_the_outage_notice_has_the_time_of_the_page_on_show_and_covers_nothing(self) -> None:
        browser = self.browser
        self.turn()
        browser.resize(*PHONE)
        self.sign_in("overview")
        browser.shown("#snippet")
        self.open_tab("runs")
        browser.execute_script("const now = Date.now; Date.now = () => now() + 3600_000")
        browser.shown("#run-list a").click()
        browser.shown("#timeline", "Hello.")
        self.gateway.process.kill()
        of_runs = browser.shown("#problem", "What you see is from").text
        self.assertTrue(browser.is_uncovered(browser.shown("#back")))
        self.open_tab("overview")
        self.assertNotEqual(browser.shown("#problem", "What you see is from").text[-9:-4], of_runs[-9:-4])
        self.assertTrue(browser.is_uncovered(browser.shown("#overview h1")))

    def test_what_was_learnt_is_shown(self) -> None:
        refusal = Refusal(400, {"error": {"message": "big does not support tools"}})
        self.upstream.script = lambda request: refusal if "tools" in request else answer("openai", "Hello.")
        self.ask("big")
        self.sign_in("overview")
        self.browser.shown("#upstreams", "big: no_tools")

    def test_each_figure_of_the_scorecard_leads_to_its_runs(self) -> None:
        browser = self.browser
        self.start_gateway(HAND_OVER="false")
        good, bad = ("Bash", {"command": "ls"}), ("Bash", {"cmd": "ls"})
        runs = {"first_time": [good], "repaired": [("bash", good[1])], "correct": [bad, good], "failed": [bad] * 3}
        calls = iter([call for rounds in runs.values() for call in rounds])
        self.upstream.script = lambda _: answer("openai", calls=[next(calls)])
        for run in runs:
            self.turn(run=run)
        self.sign_in("overview")
        browser.shown("#summary", "1 failed")
        counts = {"delivered": "3", "first_time": "1", "repaired": "1", "retries": "3", "correct": "1", "failed": "1"}
        self.assertEqual({name: browser.texts(f"#scores .{name}")[0] for name in counts}, counts)
        self.assertEqual(browser.texts("#scores td:last-child"), ["700 + 140"])
        for run in runs:
            self.open_tab("overview")
            browser.shown(f"#scores .{run} a").click()
            browser.shown("#run-id", run)
            self.assertEqual(browser.texts("#run-list p.name"), [run])

    def test_polling_leaves_a_tooltip_open(self) -> None:
        browser = self.browser
        self.upstream.script = lambda _: answer("openai", calls=[("Bash", {"command": "ls"})])
        self.turn()
        self.sign_in("overview")
        bars = browser.shown("#chart .group[tabindex]")
        browser.tab_to("#chart .group")
        self.turn()
        browser.shown("#summary", "2 turns")
        self.assertEqual(browser.switch_to.active_element, bars)
        browser.shown("#chart .group:focus .tip", "Delivered")

        interval = browser.texts("#chart .group:focus .tip strong")
        browser.execute_script(FIVE_MINUTES_PASS)
        browser.let_poll("overview")
        self.assertNotEqual(browser.every("#chart .group")[-1], bars)
        self.assertEqual(browser.texts("#chart .group:focus .tip strong"), interval)

    def test_a_new_model_takes_no_focus_from_the_scorecard(self) -> None:
        browser = self.browser
        self.upstream.script = lambda _: answer("openai", "Hello.")
        self.ask("small")
        self.sign_in("overview")
        browser.shown("#scores a")
        browser.tab_to("#scores a")
        self.ask("big")
        browser.shown("#scores tbody tr:first-child th", "big")
        self.assertEqual(browser.texts("#scores tr:focus-within th"), ["small"])

    def test_a_suspended_gateway_is_marked_in_view_and_the_tabs_still_work(self) -> None:
        browser = self.browser
        browser.resize(*PHONE)
        self.sign_in("overview")
        browser.shown("#snippet")
        webdriver.ActionChains(browser).scroll_by_amount(0, 5000).perform()
        self.gateway.process.send_signal(signal.SIGSTOP)
        self.assertTrue(browser.is_in_view(browser.shown("#problem", "What you see is from")))
        self.assertEqual(
            browser.evaluate("performance.getEntriesByType('resource').filter(it => it.duration > 15e3)"), []
        )
        self.open_tab("runs")
        self.gateway.process.send_signal(signal.SIGCONT)
        browser.gone("#problem")

    @only_in_chromium
    def test_copy_says_when_the_clipboard_is_refused(self) -> None:
        self.sign_in("overview")
        denial = {"permission": {"name": "clipboard-write"}, "setting": "denied", "origin": self.gateway.url}
        self.browser.execute_cdp_cmd("Browser.setPermission", denial)
        self.browser.shown("#copy").click()
        self.browser.shown("#copy-error", "refused the clipboard")
        self.assertIn(self.gateway.url, self.browser.evaluate("getSelection().toString()"))


if __name__ == "__main__":
    unittest.main()
