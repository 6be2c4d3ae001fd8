//! The file that keeps the model which the user picked for each server. It uses only `serde`.
//!
//! ```json
//! {"version": 1, "models": {"http://127.0.0.1:11434/v1": "qwen3-coder:30b"}}
//! ```

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Error;

const VERSION: u64 = 1;

/// The user's choices.
#[derive(Debug, Serialize, Deserialize)]
pub struct Remembered {
    version: u64,
    /// By the server's base URL, which never has a query or a password.
    #[serde(default)]
    models: BTreeMap<String, String>,
    /// Members that a later release has added.
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Remembered {
    /// The file's name in `DATA_DIR`.
    pub const FILE_NAME: &str = "chosen-models.json";

    /// Reads the file's contents, which are `None` if it does not exist.
    ///
    /// # Errors
    /// When it is damaged or from a newer version. It must then be left as it is.
    pub fn read(contents: Option<&[u8]>) -> Result<Self, Error> {
        let Some(contents) = contents else {
            return Ok(Self {
                version: VERSION,
                models: BTreeMap::new(),
                others: Map::new(),
            });
        };
        let damaged = |error| Error::invalid_request(format!("it is damaged: {error}"));
        let contents = contents.strip_prefix(b"\xef\xbb\xbf").unwrap_or(contents);
        let file: Value = serde_json::from_slice(contents).map_err(damaged)?;
        match file["version"].as_u64() {
            Some(version) if version != VERSION => Err(Error::invalid_request(format!(
                "it has version {version}, and this toolgate reads version {VERSION}"
            ))),
            _ => serde_json::from_value(file).map_err(damaged),
        }
    }

    /// The model that was picked for the server at `url`.
    pub fn model(&self, url: &str) -> Option<&str> {
        self.models.get(&server_key(url)).map(String::as_str)
    }

    /// The file's contents with `model` as the choice for the server at `url`.
    pub fn with_model(mut self, url: &str, model: &str) -> Vec<u8> {
        self.models.insert(server_key(url), model.into());
        let json = serde_json::to_string_pretty(&self).unwrap_or_default();
        format!("{json}\n").into_bytes()
    }
}

/// A server that was found once and named `localhost` another time is the same.
fn server_key(url: &str) -> String {
    url.to_ascii_lowercase()
        .replacen("://localhost:", "://127.0.0.1:", 1)
}
