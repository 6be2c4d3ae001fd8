"""The model map loses no edit."""

import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

from browser import PHONE, DashboardCase
from replicas import Redis
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from support import Json, Server


# The gateway gets the next save at once. The page gets the reply on `deliver()`, or never after `lose()`.
HOLD_NEXT_REPLY = """
const original = fetch;
window.fetch = async (url, options) => {
  if (options?.method !== "POST") return original(url, options);
  window.fetch = original;
  const released = new Promise((resolve, reject) => Object.assign(window, { deliver: resolve, lose: reject }));
  const reply = await original(url, options);
  window.isHeld = true;
  await released;
  return reply;
};
"""
THEIRS: Json = {"entries": [{"alias": "gpt-4o", "target": "big"}, {"alias": "haiku", "target": "small"}]}


class ModelMap(DashboardCase):
    def setUp(self) -> None:
        super().setUp()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def tearDown(self) -> None:
        # With edits left, the page would ask before it goes.
        self.browser.evaluate("document.querySelector('#discard').click()")
        super().tearDown()

    def add_row(self, alias: str, target: str) -> None:
        self.browser.shown("#add-row").click()
        self.browser.press(alias)
        Select(self.browser.every("#rows [name=target]")[-1]).select_by_value(target)

    def save(self, message: str) -> None:
        self.browser.shown("#save").send_keys(Keys.ENTER)
        self.browser.shown("#map-form footer", message)

    def aliases(self) -> list[str]:
        return list(self.browser.evaluate("[...document.querySelectorAll('#rows [name=alias]')].map(it => it.value)"))

    def test_the_form_is_read_only_during_a_save_and_keeps_the_focus_and_every_row(self) -> None:
        browser = self.browser
        self.start_gateway(MODEL_MAP="gpt-5.5=big,gpt-5=big")
        self.admin("setModelMap", {"entries": [{"alias": name, "target": "big"} for name in ("gpt-5.5", "gpt-5")]})
        self.sign_in("map")
        self.add_row("opus", "small")
        browser.shown("#add-row").click()
        browser.execute_script(HOLD_NEXT_REPLY)
        browser.press(Keys.ENTER)
        browser.shown("#map-status", "read-only")
        browser.press("claude-", Keys.TAB, "b", Keys.DOWN)
        for button in ("#add-row", "#restore", "#rows .remove"):
            self.assertEqual(browser.shown(button).get_attribute("aria-disabled"), "true")
            browser.shown(button).click()
        browser.gone("#confirm-restore")
        first = browser.every("#rows [name=alias]")[0]
        self.assertEqual(first.value_of_css_property("border-top-style"), "dashed")
        first.send_keys(Keys.END, Keys.BACKSPACE)
        browser.evaluate("deliver()")
        browser.shown("#map-status", "Saved.")
        self.assertEqual(self.aliases(), ["gpt-5.5", "gpt-5", "opus", ""])

        # On its way to the new name, the first row has the name of the second.
        browser.press(Keys.BACKSPACE, Keys.BACKSPACE, ".6")
        browser.every("#rows [name=alias]")[3].send_keys("claude-sonnet-5", Keys.TAB, "s")
        self.save("Saved.")
        self.assertEqual(self.saved_map(), "gpt-5.6=big,gpt-5=big,opus=small,claude-sonnet-5=small")

    def test_a_blank_row_keeps_the_cursor_when_another_admin_saves(self) -> None:
        self.sign_in("map")
        self.browser.shown("#add-row").click()
        self.admin("setModelMap", THEIRS)
        self.browser.poll_now()
        self.browser.shown("#map-origin", "saved")
        self.browser.press("opus")
        self.assertEqual(self.aliases(), ["gpt-4o", "haiku", "opus"])

    def test_a_lost_reply_is_not_blamed_on_another_admin(self) -> None:
        browser = self.browser
        self.sign_in("map")
        self.add_row("opus", "small")
        browser.execute_script(HOLD_NEXT_REPLY)
        self.save("read-only")
        browser.until(lambda: browser.evaluate("window.isHeld"), "the save")
        # One script, so that no poll can come before the next edit.
        browser.execute_script("""
          lose();
          return new Promise(done => setTimeout(() => {
            window.said = document.querySelector("#map-status").textContent;
            const field = document.querySelector("#rows [name=alias]");
            field.value = "gpt-4o-mini";
            done(field.dispatchEvent(new Event("input")));
          }));
        """)
        self.assertIn("No answer came", browser.evaluate("said"))
        browser.poll_now()
        browser.shown("#map-status", "did arrive")
        browser.gone("#conflict")
        self.save("Saved.")
        self.assertEqual(self.saved_map(), "gpt-4o-mini=big,opus=small")

    def edit_beside(self, other: Server) -> None:
        self.sign_in("map")
        self.add_row("opus", "small")
        self.assertTrue(self.admin("setModelMap", THEIRS, other)["persisted"])
        for _ in range(2):
            self.save("Nothing was changed: another admin")
        self.browser.shown("#conflict", "Added: haiku → small")
        self.assertEqual((self.saved_map(), self.aliases()), ("gpt-4o=big,haiku=small", ["gpt-4o", "opus"]))
        self.add_row("haiku", "small")
        self.browser.shown("#overwrite").send_keys(Keys.ENTER)
        self.browser.shown("#map-status", "Saved.")
        self.assertEqual(self.saved_map(), "gpt-4o=big,opus=small,haiku=small")

    def test_enter_does_not_go_through_a_conflict(self) -> None:
        self.edit_beside(self.gateway)

    def test_two_admins_on_two_replicas_get_the_conflict_too(self) -> None:
        shared = {"DATA_SAVE_MODE": "redis", "REDIS_URL": Redis(self.enterContext(ExitStack())).url}
        other = self.start_gateway(**shared)
        self.start_gateway(**shared)
        self.edit_beside(other)
        self.browser.until(lambda: "opus" in self.admin("settings", replica=other)["modelMap"], "the other replica")

    def test_restore_spares_a_newer_save_and_says_that_it_drops_unsaved_rows(self) -> None:
        browser = self.browser
        self.admin("setModelMap", {"entries": []})
        self.sign_in("map")
        browser.shown("#restore").click()
        browser.gone("#restore-drops")
        self.admin("setModelMap", THEIRS)
        browser.poll_now()
        browser.until(lambda: "haiku" in self.aliases(), "the poll behind the dialog")
        browser.shown("#restore-yes").send_keys(Keys.ENTER)
        browser.shown("#map-status", "another admin")
        self.assertEqual(self.saved_map(), "gpt-4o=big,haiku=small")

        self.add_row("opus", "small")
        browser.shown("#restore").send_keys(Keys.ENTER)
        browser.shown("#restore-drops", "unsaved changes")
        browser.shown("#restore-yes").send_keys(Keys.ENTER)
        browser.shown("#map-status", "Restored")
        self.assertEqual(self.aliases(), ["gpt-4o"])

    def test_a_phone_shows_a_long_name_whole(self) -> None:
        self.start_gateway(MODEL_MAP="claude-sonnet-5-20260929=big")
        self.browser.resize(*PHONE)
        self.sign_in("map")
        # A touch screen has the larger font.
        script = "const it = arguments[0]; it.style.fontSize = '16px'; return it.scrollWidth - it.clientWidth"
        self.assertEqual(self.browser.execute_script(script, self.browser.shown("#rows [name=alias]")), 0)

    def test_a_double_click_removes_one_row_and_that_can_be_undone(self) -> None:
        browser = self.browser
        self.start_gateway(MODEL_MAP="a=big,b=big,c=big")
        self.sign_in("map")
        webdriver.ActionChains(browser).double_click(browser.shown("#rows .remove")).perform()
        self.assertEqual(len(browser.every("#rows .removed")), 1)
        browser.shown("#rows .undo").click()
        browser.every("#rows .remove")[1].click()
        self.save("Saved.")
        self.assertEqual(self.saved_map(), "a=big,c=big")

    def test_no_button_moves_on_a_phone_whatever_a_save_says(self) -> None:
        browser = self.browser
        browser.resize(*PHONE)
        self.sign_in("map")
        buttons = [browser.shown(f"#{name}") for name in ("save", "discard", "restore")]
        places = [browser.box(button) for button in buttons]
        self.add_row("opus", "")
        for target, message in [("", "Nothing was saved"), ("small", "Saved.")]:
            Select(browser.every("#rows [name=target]")[-1]).select_by_value(target)
            webdriver.ActionChains(browser).pause(0.6).double_click(buttons[0]).perform()
            browser.shown("#map-status", message)
            self.assertEqual([browser.box(button) for button in buttons], places)
        self.assertEqual(self.saved_map(), "gpt-4o=big,opus=small")

    def test_not_stored_stays_until_it_is_stored_and_a_restore_can_be_tried_again(self) -> None:
        browser = self.browser
        self.start_gateway(DATA_DIR=str(self.folder))
        # Permissions do not stop root, but a folder in the lock's place stops anyone.
        (obstacle := self.folder / "settings.json.lock").mkdir()
        self.sign_in("map")
        self.add_row("opus", "small")
        self.save("not stored")
        browser.shown("#add-row").click()
        browser.refresh()
        browser.shown("#not-stored", "a restart will undo it")
        self.assertEqual(browser.texts("#map .badge"), ["not stored", "env", "not stored"])
        obstacle.rmdir()
        self.save("Saved.")
        self.assertEqual(browser.texts("#not-stored, #map .badge"), ["saved", "env", "saved", ""])

        obstacle.unlink()
        obstacle.mkdir()
        browser.shown("#restore").click()
        browser.shown("#restore-yes").click()
        browser.shown("#not-stored", "not stored")
        obstacle.rmdir()
        browser.shown("#restore").send_keys(Keys.ENTER)
        browser.shown("#restore-yes").send_keys(Keys.ENTER)
        browser.shown("#map-status", "Restored")
        self.assertNotIn("opus", (self.folder / "settings.json").read_text())

    def test_a_cancelled_sign_out_keeps_the_key_and_the_edit(self) -> None:
        self.sign_in("map")
        self.add_row("opus", "small")
        self.browser.shown("#sign-out").click()
        self.browser.switch_to.alert.dismiss()
        self.save("Saved.")
        self.assertEqual(self.saved_map(), "gpt-4o=big,opus=small")

    def test_back_closes_the_restore_dialog(self) -> None:
        self.admin("setModelMap", {"entries": []})
        self.sign_in("overview")
        self.open_tab("map")
        self.browser.until(self.browser.shown("#restore").is_enabled, "the saved map")
        self.browser.shown("#restore").click()
        self.browser.shown("#confirm-restore")
        self.browser.back()
        self.browser.shown("#overview")
        self.open_tab("runs")

    def test_an_unlisted_target_is_marked_on_its_row_and_is_no_chip(self) -> None:
        self.start_gateway(MODEL_MAP="opus=missing")
        self.ask("opus")
        self.ask("haiku")
        self.sign_in("map")
        self.browser.shown("#rows .error", "does not list")
        self.assertEqual(self.browser.texts("#chips .chip"), ["haiku"])

    def test_row_201_is_refused_with_the_limit(self) -> None:
        self.start_gateway(MODEL_MAP=",".join(f"name{number}=big" for number in range(200)))
        self.sign_in("map")
        self.browser.shown("#add-row").send_keys(Keys.ENTER)
        self.browser.shown("#map-status", "at most 200 rows")


if __name__ == "__main__":
    unittest.main()
