use std::future::{pending, ready};
use std::task::Waker;

use futures_util::stream;

use super::*;

/// A timer whose sleeps are all due at once, or never.
struct FixedTimer {
    due: bool,
}

struct FixedSleep(Pin<Box<dyn Future<Output = ()> + Send + Sync>>);

impl Timer for FixedTimer {
    fn sleep(&self, _: Duration) -> Pin<Box<dyn Sleep>> {
        Box::pin(FixedSleep(if self.due {
            Box::pin(ready(()))
        } else {
            Box::pin(pending())
        }))
    }

    fn sleep_until(&self, _: Instant) -> Pin<Box<dyn Sleep>> {
        self.sleep(Duration::ZERO)
    }
}

impl Future for FixedSleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        self.0.poll_unpin(cx)
    }
}

impl Sleep for FixedSleep {}

/// An upstream that has `pieces` ready, where "!" is a failure, and then stays silent.
fn upstream(pieces: &[&str]) -> Gathered {
    let items = pieces.iter().map(|&piece| match piece {
        "!" => Err("!".into()),
        _ => Ok(UpstreamEvent::Body(piece.to_owned().into())),
    });
    Gathered::new(
        stream::iter(items.collect::<Vec<_>>())
            .chain(stream::pending())
            .boxed(),
    )
}

fn bursting(pieces: &[&str]) -> Gathered {
    // A moment still to come is never too long ago, however slowly the test runs.
    Gathered {
        delivered_at: Some(Instant::now() + Duration::from_secs(3600)),
        ..upstream(pieces)
    }
}

fn next(gathered: &mut Gathered, due: bool) -> Poll<String> {
    let item = gathered.poll_next(&mut Context::from_waker(Waker::noop()), &FixedTimer { due });
    item.map(|item| match item.unwrap() {
        Ok(UpstreamEvent::Body(bytes)) => String::from_utf8(bytes.into()).unwrap(),
        Ok(head) => panic!("{head:?}"),
        Err(failure) => failure.to_string(),
    })
}

#[test]
fn the_first_piece_and_one_after_a_pause_do_not_wait() {
    let mut gathered = upstream(&["a", "b"]);
    assert_eq!(next(&mut gathered, false), Poll::Ready("a".into()));
    std::thread::sleep(BURST_GAP);
    assert_eq!(next(&mut gathered, false), Poll::Ready("b".into()));
}

#[test]
fn a_burst_is_held_until_it_is_due() {
    assert_eq!(next(&mut bursting(&["a", "b"]), false), Poll::Pending);
    assert_eq!(
        next(&mut bursting(&["a", "b"]), true),
        Poll::Ready("ab".into())
    );
}

#[test]
fn a_full_batch_does_not_wait() {
    let half = "a".repeat(MAX_BATCH_BYTES / 2);
    assert_eq!(
        next(&mut bursting(&[&half, &half, "b"]), false),
        Poll::Ready(half.repeat(2))
    );
}

#[test]
fn a_failure_comes_at_once_but_after_the_bytes_before_it() {
    let mut gathered = bursting(&["a", "b", "!"]);
    assert_eq!(next(&mut gathered, false), Poll::Ready("ab".into()));
    assert_eq!(next(&mut gathered, false), Poll::Ready("!".into()));
}

#[test]
fn only_a_long_burst_that_leaves_room_in_its_batch_is_read_late() {
    let large = "a".repeat(MAX_BATCH_BYTES / 8);
    for (pieces, reads_late) in [
        (&["a"; 8][..], true),
        (&["a"; 7], false),
        (&[large.as_str(); 8], false),
    ] {
        let mut gathered = bursting(pieces);
        assert_eq!(next(&mut gathered, true), Poll::Ready(pieces.concat()));
        assert_eq!(gathered.reads_late, reads_late);
    }
}

#[test]
fn a_late_read_takes_nothing_before_it_is_due_and_then_all_that_is_there() {
    let late = || Gathered {
        reads_late: true,
        ..bursting(&["a", "b", "c"])
    };
    let mut early = late();
    assert_eq!(next(&mut early, false), Poll::Pending);
    assert_eq!(early.batch.unwrap().bytes, b"a");

    let mut due = late();
    for _ in 0..YIELDS_PER_PIECE {
        assert_eq!(next(&mut due, true), Poll::Pending);
    }
    assert_eq!(next(&mut due, true), Poll::Ready("abc".into()));
}
