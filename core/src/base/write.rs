//! Writes JSON straight into a buffer, from values and from pieces that are JSON already.

/// Appends each piece to a `Vec<u8>`. Byte strings are syntax and `&str` is always quoted and
/// escaped, so a model's text cannot become syntax by mistake.
macro_rules! put {
    ($out:expr, $($piece:expr),+ $(,)?) => {{
        let out: &mut Vec<u8> = $out;
        $($crate::base::write::ToJson::put(&$piece, out);)+
    }};
}

/// Members of an object, each `key: value` or `..more_members`. One whose value is `None` is left out.
macro_rules! members {
    () => { b"" };
    (..$more:expr $(, $($rest:tt)*)?) => { ($more, $crate::base::write::members!($($($rest)*)?)) };
    ($key:tt: $value:expr $(, $($rest:tt)*)?) => {
        ($crate::base::write::member($key, $value), $crate::base::write::members!($($($rest)*)?))
    };
}

/// An object of such [`members`].
macro_rules! object {
    ($($members:tt)*) => { (b"{", ($crate::base::write::members!($($members)*), b"}")) };
}
pub(crate) use {members, object, put};

pub(crate) const NULL: &[u8] = b"null";

/// A piece of JSON. `None` writes nothing, which is how an optional member is left out.
pub(crate) trait ToJson {
    fn put(&self, out: &mut Vec<u8>);

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.put(&mut bytes);
        bytes
    }

    fn to_json(&self) -> String {
        String::from_utf8_lossy(&self.to_bytes()).into_owned()
    }
}

/// Each row is a type's parameters, the type, and how a value of it is written.
macro_rules! to_json {
    ($([$($generics:tt)*] $type:ty: |$value:pat_param, $out:ident| $write:expr;)*) => {$(
        impl<$($generics)*> $crate::base::write::ToJson for $type {
            #[inline]
            fn put(&self, $out: &mut Vec<u8>) {
                let $value = self;
                $write
            }
        }
    )*};
}
pub(crate) use to_json;

to_json! {
    [] [u8]: |syntax, out| out.extend_from_slice(syntax);
    [const N: usize] [u8; N]: |syntax, out| out.extend_from_slice(syntax);
    [] Vec<u8>: |syntax, out| out.extend_from_slice(syntax);
    [] str: |text, out| toolgate_parser::json::write_string(out, text);
    [] String: |text, out| toolgate_parser::json::write_string(out, text);
    [] u64: |number, out| scalar(out, number);
    [] bool: |flag, out| scalar(out, flag);
    [T: ToJson + ?Sized] &T: |piece, out| T::put(piece, out);
    [T: ToJson] Option<T>: |piece, out| if let Some(piece) = piece { piece.put(out) };
    [A: ToJson, B: ToJson] (A, B): |(first, second), out| put!(out, first, second);
    [F: Fn(&mut Vec<u8>)] Deferred<F>: |Deferred(write), out| write(out);
}

fn scalar(out: &mut Vec<u8>, value: &impl serde::Serialize) {
    // Writing to a vector cannot fail.
    let _ = serde_json::to_writer(out, value);
}

struct Deferred<F>(F);

/// The piece that `write` writes, for one whose form depends on a `match`.
pub(crate) fn written(write: impl Fn(&mut Vec<u8>)) -> impl ToJson {
    Deferred(write)
}

pub(crate) fn member(key: impl ToJson, value: impl ToJson) -> impl ToJson {
    separated((key, b":"), value)
}

/// The items of an array, without its brackets.
pub(crate) fn items(values: impl Iterator<Item: ToJson> + Clone) -> impl ToJson {
    written(move |out| {
        for value in values.clone() {
            separated(b"", value).put(out);
        }
    })
}

pub(crate) fn list(values: impl Iterator<Item: ToJson> + Clone) -> impl ToJson {
    (b"[", (items(values), b"]"))
}

/// One string, from pieces that are escaped already.
pub(crate) fn escaped<'a>(pieces: impl IntoIterator<Item = &'a str> + Clone) -> impl ToJson {
    let inside = written(move |out| {
        for piece in pieces.clone() {
            piece.as_bytes().put(out);
        }
    });
    (b"\"", (inside, b"\""))
}

/// JSON text made fit for an SSE line. In valid JSON a line break can only be white space.
pub(crate) fn one_line(json: impl ToJson) -> impl ToJson {
    written(move |out| {
        let start = out.len();
        json.put(out);
        for byte in out.iter_mut().skip(start) {
            if matches!(byte, b'\r' | b'\n') {
                *byte = b' ';
            }
        }
    })
}

/// Writes `lead` and `value`, after a comma if one is needed. Writes nothing if `value` is empty.
pub(crate) fn separated(lead: impl ToJson, value: impl ToJson) -> impl ToJson {
    written(move |out| {
        let start = out.len();
        if !matches!(out.last(), Some(b'{' | b'[' | b',')) {
            out.push(b',');
        }
        lead.put(out);
        let value_at = out.len();
        value.put(out);
        if out.len() == value_at {
            out.truncate(start);
        }
    })
}
