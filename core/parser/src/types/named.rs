//! Enums whose variants go by a name.

use std::fmt::Display;

use super::error::{Error, ErrorKind};

/// Declares an enum whose variants each have one stable name, used in logs, metrics and JSON alike.
#[doc(hidden)]
#[macro_export]
macro_rules! named_enum {
    ($(#[$doc:meta])* $vis:vis enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        $vis enum $name { $($(#[$variant_doc])* #[serde(rename = $text)] $variant,)* }

        impl $name {
            #[allow(dead_code, reason = "not every enum is listed somewhere")]
            pub(crate) const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The stable name.
            $vis fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

/// The one of `all` that `text` names, in any letter case.
pub fn parse_named<T: Copy + Display>(all: &[T], text: &str) -> Result<T, Error> {
    let names: Vec<String> = all.iter().map(T::to_string).collect();
    let found = names
        .iter()
        .position(|name| name.eq_ignore_ascii_case(text.trim()));
    let refusal = || {
        Error::new(
            ErrorKind::InvalidRequest,
            format!("{text:?} is not one of {}", names.join(", ")),
        )
    };
    found.map(|at| all[at]).ok_or_else(refusal)
}
