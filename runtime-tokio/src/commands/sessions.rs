//! The folder `sessions` in `DATA_DIR`, which only its owner can read.
//!
//! Each `launch` has its log there, and the last few are kept. While it runs it also has a file
//! with its dashboard's link, on which it holds a lock. So a link that a killed process left is
//! known by being unlocked.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};
use std::time::{SystemTime, UNIX_EPOCH};

use toolgate_host::{Error, Flags};

use super::output;

const KEPT_SESSIONS: usize = 10;
const LOG: &str = "log";
const LINK: &str = "link";

/// The files of the session that this process runs.
pub(crate) struct Session {
    /// Their path, without an extension.
    stem: PathBuf,
    link: Option<File>,
}

impl Session {
    /// Makes the folder, and removes the oldest sessions from it.
    pub(crate) fn begin(data_dir: &Path) -> io::Result<Self> {
        let folder = folder_in(data_dir);
        fs::create_dir_all(&folder)?;
        #[cfg(unix)]
        fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        for stem in stems(&folder).iter().rev().skip(KEPT_SESSIONS - 1) {
            if !is_running(stem) {
                // Another `launch` may be removing them too.
                let _ = fs::remove_file(stem.with_extension(LOG));
                let _ = fs::remove_file(stem.with_extension(LINK));
            }
        }
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let name = format!("{}-{}", now.unwrap_or_default().as_secs(), process::id());
        Ok(Self {
            stem: folder.join(name),
            link: None,
        })
    }

    pub(crate) fn log_path(&self) -> PathBuf {
        self.stem.with_extension(LOG)
    }

    /// Keeps `line` for `toolgate dashboard` to print, until this value is dropped.
    pub(crate) fn publish(&mut self, line: &str) -> io::Result<()> {
        let mut file = open_private(&self.stem.with_extension(LINK))?;
        writeln!(file, "{line}")?;
        // Windows lets others read a file under a shared lock, and not under an exclusive one.
        file.lock_shared()?;
        self.link = Some(file);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.link = None;
        let _ = fs::remove_file(self.stem.with_extension(LINK));
    }
}

/// Opens a file for appending. If it is new, only its owner can read it.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Windows locks only a file that is also open for reading.
    options
        .read(cfg!(windows))
        .create(true)
        .append(true)
        .open(path)
}

/// `toolgate dashboard`: prints the link of each `launch` that is running.
pub(crate) fn print_links(flags: &Flags) -> Result<ExitCode, Error> {
    let mut links = String::new();
    if let Some(data_dir) = &flags.data_dir() {
        for stem in stems(&folder_in(Path::new(data_dir))) {
            if is_running(&stem) {
                links += &fs::read_to_string(stem.with_extension(LINK)).unwrap_or_default();
            }
        }
    }
    if links.is_empty() {
        return Err(Error::new(
            "no `toolgate launch` is running; `toolgate serve` has its link in its log",
        ));
    }
    output::print(&output::printable(&links)).map(|()| ExitCode::SUCCESS)
}

fn folder_in(data_dir: &Path) -> PathBuf {
    data_dir.join("sessions")
}

/// The sessions that have files in `folder`, oldest first. Files with other names are not toolgate's.
fn stems(folder: &Path) -> BTreeSet<PathBuf> {
    let mut stems = BTreeSet::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if let Some((stem, LOG | LINK)) = name.to_string_lossy().split_once('.')
            && stem.bytes().all(|it| it.is_ascii_digit() || it == b'-')
        {
            stems.insert(folder.join(stem));
        }
    }
    stems
}

fn is_running(stem: &Path) -> bool {
    let link = File::open(stem.with_extension(LINK));
    link.is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}
