//! The built-in tasks. They are data, in the two JSON files beside this one.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Deserialize;
use toolgate_parser::named_enum;

use crate::Error;

named_enum! {
    /// Which tasks an evaluation runs. Both sets are of the same kind.
    pub enum TaskSet {
        /// The tasks to report results on. No prompt or rule may be tuned on them.
        Report = "report",
        /// The tasks to try changes on.
        Tuning = "tuning",
    }
}

impl TaskSet {
    pub(super) fn tasks(self) -> Result<Vec<FileTask>, Error> {
        let json = match self {
            Self::Report => include_str!("report.json"),
            Self::Tuning => include_str!("tuning.json"),
        };
        serde_json::from_str(json)
            .map_err(|error| Error::invalid_request(format!("the {self} set is damaged: {error}")))
    }
}

impl FromStr for TaskSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::from_name(text)
    }
}

/// A request that takes a few calls on a folder of short files, and has one right result.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FileTask {
    pub(super) name: String,
    /// The only message that the model gets. There is no system prompt.
    pub(super) request: String,
    /// The text of each file at the start.
    pub(super) files: BTreeMap<String, String>,
    /// The files that must differ at the end, with `None` for one that must be gone.
    pub(super) changes: BTreeMap<String, Option<String>>,
}

impl FileTask {
    /// The text that the file `name` must have at the end, or `None` if it must not exist.
    pub(super) fn wanted(&self, name: &str) -> Option<&String> {
        match self.changes.get(name) {
            Some(changed) => changed.as_ref(),
            None => self.files.get(name),
        }
    }
}
