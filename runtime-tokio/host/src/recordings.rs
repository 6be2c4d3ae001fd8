//! The queue of recordings that wait for the disk.
//!
//! One thread at a time writes them, so a slow disk cannot take up the threads that large turns
//! need. The queue has a limit in bytes, and a recording that does not fit is dropped and logged.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::host::Membership;
use crate::{Runtime, files};

/// What a recording takes in the queue besides its bytes.
const OVERHEAD_BYTES: usize = 256;

pub(crate) struct Recording {
    pub(crate) path: PathBuf,
    pub(crate) bytes: Vec<u8>,
    /// Makes a shutdown wait until the recording is written.
    pub(crate) _member: Option<Membership>,
}

#[derive(Clone, Default)]
pub(crate) struct Recordings(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Recording>,
    /// The size of the waiting recordings and of the one being written. A writer thread runs unless
    /// it is zero.
    bytes: usize,
    /// How many recordings were dropped since the queue was last empty.
    dropped: u64,
}

impl Recording {
    fn size(&self) -> usize {
        OVERHEAD_BYTES + self.bytes.capacity()
    }
}

impl Recordings {
    /// An empty queue takes a recording of any size.
    pub(crate) fn add(&self, recording: Recording, max_bytes: usize, runtime: &impl Runtime) {
        let mut queue = self.lock();
        let is_idle = queue.bytes == 0;
        if !is_idle && queue.bytes + recording.size() > max_bytes {
            queue.dropped += 1;
            if queue.dropped == 1 {
                tracing::error!(
                    "recordings are being dropped: the disk is too slow, and those that wait fill a \
                     quarter of MAX_HELD_BYTES"
                );
            }
            return;
        }
        queue.bytes += recording.size();
        queue.waiting.push_back(recording);
        drop(queue);
        if is_idle {
            let recordings = self.clone();
            runtime.spawn_blocking(move || recordings.write_all());
        }
    }

    fn write_all(&self) {
        let mut queue = self.lock();
        while let Some(recording) = queue.waiting.pop_front() {
            drop(queue);
            if let Err(error) = files::record(&recording.path, &recording.bytes) {
                let path = recording.path.display();
                tracing::error!("cannot save the recording {path}: {error}");
            }
            queue = self.lock();
            queue.bytes -= recording.size();
            if queue.waiting.is_empty() && queue.dropped > 0 {
                let dropped = std::mem::take(&mut queue.dropped);
                tracing::error!(
                    "{dropped} recordings were dropped, and the disk has now caught up"
                );
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use toolgate_core::gateway::{StoreReply, StoreRequest};
    use toolgate_core::http::Request;

    use super::*;
    use crate::Upstream;

    /// Blocking work waits here until the test runs it, as it would for a disk that hangs.
    #[derive(Default)]
    struct Stalled(Mutex<Vec<Box<dyn FnOnce() + Send>>>);

    #[derive(Default)]
    struct NoTimer;

    impl hyper::rt::Timer for NoTimer {
        fn sleep(&self, _: std::time::Duration) -> std::pin::Pin<Box<dyn hyper::rt::Sleep>> {
            unreachable!()
        }

        fn sleep_until(&self, _: std::time::Instant) -> std::pin::Pin<Box<dyn hyper::rt::Sleep>> {
            unreachable!()
        }
    }

    impl Runtime for Stalled {
        type Timer = NoTimer;

        fn spawn(&self, _: impl Future<Output = ()> + Send + 'static) {}

        fn spawn_blocking(&self, work: impl FnOnce() + Send + 'static) {
            self.0.lock().unwrap().push(Box::new(work));
        }

        fn send(&self, _: Request) -> Upstream {
            unreachable!()
        }

        fn store(&self, _: StoreRequest) -> impl Future<Output = StoreReply> + Send + 'static {
            std::future::pending()
        }
    }

    #[test]
    fn a_stalled_disk_takes_one_thread_and_a_bounded_queue() {
        let folder = tempfile::tempdir().unwrap();
        let runtime = Stalled::default();
        let recordings = Recordings::default();
        let add = |name: usize, size| {
            let recording = Recording {
                path: folder.path().join(name.to_string()),
                bytes: vec![0; size],
                _member: None,
            };
            recordings.add(recording, 35_000, &runtime);
        };
        let run_the_one_thread = || {
            let mut work = std::mem::take(&mut *runtime.0.lock().unwrap());
            assert_eq!(work.len(), 1);
            work.remove(0)();
            folder.path().read_dir().unwrap().count()
        };
        for name in 0..100 {
            add(name, 10_000);
        }
        assert_eq!(run_the_one_thread(), 3);
        add(100, 1_000_000);
        assert_eq!(run_the_one_thread(), 4);
    }
}
