//! Every public path, a file for each module. Most of it is checked by compiling.
#![allow(clippy::type_complexity, reason = "signatures are spelt out")]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};

use serde::Serialize;
use serde::de::DeserializeOwned;

macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: fn() = || {
            fn check<T: $($bounds)+>() {}
            check::<$type>();
        };
    };
}

/// Each field can be written and moved out, and has exactly this type.
macro_rules! fields {
    ($type:ty { $($field:ident: $field_type:ty),+ $(,)? }) => {$(
        const _: fn($type, $field_type) -> [$field_type; 1] = |mut value, new| {
            value.$field = new;
            [value.$field]
        };
    )+};
}

macro_rules! variants {
    ($type:ty { $($variant:ident $(($($part:ty),+))?),+ $(,)? }) => {$(
        const _: $(fn($($part),+) ->)? $type = <$type>::$variant;
    )+};
}

/// An enum whose variants have stable names, in this order.
macro_rules! named {
    ($type:ident { $($variant:ident = $name:literal),+ $(,)? }) => {
        #[test]
        #[allow(non_snake_case, reason = "the test is named after its type")]
        fn $type() {
            super::check_names(&[$(($type::$variant, $name)),+], $type::as_str);
        }
    };
}

mod exchange;
mod gateway;
mod http;
mod root;
mod run;

/// Every auto trait.
trait Plain: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Plain for T {}

fn check_names<T>(variants: &[(T, &str)], as_str: fn(T) -> &'static str)
where
    T: Plain + Copy + Debug + Display + Hash + Ord + Serialize + DeserializeOwned,
{
    assert!(
        variants.is_sorted_by_key(|(variant, _)| *variant),
        "{variants:?}"
    );
    for &(variant, name) in variants {
        assert_eq!([as_str(variant), &variant.to_string()], [name; 2]);
        assert_eq!(serde_json::to_value(variant).unwrap(), name);
        assert_eq!(serde_json::from_value::<T>(name.into()).unwrap(), variant);
    }
}
