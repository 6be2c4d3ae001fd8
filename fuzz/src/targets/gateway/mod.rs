//! Input: two bytes of settings, then steps. A step is a letter and its data; see [`GatewayHost::step`].
//!
//! The first two tasks load the saved settings and do the gateway's chores. Each request adds one.

mod ask;
mod driven;

use std::time::Duration;

use toolgate_core::Time;
use toolgate_core::gateway::{Gateway, Settings};

use self::ask::{ADMIN_KEY, Ask, USER_KEY};
use self::driven::{Driven, Surroundings};
use crate::input::{GATEWAY_CAP, STEP, UPSTREAM_KEY, bit, pick};

const UPSTREAM_URL: &str = "http://127.0.0.1:8080";
const MAX_TASKS: usize = 10;
/// Enough failures and timeouts to use up every attempt.
const MAX_CLOSING_STEPS: usize = 100;

/// Whatever clients, the upstream, the store and the clock do, every task ends and lets go of what it
/// held, each key gets what it may and no more, and no key gets out.
pub fn gateway(input: &[u8]) {
    let [setup, limits, script @ ..] = input else {
        return;
    };
    let now = Time::from_unix_millis(1_800_000_000_000);
    let gateway = Gateway::new(settings(*setup, *limits), 1, now);
    let tasks = [gateway.load(now), gateway.background(now)]
        .map(|task| Driven::new(task, None))
        .into();
    let world = Surroundings::new(now, bit(*limits, 7), script);
    let mut host = GatewayHost {
        gateway,
        tasks,
        chosen: 1,
        world,
        admin_set_the_map: false,
    };
    host.tasks
        .iter_mut()
        .for_each(|task| task.drain(&mut host.world));
    script
        .split(|&byte| byte == STEP)
        .for_each(|step| host.step(step));
    host.close();
    host.tasks
        .iter()
        .for_each(|task| task.check_reply(&host.world));
    host.check_what_is_left();
}

fn settings(setup: u8, limits: u8) -> Settings {
    let low = |position, value| if bit(limits, position) { value } else { "" };
    let settings = Settings::from_pairs(&[
        ("UPSTREAM_URL", UPSTREAM_URL),
        ("UPSTREAM_API_KEY", UPSTREAM_KEY),
        (
            "UPSTREAM_DIALECT",
            pick(setup & 3, &["openai", "qwen", "anthropic"]),
        ),
        (
            "DATA_SAVE_MODE",
            pick(setup >> 2 & 3, &["none", "file", "redis"]),
        ),
        ("DATA_DIR", "data"),
        ("REDIS_URL", "redis://127.0.0.1"),
        (
            "API_KEY",
            pick(setup >> 4, &[&format!("{ADMIN_KEY},{USER_KEY}"), ""]),
        ),
        ("TOOL_MODE", pick(setup >> 5, &["", "prompt"])),
        ("RECORD_DIR", pick(setup >> 6, &["recordings", ""])),
        (
            "MODEL_MAP",
            pick(setup >> 7, &["opus=small,m=small", "opus=small"]),
        ),
        ("AGENT_TURN_MAX_TOOL_CALLS", &GATEWAY_CAP.to_string()),
        ("MAX_CONCURRENT_TURNS", low(0, "2")),
        ("MAX_BODY_BYTES", low(1, "1KiB")),
        ("MAX_HELD_BYTES", low(2, "16KiB")),
        ("MAX_FRAME_BYTES", low(3, "1KiB")),
        ("SHUTDOWN_TIMEOUT", low(4, "1s")),
    ]);
    settings.unwrap()
}

struct GatewayHost {
    gateway: Gateway,
    tasks: Vec<Driven>,
    /// The task that the steps are for.
    chosen: usize,
    world: Surroundings,
    admin_set_the_map: bool,
}

impl GatewayHost {
    /// The letters that are not here are for [`Driven::step`].
    fn step(&mut self, step: &[u8]) {
        let [letter, data @ ..] = step else { return };
        self.world.now = self.world.now + Duration::from_millis(1);
        match (letter, data) {
            (b'r', [route, key, flags, text @ ..]) if self.tasks.len() < MAX_TASKS => {
                self.accept(Ask::new(
                    *route,
                    *key,
                    *flags,
                    text,
                    self.gateway.settings(),
                ));
            }
            (b'n', [number, ..]) => self.chosen = usize::from(*number) % self.tasks.len(),
            (b's', _) => self.world.slow_clients ^= true,
            (b'S', _) => self.world.slow_store ^= true,
            (b'q', _) => self
                .tasks
                .iter_mut()
                .for_each(|task| task.step(b"q", &mut self.world)),
            _ => self.tasks[self.chosen].step(step, &mut self.world),
        }
    }

    fn accept(&mut self, ask: Ask) {
        self.admin_set_the_map |= ask.may_change_the_map();
        let task =
            self.gateway
                .accept(ask.method, &ask.target, ask.headers.clone(), self.world.now);
        let mut task = Driven::new(task, Some(ask));
        task.drain(&mut self.world);
        self.chosen = self.tasks.len();
        self.tasks.push(task);
    }

    /// Requests must end by themselves once the upstream fails, and the chores at a shutdown.
    fn close(&mut self) {
        (self.world.slow_clients, self.world.slow_store) = (false, false);
        let (chores, requests) = self.tasks.split_at_mut(2);
        requests
            .iter_mut()
            .for_each(|task| task.close(&mut self.world));
        chores[1].step(b"q", &mut self.world);
        chores
            .iter_mut()
            .for_each(|task| task.close(&mut self.world));
    }

    fn check_what_is_left(&mut self) {
        let target = self.gateway.resolve_model("opus").id;
        assert!(
            self.admin_set_the_map || self.world.is_store_forged || target == "small",
            "the map changed, and the admin never asked"
        );
        self.accept(Ask::metrics(self.gateway.settings()));
        let page = self.tasks[self.chosen].body();
        for gauge in ["toolgate_turns_in_flight 0\n", "toolgate_held_bytes 0\n"] {
            assert!(
                page.contains(gauge),
                "every task is done, but not all is let go: {page}"
            );
        }
    }
}
