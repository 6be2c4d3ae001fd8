"""The runs page: what the model wrote, how a run ended, finding it, and keeping the reader's place."""

import itertools
import json
import socket
import subprocess
import tempfile
import threading
import unittest
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from browser import CLIENT_KEY, PHONE, PHONE_ON_ITS_SIDE, DashboardCase, only_in_chromium
from replicas import Redis
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from support import Json, Refusal, Script, answer, binary, delta, wait_until, written_call

# The lowest ratio of any badge's text to its ground, by WCAG 2. A canvas turns any CSS colour into numbers.
LEAST_CONTRAST = """
const canvas = new OffscreenCanvas(1, 1).getContext("2d");
function luminance(colour) {
  canvas.fillStyle = colour;
  canvas.fillRect(0, 0, 1, 1);
  const linear = [...canvas.getImageData(0, 0, 1, 1).data].map(it => ((it / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
}
return Math.min(...arguments[0].map(name => {
  const badge = document.querySelector("#run-state").appendChild(document.createElement("span"));
  [badge.className, badge.dataset.state] = [`badge ${name}`, name];
  const [text, ground] = ["color", "backgroundColor"].map(it => luminance(getComputedStyle(badge)[it]));
  badge.remove();
  return Math.max(text / ground, ground / text);
}));
"""


def wrong_key(_: Json) -> Iterable[bytes]:
    return answer("openai", calls=[("Bash", {"cmd": "ls"})])


def hello(_: Json) -> Iterable[bytes]:
    return answer("openai", "Hello.")


def always(reply: list[bytes] | Refusal) -> Script:
    return lambda _: reply


class WhatTheModelWrote(DashboardCase):
    def test_a_refused_call_is_one_entry_with_its_text_and_its_hint(self) -> None:
        rounds = [wrong_key({}), answer("openai", calls=[("Bash", {"command": "ls"})])]
        self.upstream.script = lambda _: rounds.pop(0)
        self.ask("big")
        self.sign_in("runs")
        self.browser.shown("[data-kind=error] [data-part=written]", '{"cmd": "ls"}')
        hint = self.browser.shown("[data-kind=error] [data-part=hint] pre").text
        self.assertIn(hint, self.upstream.requests[1]["messages"][-1]["content"])
        self.assertEqual(sum("missing" in entry for entry in self.browser.texts("#timeline li")), 1)

    def test_a_call_under_way_shows_its_tool_and_its_size(self) -> None:
        may_end = threading.Event()

        def slow_call(_: Json) -> Iterator[bytes]:
            yield delta({"content": "<function=Bash><parameter=command>".ljust(500, "x")})
            may_end.wait()
            yield delta({"content": "</parameter></function>"}, "stop")

        self.upstream.script = slow_call
        turn = threading.Thread(target=self.turn)
        turn.start()
        self.addCleanup(turn.join)
        self.addCleanup(may_end.set)
        self.sign_in("runs")
        self.browser.shown("#writing", "Writing a call to Bash: 500 bytes")
        may_end.set()
        self.browser.shown("[data-kind=call]", "Bash")
        self.browser.until(lambda: not any(self.browser.texts("#writing")), "the end of the call")

    def test_a_repair_shows_its_difference_and_a_cut_what_it_dropped(self) -> None:
        call = '<tool_call>{"name": "Bash", "arguments": {"command": "grep "TODO" a.md"}}</tool_call>'
        self.upstream.script = lambda _: answer("openai", f"{call}\nResult: nothing found.")
        self.ask("big")
        self.sign_in("runs")
        self.browser.shown("[data-kind=repair]", "Quotes inside a value were escaped.")
        self.assertEqual(self.browser.texts(".difference ins"), ["\\", "\\"])
        self.browser.shown("[data-kind=cut] [data-part=dropped]", "Result")

    def test_one_comma_in_a_long_call_is_marked_with_its_context_only(self) -> None:
        lines = json.dumps("".join(f"line {number}\n" for number in range(1500)))
        call = f'<tool_call>{{"name": "Bash", "arguments": {{"command": {lines},}}}}</tool_call>'
        self.upstream.script = lambda _: [delta({"content": call}, "stop")]
        self.ask("big")
        self.sign_in("runs")
        shown = self.browser.shown("[data-kind=repair]", "line 1499").text
        self.assertEqual(self.browser.texts("#timeline :is(del, ins)"), [","])
        self.assertLess(len(shown), 300)
        self.assertNotIn("tool_call", shown)

    def test_a_loop_drops_nothing_and_a_cap_names_its_limit_and_the_calls_left_out(self) -> None:
        self.start_gateway(AGENT_TURN_MAX_TOOL_CALLS="4")
        self.upstream.script = lambda _: [delta({"content": "I will try again now. " * 1000}, "stop")]
        self.turn()
        self.upstream.script = lambda _: answer("openai", calls=[("Bash", {"command": f"{at}"}) for at in range(6)])
        self.turn()
        self.sign_in("runs")
        self.assertNotIn("Dropped", self.browser.shown("[data-kind=cut]", "repeated without end").text)
        self.browser.shown("[data-kind=cut]", "AGENT_TURN_MAX_TOOL_CALLS allows 4 calls")
        self.browser.shown("[data-kind=cut]", 'left out calls: "Bash"')

    def test_a_call_that_is_being_written_shows_its_tool_until_it_ends(self) -> None:
        go_on = threading.Event()
        self.addCleanup(go_on.set)

        def slow(_: Json) -> Iterator[bytes]:
            yield delta({"content": '<tool_call>{"name": "Bash", "arguments": {"command": "echo one'})
            go_on.wait()
            yield delta({"content": '"}}</tool_call>'}, "stop")

        self.upstream.script = slow
        turn = threading.Thread(target=self.turn)
        turn.start()
        self.sign_in("runs")
        self.assertRegex(self.browser.shown("#writing", "Bash").text, r"Writing a call to Bash: \d+ bytes")
        go_on.set()
        turn.join()
        self.browser.shown("[data-kind=call]", "echo one")
        self.browser.gone("#writing")

    def test_a_long_value_opens_and_says_what_is_trimmed(self) -> None:
        command = " ".join(f"word{number}" for number in range(2000))
        self.upstream.script = lambda _: answer("openai", calls=[("Bash", {"command": command})])
        self.ask("big")
        self.sign_in("runs")
        self.browser.shown("[data-part=full] summary").send_keys(Keys.ENTER)
        self.browser.let_poll("run-progress")
        self.browser.shown("[data-part=full] pre", "word900")
        self.browser.shown("[data-part=full] .warning", "Trimmed")

    @only_in_chromium
    def test_a_failed_turn_downloads_as_a_recording_that_replays(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)})
        self.upstream.script = wrong_key
        self.turn()
        self.sign_in("runs")
        self.browser.shown("#recordings", "holds the whole conversation")
        self.browser.shown("#failures .download", "turn 1").click()
        wait_until(lambda: list(folder.glob("*.json")), "the download")
        replayed = subprocess.check_output([binary(), "replay", *folder.glob("*.json")], text=True)
        self.assertIn("schema_mismatch", replayed)


class WhatIsTrue(DashboardCase):
    def cancel(self, run: str) -> None:
        over = threading.Event()
        self.addCleanup(over.set)

        def slow(_: Json) -> Iterator[bytes]:
            yield delta({"content": "Thinking it over. "})
            over.wait()

        self.upstream.script = slow
        body = json.dumps({"model": "big", "stream": True, "messages": [{"role": "user", "content": "Go."}]})
        head = f"POST /v1/chat/completions HTTP/1.1\r\nhost: 127.0.0.1\r\nx-api-key: {CLIENT_KEY}\r\n"
        with socket.create_connection(("127.0.0.1", self.gateway.port)) as client:
            client.sendall(f"{head}x-session-id: {run}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
            client.recv(1)

    def test_each_ending_has_its_own_badge_and_a_row_has_its_id_and_error(self) -> None:
        self.upstream.script = lambda _: Refusal(500, {"error": {"message": "out of memory"}})
        self.turn(run="broken")
        self.turn(run="mixed")
        self.upstream.script = hello
        self.turn(run="mixed")
        self.upstream.script = wrong_key
        self.assertEqual(self.turn(run="stuck"), 200)
        self.cancel("stopped")
        self.sign_in("runs")
        endings = {"broken": "Failed", "mixed": "Done, with failures", "stuck": "Gave up", "stopped": "Cancelled"}
        for run, badge in endings.items():
            self.browser.shown(f"#run-list a[href*='id={run}']", run)
            self.browser.shown(f"#run-list a[href*='id={run}'] .badge", badge)
        self.browser.shown("#run-list a[href*='id=mixed']", "out of memory").click()
        self.assertRegex(self.browser.shown("#timeline .turn", "Turn 2").text, r"\b20\d\d$")

    def test_a_long_run_shows_its_failures_at_its_top_and_jumps_to_them(self) -> None:
        browser = self.browser
        for number in range(1, 201):
            refusal = Refusal(400, {"error": {"message": f"trouble in {number}"}})
            step = [delta({"content": written_call("Bash", {"command": "ls"})}, "stop")]
            self.upstream.script = always(refusal if number in (11, 120) else step)
            self.turn()
        self.sign_in("runs")
        browser.shown("#failures .download", "turn 11")
        for number in (11, 120):
            browser.shown("#failures li", f"trouble in {number}").find_element(By.CSS_SELECTOR, ".jump").click()
            self.assertRegex(browser.switch_to.active_element.text, f"^Turn {number} ")
            self.assertTrue(browser.is_in_view(browser.shown("[data-kind=error]", f"trouble in {number}")))
        browser.resize(*PHONE_ON_ITS_SIDE)
        self.assertGreater(browser.box(browser.shown("#timeline"))["height"], 180)
        self.assertTrue(browser.is_in_view(browser.shown("#timeline")))

    def test_the_failed_link_opens_the_latest_failure_and_its_row_shows_the_whole_cause(self) -> None:
        browser, cause = self.browser, "the request could not be served, " * 5 + "out of memory"
        self.upstream.script = always(Refusal(400, {"error": {"message": cause}}))
        for run in ("older", "newer"):
            self.turn(run=run)
        self.upstream.script = hello
        self.turn(run="older")
        self.sign_in("overview")
        browser.shown("#summary a", "2 failed").click()
        browser.shown("#run-id", "newer")
        browser.shown("#timeline .turn:focus", "Turn 1")
        overflow = (
            "const it = arguments[0]; return [it.scrollWidth - it.clientWidth, it.scrollHeight - it.clientHeight]"
        )
        self.assertEqual(browser.execute_script(overflow, browser.shown("#run-list .error", cause)), [0, 0])

    def test_search_finds_an_error_and_the_name_that_the_agent_asked_for(self) -> None:
        self.turn("gpt-4o", run="mapped")
        self.upstream.script = always(Refusal(400, {"error": {"message": "Out of memory"}}))
        self.turn(run="broken")
        self.sign_in("runs")
        for text, run in [("gpt-4", "mapped"), ("out of mem", "broken")]:
            self.browser.shown("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, text)
            self.browser.shown("#run-id", run)
            self.assertEqual(self.browser.texts("#run-list p.name"), [run])

    def test_rows_stay_listed_behind_210_newer_runs(self) -> None:
        self.turn(run="first")
        self.sign_in("runs")
        self.browser.shown("#run-list a", "first")
        for number in range(210):
            self.turn(run=f"run-{number}")
        self.browser.shown("#newer", "210 newer")
        self.assertEqual(self.browser.texts("#run-list .badge"), ["Done"])

    def test_a_failed_run_is_found_behind_a_hundred_newer_ones(self) -> None:
        browser = self.browser
        self.start_gateway(HAND_OVER="false")
        self.upstream.script = lambda _: answer("openai", calls=[("Deploy", {})])
        self.turn("small", run="the-old-one")
        self.upstream.script = hello
        for number in range(120):
            self.turn(run=f"run-{number}")
        self.sign_in("runs")
        browser.shown("#older").click()
        browser.shown("#run-list li:nth-child(121)", "the-old-one")
        for text in ("OLD-o", "smal", "deploy"):
            browser.shown("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, text)
            browser.let_poll("runs")
            self.assertEqual(browser.texts("#run-list p.name"), ["the-old-one"], text)
            self.assertEqual(browser.switch_to.active_element.get_attribute("value"), text)
        browser.shown("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.DELETE)
        Select(browser.shown("#outcome")).select_by_value("failures")
        browser.let_poll("runs")
        self.assertEqual(browser.texts("#run-list p.name"), ["the-old-one"])

    def test_a_replica_shows_the_failure_of_another(self) -> None:
        shared = {"DATA_SAVE_MODE": "redis", "REDIS_URL": Redis(self.enterContext(ExitStack())).url}
        self.start_gateway(**shared, HAND_OVER="false")
        self.upstream.script = wrong_key
        self.turn(run="elsewhere")
        self.start_gateway(**shared)
        self.sign_in("runs")
        Select(self.browser.shown("#outcome")).select_by_value("failures")
        self.browser.shown("#run-list a", "elsewhere")
        self.browser.shown("#timeline [data-part=written]", '{"cmd": "ls"}')

    def test_badges_have_enough_contrast_in_both_themes(self) -> None:
        self.turn()
        self.sign_in("runs")
        names = ["running", "waiting_for_tools", "done", "failed", "cancelled", "env", "saved", "unstored", "failing"]
        for _ in range(2):
            self.assertGreaterEqual(self.browser.execute_script(LEAST_CONTRAST, names), 4.5)
            self.browser.shown("#theme").click()


class TheReadersPlace(DashboardCase):
    def test_polling_moves_no_row_and_the_address_names_the_run(self) -> None:
        browser = self.browser
        for run in ("first", "second"):
            self.turn(run=run)
        self.sign_in("runs")
        browser.shown("#run-id", "second")
        self.assertIn("id=second", browser.current_url)
        browser.tab_to("#run-list a")
        browser.press(Keys.DOWN)
        focused = browser.switch_to.active_element
        place = browser.box(focused)
        for run in ("first", "third"):
            self.turn(run=run)
        browser.shown("#newer", "1 newer")
        browser.shown("#run-list li:nth-child(2)", "2 turns")
        self.assertEqual((browser.switch_to.active_element, browser.box(focused)), (focused, place))
        browser.press(Keys.ENTER)
        browser.shown("#run-id", "first")
        self.assertIn("id=first", browser.current_url)
        self.assertLessEqual(browser.tab_to("#timeline"), 3)
        browser.shown("#newer").click()
        self.assertEqual(browser.texts("#run-list p.name"), ["third", "first", "second"])

    def test_on_a_phone_a_run_opens_at_its_end_and_follows_and_back_finds_its_row(self) -> None:
        browser = self.browser
        rounds = (answer("openai", written_call("Bash", {"command": f"step {at}"})) for at in itertools.count())
        self.upstream.script = lambda _: next(rounds)
        for _ in range(15):
            self.turn(run="long")
        for number in range(30):
            self.turn(run=f"run-{number}")
        browser.resize(*PHONE)
        self.sign_in("runs")
        row = browser.shown("#run-list a[href*='id=long']")
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", row)
        place = browser.box(row)
        row.click()
        self.assertTrue(browser.is_in_view(browser.shown("#timeline [data-kind=call]", "step 14")))
        self.upstream.script = hello
        self.turn(run="long")
        self.assertTrue(browser.is_in_view(browser.shown("#timeline [data-kind=narration]", "Hello.")))
        browser.back()
        browser.until(lambda: browser.switch_to.active_element == row, "the row to have the focus")
        self.assertEqual(browser.box(row), place)


if __name__ == "__main__":
    unittest.main()
