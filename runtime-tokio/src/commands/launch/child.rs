//! Runs a program in the foreground, as a shell would.

use std::io;

use tokio::process::Command;

/// Runs `command` and returns the status to exit with. Signals are passed on to the program, so the
/// gateway keeps running for as long as the program does.
#[cfg(unix)]
pub(super) async fn run(mut command: Command) -> io::Result<u8> {
    use std::io::IsTerminal;
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, kill_process};
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut quit = signal(SignalKind::quit())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // A terminal sends Ctrl-C to the program itself, and agents take a second one to mean "quit".
    let on_terminal = io::stdin().is_terminal();
    let mut child = command.kill_on_drop(true).spawn()?;
    let status = loop {
        let signal = tokio::select! {
            status = child.wait() => break status?,
            _ = interrupt.recv(), if !on_terminal => Signal::INT,
            _ = quit.recv(), if !on_terminal => Signal::QUIT,
            _ = terminate.recv() => Signal::TERM,
            _ = hangup.recv() => Signal::HUP,
        };
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            // It fails only if the program has just ended, which the next turn of the loop sees.
            let _ = kill_process(pid, signal);
        }
    };
    let code = status.code().or(status.signal().map(|number| 128 + number));
    Ok(code.and_then(|code| code.try_into().ok()).unwrap_or(1))
}

/// Gives the status to exit with. The console sends Ctrl-C and Ctrl-Break to the program itself.
#[cfg(windows)]
pub(super) async fn run(mut command: Command) -> io::Result<u8> {
    let _ignored = (
        tokio::signal::windows::ctrl_c()?,
        tokio::signal::windows::ctrl_break()?,
    );
    let status = command.kill_on_drop(true).status().await?;
    Ok(status
        .code()
        .and_then(|code| code.try_into().ok())
        .unwrap_or(1))
}
