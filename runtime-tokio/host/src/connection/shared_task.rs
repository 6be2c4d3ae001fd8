//! Runs a connection and the drivers of its requests in one task of the executor.
//!
//! Every delta goes from a driver to the connection, and a receipt goes back. Between two tasks, each
//! of those steps passes through the scheduler, and tokio wakes a second thread for them. That costs
//! more than all of toolgate's own work on a delta. Here one side only sets a flag for the other.

use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, poll_fn};
use futures_util::task::AtomicWaker;

/// The sides take at most this many turns before the task yields, so that other connections get theirs.
const MAX_TURNS: usize = 16;

const NOBODY: u8 = 0;
const CONNECTION: u8 = 1;
const DRIVERS: u8 = 2;

/// One connection's task. Cloning gives another handle to it.
#[derive(Clone, Default)]
pub(super) struct SharedTask(Arc<State>);

#[derive(Default)]
struct State {
    task: AtomicWaker,
    /// The side that is being polled.
    running: AtomicU8,
    /// A side has woken itself, which asks that other tasks run first.
    wants_to_yield: AtomicBool,
    new_drivers: Mutex<Vec<BoxFuture<'static, ()>>>,
    has_new_drivers: AtomicBool,
}

/// The waker of one side.
struct Side {
    id: u8,
    is_woken: AtomicBool,
    state: Arc<State>,
}

impl SharedTask {
    /// Adds a driver. Only the connection that [`run`](Self::run) polls may call this.
    pub(super) fn add(&self, driver: impl Future<Output = ()> + Send + 'static) {
        let mut drivers = self
            .0
            .new_drivers
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        drivers.push(driver.boxed());
        self.0.has_new_drivers.store(true, SeqCst);
    }

    /// Runs `connection` and every driver that it adds to their ends. A driver may outlive the connection.
    pub(super) async fn run(self, connection: impl Future<Output = ()>) {
        let state = self.0;
        let (connection_side, connection_waker) = Side::new(CONNECTION, &state);
        let (driver_side, driver_waker) = Side::new(DRIVERS, &state);
        // It is dropped as soon as it ends, which is how its driver learns that the client has gone.
        let mut connection = pin!(Some(connection));
        let mut drivers: Vec<BoxFuture<'static, ()>> = Vec::new();

        poll_fn(|cx| {
            state.task.register(cx.waker());
            for _ in 0..MAX_TURNS {
                if driver_side.begin_poll() {
                    let mut cx = Context::from_waker(&driver_waker);
                    drivers.retain_mut(|driver| driver.poll_unpin(&mut cx).is_pending());
                }
                if connection_side.begin_poll()
                    && let Some(future) = connection.as_mut().as_pin_mut()
                    && future
                        .poll(&mut Context::from_waker(&connection_waker))
                        .is_ready()
                {
                    connection.set(None);
                }
                if state.has_new_drivers.swap(false, SeqCst) {
                    drivers.append(
                        &mut state
                            .new_drivers
                            .lock()
                            .unwrap_or_else(PoisonError::into_inner),
                    );
                    driver_side.is_woken.store(true, SeqCst);
                }
                // From here on a wake reaches the executor, so none can be missed by the checks below.
                state.running.store(NOBODY, SeqCst);
                let wants_to_yield = state.wants_to_yield.swap(false, SeqCst);
                if connection.is_none() && drivers.is_empty() {
                    return Poll::Ready(());
                }
                let has_work =
                    driver_side.is_woken.load(SeqCst) || connection_side.is_woken.load(SeqCst);
                if !has_work {
                    return Poll::Pending;
                }
                if wants_to_yield {
                    break;
                }
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
    }
}

impl Side {
    fn new(id: u8, state: &Arc<State>) -> (Arc<Self>, Waker) {
        let side = Arc::new(Self {
            id,
            is_woken: AtomicBool::new(true),
            state: state.clone(),
        });
        (side.clone(), side.into())
    }

    /// Says whether the side has been woken, and if so marks it as running.
    fn begin_poll(&self) -> bool {
        let is_woken = self.is_woken.swap(false, SeqCst);
        if is_woken {
            self.state.running.store(self.id, SeqCst);
        }
        is_woken
    }
}

impl Wake for Side {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        match self.state.running.load(SeqCst) {
            NOBODY => self.state.task.wake(),
            running if running == self.id => self.state.wants_to_yield.store(true, SeqCst),
            // The task looks at the flag before it returns.
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use futures_channel::{mpsc, oneshot};
    use futures_util::StreamExt;

    use super::*;

    #[derive(Default)]
    struct Wakes(AtomicUsize);

    impl Wake for Wakes {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }

    /// Polls once, and gives whether the future has ended and how often the executor was woken so far.
    fn poll(future: &mut BoxFuture<'_, ()>, wakes: &Arc<Wakes>) -> (bool, usize) {
        let waker = Waker::from(wakes.clone());
        let is_ready = future
            .poll_unpin(&mut Context::from_waker(&waker))
            .is_ready();
        (is_ready, wakes.0.load(SeqCst))
    }

    #[test]
    fn the_two_sides_talk_without_the_executor_and_a_driver_outlives_its_connection() {
        let (task, wakes) = (SharedTask::default(), Arc::default());
        let (write, mut written) = mpsc::unbounded();
        let (finish, finished) = oneshot::channel();
        let adder = task.clone();
        let connection = async move {
            adder.add(async move {
                write.unbounded_send("delta").unwrap();
                finished.await.unwrap()
            });
            assert_eq!(written.next().await, Some("delta"));
        };
        let mut running = task.run(connection).boxed();
        assert_eq!(poll(&mut running, &wakes), (false, 0));
        finish.send(()).unwrap();
        assert_eq!(poll(&mut running, &wakes), (true, 1));
    }

    #[test]
    fn a_side_that_wakes_itself_lets_other_tasks_run() {
        let (polls, wakes) = (AtomicUsize::new(0), Arc::default());
        let yielding = poll_fn(|cx| {
            polls.fetch_add(1, SeqCst);
            cx.waker().wake_by_ref();
            Poll::Pending
        });
        let mut running = SharedTask::default().run(yielding).boxed();
        assert_eq!(poll(&mut running, &wakes), (false, 1));
        assert_eq!(polls.load(SeqCst), 1);
    }
}
