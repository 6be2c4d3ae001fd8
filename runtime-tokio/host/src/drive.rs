//! The drive loop: carry out a task's actions, wait for one thing to happen, tell the task.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::body::{Body, Bytes};
use hyper::rt::{Sleep, Timer};
use toolgate_core::Time;
use toolgate_core::gateway::{Action, StoreReply, Task, Wait};

use crate::connection::reply::{ClientEvent, ClientLink};
use crate::gather::{Arrival, Gathered};
use crate::host::Membership;
use crate::recordings::Recording;
use crate::{Host, Runtime, UpstreamEvent, error, log};

/// Past this, decoding a request or preparing it for a round takes long enough for other streams to notice.
const LARGE_REQUEST_BYTES: usize = 1 << 20;

/// The IO that one task has under way.
pub(crate) struct Driver<R> {
    host: Host<R>,
    client: Option<ClientLink>,
    request_bytes: usize,
    upstream: Option<Gathered>,
    store: Option<BoxFuture<'static, StoreReply>>,
    timer: Option<(Time, Pin<Box<dyn Sleep>>)>,
    member: Option<Membership>,
    is_stopping: bool,
}

/// One thing that has happened.
enum Input {
    Client(ClientEvent),
    Shutdown,
    Store(StoreReply),
    Timeout,
    Request(Option<Result<Bytes, hyper::Error>>),
    Upstream(Arrival),
}

impl Input {
    fn tell(self, task: &mut Task, now: Time) {
        match self {
            Self::Client(ClientEvent::Written) => task.handle_written(now),
            Self::Client(ClientEvent::Gone) => task.handle_client_gone(now),
            Self::Shutdown => task.handle_shutdown(now),
            Self::Store(reply) => task.handle_store_reply(reply, now),
            Self::Timeout => task.handle_timeout(now),
            Self::Request(Some(Ok(bytes))) => task.handle_request_bytes(&bytes, now),
            Self::Request(Some(Err(_))) => task.handle_request_failure(now),
            Self::Request(None) => task.handle_request_end(now),
            Self::Upstream(Some(Ok(UpstreamEvent::Head(status, headers)))) => {
                task.handle_upstream_head(status, &headers, now)
            }
            Self::Upstream(Some(Ok(UpstreamEvent::Body(bytes)))) => {
                task.handle_upstream_bytes(&bytes, now)
            }
            Self::Upstream(Some(Err(cause))) => {
                task.handle_upstream_failure(&error::chain(&*cause), now)
            }
            Self::Upstream(None) => task.handle_upstream_end(now),
        }
    }
}

impl<R: Runtime> Driver<R> {
    pub(crate) fn new(
        host: Host<R>,
        client: Option<ClientLink>,
        member: Option<Membership>,
    ) -> Self {
        Self {
            host,
            client,
            request_bytes: 0,
            upstream: None,
            store: None,
            timer: None,
            member,
            is_stopping: false,
        }
    }

    /// Gives the task back at its end, unless the runtime stops first.
    pub(crate) async fn run(mut self, mut task: Task) -> Option<Task> {
        loop {
            match task.poll_action() {
                Some(Action::Done) => return Some(task),
                Some(action) => self.perform(action),
                None => {
                    let wait = task.poll_wait();
                    let input = poll_fn(|cx| self.poll_input(wait, cx)).await;
                    if self.may_take_long(&input, &task) {
                        task = self.tell_on_blocking_thread(input, task).await?;
                    } else {
                        input.tell(&mut task, self.host.now());
                    }
                }
            }
        }
    }

    /// Any piece of an answer may complete a call, which is then checked. It may also end the round,
    /// and then the next request is prepared.
    fn may_take_long(&self, input: &Input, task: &Task) -> bool {
        let answer_bytes = match input {
            Input::Request(Some(_)) | Input::Client(ClientEvent::Written) => return false,
            Input::Upstream(Some(Ok(UpstreamEvent::Body(bytes)))) => bytes.len(),
            _ => 0,
        };
        self.request_bytes > LARGE_REQUEST_BYTES || task.may_take_long(answer_bytes)
    }

    /// Hands the task its input on a thread that serves no other task, and gives the task back.
    fn tell_on_blocking_thread(
        &self,
        input: Input,
        mut task: Task,
    ) -> impl Future<Output = Option<Task>> + use<R> {
        let (sender, returned) = oneshot::channel();
        let now = self.host.now();
        self.host.runtime().spawn_blocking(move || {
            input.tell(&mut task, now);
            drop(sender.send(task));
        });
        returned.map(Result::ok)
    }

    fn perform(&mut self, action: Action) {
        let runtime = self.host.runtime();
        match (action, &mut self.client) {
            (Action::Send(request), _) => {
                self.upstream = Some(Gathered::new(runtime.send(request)))
            }
            (Action::CloseUpstream, _) => self.upstream = None,
            (Action::Store(request), _) => self.store = Some(runtime.store(request).boxed()),
            (Action::Log(level, line), _) => log::emit(level, &line),
            (Action::Record { name, bytes }, _) => self.record(&name, bytes),
            (Action::Respond { status, headers }, Some(client)) => client.respond(status, &headers),
            (Action::Write(bytes), Some(client)) => client.write(bytes),
            (Action::EndResponse, Some(client)) => client.end(),
            (Action::Disconnect, Some(client)) => client.disconnect(),
            (action, _) => {
                tracing::error!("cannot carry out {:?}", std::mem::discriminant(&action))
            }
        }
    }

    fn record(&self, name: &str, bytes: Vec<u8>) {
        let settings = self.host.gateway().settings();
        let Some(folder) = &settings.record_dir else {
            return;
        };
        let recording = Recording {
            path: folder.join(name),
            bytes,
            _member: self.member.clone(),
        };
        let max_bytes = settings.max_held_bytes / 4;
        self.host
            .recordings()
            .add(recording, max_bytes, self.host.runtime());
    }

    /// Waits for the next input. Bytes are looked at last, so that a flood of them starves nothing.
    fn poll_input(&mut self, wait: Wait, cx: &mut Context<'_>) -> Poll<Input> {
        // Each frame of a burst wakes the task. The other inputs can wait until the batch is whole.
        let input = if self.upstream.as_ref().is_some_and(Gathered::is_gathering) {
            self.next_arrival(cx)
        } else {
            self.any_input(wait, cx)
        };
        input.map_or(Poll::Pending, Poll::Ready)
    }

    fn any_input(&mut self, wait: Wait, cx: &mut Context<'_>) -> Option<Input> {
        if let Some(client) = &mut self.client
            && let Poll::Ready(event) = client.poll_event(cx)
        {
            return Some(Input::Client(event));
        }
        let mut input = self.shutdown(cx).or_else(|| self.store_reply(cx));
        if input.is_none()
            && let Some(deadline) = wait.deadline
        {
            input = self.timeout(deadline, cx);
        }
        if input.is_none() && wait.request {
            input = self.next_piece(cx);
        }
        if input.is_none() && wait.upstream {
            input = self.next_arrival(cx);
        }
        input
    }

    fn shutdown(&mut self, cx: &mut Context<'_>) -> Option<Input> {
        let member = self.member.as_mut()?;
        if self.is_stopping || member.stopping.poll_unpin(cx).is_pending() {
            return None;
        }
        self.is_stopping = true;
        Some(Input::Shutdown)
    }

    fn store_reply(&mut self, cx: &mut Context<'_>) -> Option<Input> {
        let reply = if_ready(self.store.as_mut()?.poll_unpin(cx))?;
        self.store = None;
        Some(Input::Store(reply))
    }

    /// Most reads push the deadline back, so the timer is moved only when it must fire sooner.
    fn timeout(&mut self, deadline: Time, cx: &mut Context<'_>) -> Option<Input> {
        self.timer.take_if(|(set_for, _)| *set_for > deadline);
        let set = || {
            (
                deadline,
                R::Timer::default().sleep(deadline.since(self.host.now())),
            )
        };
        if_ready(self.timer.get_or_insert_with(set).1.poll_unpin(cx))?;
        self.timer = None;
        Some(Input::Timeout)
    }

    fn next_piece(&mut self, cx: &mut Context<'_>) -> Option<Input> {
        let frame = if_ready(Pin::new(&mut self.client.as_mut()?.request).poll_frame(cx))?;
        let piece = frame.map(|frame| frame.map(|frame| frame.into_data().unwrap_or_default()));
        self.request_bytes += piece.iter().flatten().map(Bytes::len).sum::<usize>();
        Some(Input::Request(piece))
    }

    fn next_arrival(&mut self, cx: &mut Context<'_>) -> Option<Input> {
        let arrival = if_ready(self.upstream.as_mut()?.poll_next(cx, &R::Timer::default()))?;
        if !matches!(arrival, Some(Ok(_))) {
            self.upstream = None;
        }
        Some(Input::Upstream(arrival))
    }
}

fn if_ready<T>(poll: Poll<T>) -> Option<T> {
    if let Poll::Ready(value) = poll {
        Some(value)
    } else {
        None
    }
}
