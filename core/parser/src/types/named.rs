//! The `named_enum!` macro, for enums whose variants have stable text names.

/// Declares an enum whose variants each have one stable name, used in logs, metrics and JSON alike.
///
/// The enum gets `ALL`, `as_str`, `from_name`, `Display` and serde's traits, so the crate that uses
/// this macro must depend on `serde`.
#[macro_export]
macro_rules! named_enum {
    ($(#[$doc:meta])* $vis:vis enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        $vis enum $name { $($(#[$variant_doc])* #[serde(rename = $text)] $variant,)* }

        impl $name {
            /// Every variant, in the order declared.
            $vis const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The variant that `text` names, in any letter case.
            ///
            /// # Errors
            /// When there is none. The message lists the names.
            #[allow(dead_code, reason = "not every enum is read from text")]
            $vis fn from_name(text: &str) -> Result<Self, $crate::Error> {
                let is_named = |variant: &Self| variant.as_str().eq_ignore_ascii_case(text.trim());
                Self::ALL.iter().copied().find(is_named).ok_or_else(|| {
                    let names = [$($text),*].join(", ");
                    $crate::Error::invalid_request(format!("{text:?} is not one of {names}"))
                })
            }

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
