use std::fmt::Debug;

use toolgate_core::http::{Headers, Request};

use super::Plain;

implements!(Headers: Plain + Clone + Default + Eq + FromIterator<(&'static str, String)> + FromIterator<(String, &'static str)> + Debug);
const _: fn(&mut Headers, &str, String) = Headers::push;
const _: fn(&mut Headers, &str, &str) = |headers, name, value| headers.push(name, value);
const _: for<'a> fn(&'a Headers, &str) -> Option<&'a str> = Headers::get;
const _: fn(&Headers) -> Option<(&str, &str)> = |all| all.iter().next();

implements!(Request: Plain + Clone + Debug + Eq);
fields!(Request { method: &'static str, url: String, headers: Headers, body: Vec<u8> });
