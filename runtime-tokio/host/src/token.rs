//! The admin token, which guards the dashboard's routes on a gateway that has no keys.
//!
//! It is kept in a file that only its owner can read. So the dashboard's link stays the same
//! across restarts, and that user's scripts can read it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;
use toolgate_core::cli;
use toolgate_core::gateway::Settings;

use crate::Error;

const FILE_NAME: &str = "admin-token";
const SECRET_BYTES: usize = 24;
/// A shorter text in the file is not taken for a token, since it could be guessed.
const SHORTEST_TOKEN: usize = 16;

/// Gives `settings` the admin token in `DATA_DIR`, and creates that file if need be. It does
/// nothing if the gateway has keys. If the file cannot be had, the token lasts for this process.
///
/// # Errors
/// When the system gives no random bytes.
pub fn require_admin_token(settings: &mut Settings) -> Result<(), Error> {
    if cli::admin_key(settings).is_some() {
        return Ok(());
    }
    let mut token = new_secret()?;
    if let Some(folder) = &settings.data_dir {
        match read_or_create(folder, &token) {
            Ok(stored) => token = stored,
            Err(error) => tracing::warn!(
                "cannot keep the admin token in {}, so it changes at each start: {error}",
                folder.display()
            ),
        }
    }
    settings.set_admin_token(token);
    Ok(())
}

/// A random key or token, in hexadecimal.
///
/// # Errors
/// When the system gives no random bytes.
pub fn new_secret() -> Result<String, Error> {
    let mut bytes = [0; SECRET_BYTES];
    getrandom::fill(&mut bytes).map_err(|error| Error::new(format!("no random bytes: {error}")))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

fn read_or_create(folder: &Path, new_token: &str) -> io::Result<String> {
    let path = folder.join(FILE_NAME);
    let existed = path.exists();
    if existed && let Some(token) = read(&path)? {
        return Ok(token);
    }
    fs::create_dir_all(folder)?;
    // A temporary file can be read only by its owner from the start.
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{new_token}")?;
    if existed {
        file.persist(&path)?;
    } else if let Err(failure) = file.persist_noclobber(&path) {
        // Another gateway on this folder may have been faster, and then both use its token.
        return read(&path).ok().flatten().ok_or(failure.error);
    }
    Ok(new_token.to_owned())
}

/// `None` if the file must be replaced, because it holds no token or others may have read it.
fn read(path: &Path) -> io::Result<Option<String>> {
    let mut file = File::open(path)?;
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&file.metadata()?) & 0o077 != 0 {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let token = text.trim();
    let fits_a_link = token
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if token.len() < SHORTEST_TOKEN || !fits_a_link {
        return Ok(None);
    }
    Ok(Some(token.to_owned()))
}
