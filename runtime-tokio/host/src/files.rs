//! The settings file and recordings. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;
use toolgate_core::gateway::{FileUpdate, StoreReply, StoreRequest};

/// Carries out a request to the file store. Any other request fails.
pub fn store(request: &StoreRequest) -> StoreReply {
    let outcome = match request {
        StoreRequest::ReadFile(path) => read(path).map(StoreReply::File),
        StoreRequest::UpdateFile(update) => apply(update).map(|()| StoreReply::Saved),
        _ => Err(io::Error::other("this runtime has only the file store")),
    };
    outcome.unwrap_or_else(|error| StoreReply::Failed(error.to_string()))
}

fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn apply(update: &FileUpdate) -> io::Result<()> {
    // A file that is a link, as into a dotfiles repository, must stay one.
    let path = fs::canonicalize(&update.path).unwrap_or_else(|_| update.path.clone());
    fs::create_dir_all(folder_of(&path))?;
    // The file itself cannot carry the lock, since each save replaces it. Windows enforces a lock, so a file
    // that another process has locked must not be truncated.
    let lock = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path.with_added_extension("lock"))?;
    lock.lock()?;
    let contents = update
        .apply(read(&path)?.as_deref())
        .map_err(io::Error::other)?;
    replace(&path, &contents)
}

pub(crate) fn record(path: &Path, contents: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder_of(path))?;
    replace(path, contents)
}

/// Fails now if a recording could not be saved in `folder` later.
pub(crate) fn check_writable(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    tempfile::tempfile_in(folder).map(drop)
}

/// Readers see the old contents or the new, whole. Only the owner may read the new file.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(folder_of(path))?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}
