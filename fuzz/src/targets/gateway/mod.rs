//! Fuzzes a whole `Gateway`, with several requests at once.
//!
//! Input: two bytes of settings, then steps. A step is a letter and its data; see [`GatewayHost::step`].
//!
//! The first two tasks load the saved settings and do the gateway's background work. Each request adds one.

mod client_request;
mod task;

use std::time::Duration;

use toolgate_core::Time;
use toolgate_core::gateway::{Gateway, Settings};

use self::client_request::{ADMIN_KEY, ClientRequest, USER_KEY};
use self::task::{DrivenTask, World};
use crate::input::{GATEWAY_CAP, STEP, UPSTREAM_KEY, bit, pick};

const UPSTREAM_URL: &str = "http://127.0.0.1:8080";
const MAX_TASKS: usize = 10;
/// Enough failures and timeouts to use up every attempt.
const MAX_CLOSING_STEPS: usize = 100;

/// Whatever clients, the upstream, the store and the clock do, every task ends and releases its
/// memory, each key gets only the access that it should, and no key leaks.
pub fn gateway(input: &[u8]) {
    let [setup, limits, script @ ..] = input else {
        return;
    };
    let now = Time::from_unix_millis(1_800_000_000_000);
    let gateway = Gateway::new(settings(*setup, *limits), 1, now);
    let tasks = [gateway.load(now), gateway.background(now)]
        .map(|task| DrivenTask::new(task, None))
        .into();
    let world = World::new(now, bit(*limits, 7), script);
    let mut host = GatewayHost {
        gateway,
        tasks,
        chosen: 1,
        world,
        admin_set_the_map: false,
    };
    for task in &mut host.tasks {
        task.drain(&mut host.world);
    }
    for step in script.split(|&byte| byte == STEP) {
        host.step(step);
    }
    host.close();
    for task in &host.tasks {
        task.check_reply(&host.world);
    }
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
    tasks: Vec<DrivenTask>,
    /// The task that the steps are for.
    chosen: usize,
    world: World,
    admin_set_the_map: bool,
}

impl GatewayHost {
    /// The letters that are not here are for [`DrivenTask::step`].
    fn step(&mut self, step: &[u8]) {
        let [letter, data @ ..] = step else { return };
        self.world.now = self.world.now + Duration::from_millis(1);
        match (letter, data) {
            (b'r', [route, key, flags, text @ ..]) if self.tasks.len() < MAX_TASKS => {
                self.accept(ClientRequest::new(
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
            (b'q', _) => {
                for task in &mut self.tasks {
                    task.step(b"q", &mut self.world);
                }
            }
            _ => self.tasks[self.chosen].step(step, &mut self.world),
        }
    }

    fn accept(&mut self, client: ClientRequest) {
        self.admin_set_the_map |= client.may_change_the_map();
        let task = self.gateway.accept(
            client.method,
            &client.target,
            client.headers.clone(),
            self.world.now,
        );
        let mut task = DrivenTask::new(task, Some(client));
        task.drain(&mut self.world);
        self.chosen = self.tasks.len();
        self.tasks.push(task);
    }

    /// Requests must end by themselves once the upstream fails, and the background tasks at a shutdown.
    fn close(&mut self) {
        self.world.slow_clients = false;
        self.world.slow_store = false;
        let (background, requests) = self.tasks.split_at_mut(2);
        for task in requests {
            task.close(&mut self.world);
        }
        background[1].step(b"q", &mut self.world);
        for task in background {
            task.close(&mut self.world);
        }
    }

    fn check_what_is_left(&mut self) {
        let target = self.gateway.resolve_model("opus").id;
        assert!(
            self.admin_set_the_map || self.world.is_store_forged || target == "small",
            "the map changed, and the admin never asked"
        );
        self.accept(ClientRequest::metrics(self.gateway.settings()));
        let page = self.tasks[self.chosen].body();
        for gauge in ["toolgate_turns_in_flight 0\n", "toolgate_held_bytes 0\n"] {
            assert!(
                page.contains(gauge),
                "every task is done, but a turn or memory is still counted: {page}"
            );
        }
    }
}
