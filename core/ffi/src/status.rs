//! How a call reports failure: a code, and a message kept for the thread.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The outcome of a call. A value never changes, and new ones may be added.
///
/// A fault in the model's output is not a failure of the call: it comes as an event.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The call worked.
    Ok = 0,
    /// A pointer that is needed was null. Nothing was changed.
    NullPointer = 1,
    /// An argument was malformed. Nothing was changed.
    InvalidArgument = 2,
    /// The parser has been finished, or is fed both bytes and text. Nothing was changed.
    InvalidState = 3,
    /// A bug in toolgate was caught. The parser can only be freed.
    Panic = 4,
}

#[derive(Debug)]
pub(crate) struct Failure(pub(crate) Status, pub(crate) String);

impl Failure {
    pub(crate) fn null(name: &str) -> Self {
        Self(Status::NullPointer, format!("{name} is null"))
    }

    pub(crate) fn invalid(message: String) -> Self {
        Self(Status::InvalidArgument, message)
    }
}

thread_local! {
    static LAST_ERROR: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Runs the body of an exported function, so that no panic crosses into C.
pub(crate) fn guard(body: impl FnOnce() -> Result<(), Failure>) -> Status {
    // Unwind safety: a parser that a panic passed through refuses every later call.
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str);
        let message = message
            .or(payload.downcast_ref::<&str>().copied())
            .unwrap_or("no message");
        Err(Failure(
            Status::Panic,
            format!("a bug in toolgate: {message}"),
        ))
    });
    let Err(Failure(status, message)) = outcome else {
        return Status::Ok;
    };
    // The thread-local may already be destroyed while a thread exits. The caller still gets the
    // status.
    let _ =
        LAST_ERROR.try_with(|last| last.replace(CString::new(message.replace('\0', "\\0")).ok()));
    status
}

pub(crate) fn last_error() -> *const c_char {
    let message =
        LAST_ERROR.try_with(|last| last.borrow().as_ref().map(|message| message.as_ptr()));
    message.ok().flatten().unwrap_or(c"".as_ptr())
}
