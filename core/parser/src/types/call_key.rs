//! The one definition of "the same call". It uses only the `json` module.

use super::event::Call;
use crate::json::{self, DEEPEST_JSON};

/// Equal for two calls that name the same tool and have equal JSON arguments.
///
/// Whitespace, the order of keys and the way a string is escaped make no difference. Arguments
/// that are not valid JSON are compared as written.
///
/// ```
/// use toolgate_parser::CallKey;
///
/// let key = CallKey::new("Read", r#"{"path": "a", "limit": 1}"#);
/// assert_eq!(key, CallKey::new("Read", r#"{"limit":1,"path":"\u0061"}"#));
/// assert_ne!(key, CallKey::new("Read", r#"{"path": "a", "limit": 2}"#));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallKey {
    name: String,
    arguments: String,
}

impl CallKey {
    /// The key of a call to the tool `name` with these `arguments`.
    pub fn new(name: &str, arguments: &str) -> Self {
        let arguments = if json::is_valid(arguments, DEEPEST_JSON) {
            json::canonical(arguments)
        } else {
            arguments.to_owned()
        };
        Self {
            name: name.to_owned(),
            arguments,
        }
    }
}

impl Call {
    /// What makes it the same call as another.
    pub fn key(&self) -> CallKey {
        CallKey::new(&self.name, &self.arguments)
    }
}
