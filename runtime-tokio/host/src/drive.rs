//! The drive loop: carry out a task's actions, wait for one thing to happen, tell the task.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::body::Body;
use hyper::rt::{Sleep, Timer};
use toolgate_core::Time;
use toolgate_core::gateway::{Action, StoreReply, Task};

use crate::gather::Gathered;
use crate::host::Membership;
use crate::reply::{ClientLink, News};
use crate::{Host, Runtime, UpstreamEvent, error, files, log};

/// One task and the IO that it has under way.
pub(crate) struct Driver<R> {
    host: Host<R>,
    task: Task,
    client: Option<ClientLink>,
    upstream: Option<Gathered>,
    store: Option<BoxFuture<'static, StoreReply>>,
    timer: Option<(Time, Pin<Box<dyn Sleep>>)>,
    member: Option<Membership>,
    told_to_stop: bool,
}

impl<R: Runtime> Driver<R> {
    pub(crate) fn new(
        host: Host<R>,
        task: Task,
        client: Option<ClientLink>,
        member: Option<Membership>,
    ) -> Self {
        Self { host, task, client, upstream: None, store: None, timer: None, member, told_to_stop: false }
    }

    pub(crate) async fn run(mut self) -> Task {
        loop {
            match self.task.poll_action() {
                Some(Action::Done) => return self.task,
                Some(action) => self.perform(action),
                None => poll_fn(|cx| self.poll_input(cx)).await,
            }
        }
    }

    fn perform(&mut self, action: Action) {
        let runtime = self.host.runtime();
        match (action, &mut self.client) {
            (Action::Send(request), _) => self.upstream = Some(Gathered::new(runtime.send(request))),
            (Action::CloseUpstream, _) => self.upstream = None,
            (Action::Store(request), _) => self.store = Some(runtime.store(request).boxed()),
            (Action::Log(level, line), _) => log::emit(level, &line),
            (Action::Record { name, bytes }, _) => self.record(&name, bytes),
            (Action::Respond { status, headers }, Some(client)) => client.respond(status, &headers),
            (Action::Write(bytes), Some(client)) => client.write(bytes),
            (Action::EndResponse, Some(client)) => client.end(),
            (Action::Disconnect, Some(client)) => client.disconnect(),
            (action, _) => tracing::error!("cannot carry out {:?}", std::mem::discriminant(&action)),
        }
    }

    fn record(&self, name: &str, bytes: Vec<u8>) {
        let Some(folder) = &self.host.gateway().settings().record_dir else { return };
        let (path, member) = (folder.join(name), self.member.clone());
        self.host.runtime().spawn_blocking(move || {
            if let Err(error) = files::record(&path, &bytes) {
                tracing::error!("cannot save the recording {}: {error}", path.display());
            }
            drop(member);
        });
    }

    /// Ready when the task has been told of one thing. Bytes come last, so a flood starves nothing.
    fn poll_input(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // Each frame of a burst wakes this, and everything else can wait the moment that a batch takes.
        if self.upstream.as_ref().is_some_and(Gathered::is_gathering) {
            return self.poll_upstream(cx);
        }
        let (wait, now) = (self.task.poll_wait(), self.host.now());
        let told = self.poll_client(cx, now).is_ready()
            || self.poll_shutdown(cx, now).is_ready()
            || self.poll_store(cx, now).is_ready()
            || wait.deadline.is_some_and(|deadline| self.poll_timer(cx, deadline, now).is_ready())
            || wait.request && self.poll_request(cx, now).is_ready()
            || wait.upstream && self.poll_upstream(cx).is_ready();
        if told { Poll::Ready(()) } else { Poll::Pending }
    }

    fn poll_client(&mut self, cx: &mut Context<'_>, now: Time) -> Poll<()> {
        let Some(client) = &mut self.client else { return Poll::Pending };
        client.poll_news(cx).map(|news| match news {
            News::Written => self.task.handle_written(now),
            News::Gone => self.task.handle_client_gone(now),
        })
    }

    fn poll_shutdown(&mut self, cx: &mut Context<'_>, now: Time) -> Poll<()> {
        let Some(member) = self.member.as_mut().filter(|_| !self.told_to_stop) else { return Poll::Pending };
        let _ = ready!(member.stopping.poll_unpin(cx));
        self.told_to_stop = true;
        self.task.handle_shutdown(now);
        Poll::Ready(())
    }

    fn poll_store(&mut self, cx: &mut Context<'_>, now: Time) -> Poll<()> {
        let Some(store) = &mut self.store else { return Poll::Pending };
        let reply = ready!(store.poll_unpin(cx));
        self.store = None;
        self.task.handle_store_reply(reply, now);
        Poll::Ready(())
    }

    /// Most reads push the deadline back, so the timer is moved only when it must fire sooner.
    fn poll_timer(&mut self, cx: &mut Context<'_>, deadline: Time, now: Time) -> Poll<()> {
        self.timer.take_if(|(set_for, _)| *set_for > deadline);
        let set = || (deadline, R::Timer::default().sleep(deadline.since(now)));
        ready!(self.timer.get_or_insert_with(set).1.poll_unpin(cx));
        self.timer = None;
        self.task.handle_timeout(self.host.now());
        Poll::Ready(())
    }

    fn poll_request(&mut self, cx: &mut Context<'_>, now: Time) -> Poll<()> {
        let Some(client) = &mut self.client else { return Poll::Pending };
        Pin::new(&mut client.request).poll_frame(cx).map(|frame| match frame {
            Some(Ok(frame)) => self.task.handle_request_bytes(&frame.into_data().unwrap_or_default(), now),
            Some(Err(_)) => self.task.handle_request_failure(now),
            None => self.task.handle_request_end(now),
        })
    }

    fn poll_upstream(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(upstream) = &mut self.upstream else { return Poll::Pending };
        let event = ready!(upstream.poll_next(cx, &R::Timer::default()));
        let now = self.host.now();
        self.upstream.take_if(|_| !matches!(event, Some(Ok(_))));
        match event {
            Some(Ok(UpstreamEvent::Head(status, headers))) => {
                self.task.handle_upstream_head(status, &headers, now);
            }
            Some(Ok(UpstreamEvent::Body(bytes))) => self.task.handle_upstream_bytes(&bytes, now),
            Some(Err(cause)) => self.task.handle_upstream_failure(&error::chain(&*cause), now),
            None => self.task.handle_upstream_end(now),
        }
        Poll::Ready(())
    }
}
