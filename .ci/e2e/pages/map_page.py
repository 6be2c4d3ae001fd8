"""The model map loses no edit."""

import fcntl
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

from browser import PHONE, DashboardCase
from replicas import Redis
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select
from support import Server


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

    def test_what_is_typed_during_a_slow_save_is_kept(self) -> None:
        self.start_gateway(DATA_DIR=str(self.folder))
        self.sign_in("map")
        self.add_row("opus", "small")
        with (self.folder / "settings.json.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.browser.shown("#save").click()
            self.browser.every("#rows [name=alias]")[0].send_keys("-mi")
        self.browser.shown("#map-status", "not saved yet")
        self.assertEqual(self.saved_map(), "gpt-4o=big,opus=small")
        self.browser.press("ni")
        self.save("Saved.")
        self.assertEqual(sorted(self.saved_map().split(",")), ["gpt-4o-mini=big", "opus=small"])

    def edit_beside(self, other: Server) -> None:
        self.sign_in("map")
        self.add_row("opus", "small")
        theirs = [{"alias": "gpt-4o", "target": "big"}, {"alias": "haiku", "target": "small"}]
        self.assertTrue(self.admin("setModelMap", {"entries": theirs}, other)["persisted"])
        self.save("another admin has changed the map")
        self.assertEqual(self.saved_map(), "gpt-4o=big,haiku=small")
        self.save("Saved.")
        self.assertEqual(self.saved_map(), "gpt-4o=big,haiku=small,opus=small")

    def test_two_admins_keep_both_edits(self) -> None:
        self.edit_beside(self.gateway)

    def test_two_admins_on_two_replicas_keep_both_edits(self) -> None:
        shared = {"DATA_SAVE_MODE": "redis", "REDIS_URL": Redis(self.enterContext(ExitStack())).url}
        other = self.start_gateway(**shared)
        self.start_gateway(**shared)
        self.edit_beside(other)
        self.browser.until(lambda: "opus" in self.admin("settings", replica=other)["modelMap"], "the other replica")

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
