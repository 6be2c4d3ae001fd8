//! The settings file and recordings. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use toolgate_core::gateway::{StoreReply, StoreRequest};

/// Starts the name of each temporary file, so that those which a killed process left can be found.
const TEMPORARY_PREFIX: &str = ".toolgate-tmp-";
/// An empty temporary file may be one that its writer is about to lock, unless it is this old.
const ABANDONED_AFTER: Duration = Duration::from_secs(10);

/// Carries out a request to the file store. Any other request fails.
pub fn store(request: &StoreRequest) -> StoreReply {
    let outcome = match request {
        StoreRequest::ReadFile(path) => read(path).map(StoreReply::File),
        StoreRequest::UpdateFile(change) => {
            update(&change.path, |current| change.apply(current)).map(|()| StoreReply::Saved)
        }
        _ => Err(io::Error::other("this runtime has only the file store")),
    };
    outcome.unwrap_or_else(|error| StoreReply::Failed(error.to_string()))
}

/// The contents of the file at `path`, or `None` if there is none.
///
/// # Errors
/// When it cannot be read.
pub fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Replaces the file at `path` with what `change` makes of its contents, while no other writer can.
///
/// # Errors
/// When the file cannot be read or written, or `change` fails. The file is then left as it is.
pub fn update(
    path: &Path,
    change: impl FnOnce(Option<&[u8]>) -> Result<Vec<u8>, toolgate_core::Error>,
) -> io::Result<()> {
    // A file that is a link, as into a dotfiles repository, must remain one.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    fs::create_dir_all(folder_of(&path))?;
    // The file itself cannot carry the lock, since each save replaces it. Windows enforces a lock, so a file
    // that another process has locked must not be truncated.
    let lock = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path.with_added_extension("lock"))?;
    lock.lock()?;
    let contents = change(read(&path)?.as_deref()).map_err(io::Error::other)?;
    remove_abandoned(folder_of(&path));
    replace(&path, &contents)
}

pub(crate) fn record(path: &Path, contents: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder_of(path))?;
    replace(path, contents)
}

/// Fails now if a recording could not be saved in `folder` later.
pub(crate) fn prepare_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    remove_abandoned(folder);
    tempfile::tempfile_in(folder).map(drop)
}

/// Readers see the old contents or the new, whole. Only the owner may read the new file.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        .tempfile_in(folder_of(path))?;
    // The lock tells other processes that the file is in use. Some file systems have no locks, and
    // there `remove_abandoned` removes nothing.
    let _ = file.as_file().lock();
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    // Windows would keep readers out of a locked file.
    let _ = file.persist(path)?.unlock();
    Ok(())
}

/// Removes the temporary files of processes that were killed while they wrote.
fn remove_abandoned(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_ours = entry
            .file_name()
            .to_string_lossy()
            .starts_with(TEMPORARY_PREFIX);
        if is_ours && is_abandoned(&entry).unwrap_or(false) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn is_abandoned(entry: &fs::DirEntry) -> io::Result<bool> {
    let about = entry.metadata()?;
    let age = about.modified()?.elapsed().unwrap_or_default();
    if !about.is_file() || about.len() == 0 && age < ABANDONED_AFTER {
        return Ok(false);
    }
    Ok(File::open(entry.path())?.try_lock().is_ok())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_temporary_files_of_a_dead_writer_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let [abandoned, in_use, just_made, foreign] = [
            ".toolgate-tmp-a",
            ".toolgate-tmp-b",
            ".toolgate-tmp-c",
            ".tmpABCDEF",
        ]
        .map(|name| folder.path().join(name));
        for path in [&abandoned, &in_use, &foreign] {
            fs::write(path, "{").unwrap();
        }
        fs::write(&just_made, "").unwrap();
        let writer = File::open(&in_use).unwrap();
        writer.lock().unwrap();
        prepare_folder(folder.path()).unwrap();
        assert_eq!(
            [abandoned, in_use, just_made, foreign].map(|path| path.exists()),
            [false, true, true, true]
        );
    }
}
