//! Reads the value of one setting. Each error says what would have been right.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use http::HeaderName;

use crate::http::{Headers, Uri, host_and_port};
use crate::upstreams::{Pins, Profile, Quirk};

type Parsed<T> = Result<T, String>;

pub(super) fn named<T: Copy + ToString>(all: &'static [T]) -> impl Fn(&str) -> Parsed<T> {
    move |text| {
        all.iter()
            .copied()
            .find(|value| value.to_string().eq_ignore_ascii_case(text))
            .ok_or_else(|| {
                format!(
                    "use one of {}",
                    all.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
                )
            })
    }
}

pub(super) fn boolean(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("use true or false".into()),
    }
}

pub(super) fn within(range: RangeInclusive<usize>) -> impl Fn(&str) -> Parsed<usize> {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            format!(
                "use a whole number from {} to {}",
                range.start(),
                range.end()
            )
        })
    }
}

/// Any whole number is taken, and moved into `range`.
pub(super) fn clamped(range: RangeInclusive<usize>) -> impl Fn(&str) -> Parsed<usize> {
    move |text| {
        let number: i128 = text.parse().map_err(|_| "use a whole number")?;
        Ok(usize::try_from(number.max(0))
            .unwrap_or(usize::MAX)
            .clamp(*range.start(), *range.end()))
    }
}

pub(super) fn tokens(text: &str) -> Parsed<u64> {
    scaled(text, &[("", 1)])
        .ok_or_else(|| "use a number of tokens above zero, such as 32768".into())
}

#[rustfmt::skip]
pub(super) fn size(text: &str) -> Parsed<usize> {
    const UNITS: &[(&str, u64)] = &[
        ("", 1), ("b", 1),
        ("k", 1 << 10), ("kib", 1 << 10), ("kb", 1_000),
        ("m", 1 << 20), ("mib", 1 << 20), ("mb", 1_000_000),
        ("g", 1 << 30), ("gib", 1 << 30), ("gb", 1_000_000_000),
    ];
    let bytes = scaled(text, UNITS).and_then(|bytes| usize::try_from(bytes).ok());
    bytes.ok_or_else(|| "use a size above zero, in bytes or such as 512KiB, 32MiB or 1GiB".into())
}

pub(super) fn duration(text: &str) -> Parsed<Duration> {
    const UNITS: &[(&str, u64)] = &[
        ("ms", 1),
        ("", 1_000),
        ("s", 1_000),
        ("m", 60_000),
        ("min", 60_000),
        ("h", 3_600_000),
    ];
    let millis = scaled(text, UNITS).map(Duration::from_millis);
    millis
        .ok_or_else(|| "use a time above zero, in seconds or such as 500ms, 30s, 10m or 1h".into())
}

pub(super) fn address(text: &str) -> Parsed<SocketAddr> {
    let text = text.to_ascii_lowercase();
    match text.strip_prefix("localhost:").unwrap_or(&text).parse() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text
            .parse()
            .map_err(|_| "use an IP address and a port, such as 127.0.0.1:3000".into()),
    }
}

/// The base that the dialect's paths are added to, and the query. A pasted endpoint is shortened to the base.
pub(super) fn base_url(text: &str, profile: &Profile) -> Parsed<(String, Option<String>)> {
    let advice = "use an http:// or https:// URL, or a host and port such as localhost:8080";
    if text.contains('#')
        || text
            .split('?')
            .next()
            .is_some_and(|base| base.contains('@'))
    {
        return Err("leave out the user, password and fragment; a key belongs in UPSTREAM_API_KEY, or in a config file's key_env".into());
    }
    if !text.is_ascii() {
        return Err(advice.into());
    }
    let url = with_scheme(text).parse::<Uri>().map_err(|_| advice)?;
    let scheme = url
        .scheme_str()
        .filter(|scheme| matches!(*scheme, "http" | "https"))
        .ok_or(advice)?;
    let authority = url
        .authority()
        .filter(|authority| host_and_port(authority).is_some())
        .ok_or(advice)?;
    let path = match url.path().trim_end_matches('/') {
        "" => profile.usual_path,
        path => profile
            .endpoint_paths
            .iter()
            .fold(path, |path, end| path.trim_end_matches(end)),
    };
    Ok((
        format!("{scheme}://{authority}{path}"),
        url.query().filter(|it| !it.is_empty()).map(str::to_owned),
    ))
}

/// Adds the scheme to `host:port`. With no port it is not guessed, since plain HTTP to a hosted API
/// would expose the key.
fn with_scheme(text: &str) -> String {
    let authority = text.split(['/', '?']).next().unwrap_or_default();
    let port = authority.rsplit_once(':').map(|(_, port)| port.parse());
    match port {
        Some(Ok(443_u16)) => format!("https://{text}"),
        Some(Ok(_)) => format!("http://{text}"),
        _ => text.into(),
    }
}

/// One field on each line, or with commas between them. A comma that no name follows is part of a value.
pub(super) fn headers(text: &str) -> Parsed<Headers> {
    let mut fields: Vec<(HeaderName, String)> = Vec::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        for (at, piece) in line.split(',').enumerate() {
            let field = piece
                .split_once([':', '='])
                .and_then(|(name, value)| Some((name.trim().parse().ok()?, value)));
            match (field, fields.last_mut()) {
                (Some((name, value)), _) => fields.push((name, value.into())),
                (None, Some((_, value))) if at > 0 => value.extend([",", piece]),
                (None, _) => return Err("write each field as name: value".into()),
            }
        }
    }
    fields
        .iter()
        .map(|(name, value)| header(name.as_str(), value))
        .collect()
}

pub(super) fn header(name: &str, value: &str) -> Parsed<(HeaderName, String)> {
    const OWN: [&str; 5] = [
        "host",
        "content-length",
        "content-type",
        "transfer-encoding",
        "connection",
    ];
    let name: HeaderName = name
        .parse()
        .map_err(|_| "use a field name of letters, digits and dashes")?;
    if OWN.contains(&name.as_str()) {
        return Err(format!("toolgate sets {name} itself"));
    }
    match key(value.trim()) {
        Ok(value) => Ok((name, value)),
        Err(_) => Err(format!("the value of {name} must be printable ASCII")),
    }
}

/// Quirks with commas between them. One with a minus in front is never applied.
pub(super) fn pins(text: &str) -> Parsed<Pins> {
    let mut pins = Pins::default();
    for name in text
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
    {
        match name.strip_prefix('-') {
            Some(name) => pins.off |= named(Quirk::ALL)(name)?,
            None => pins.on |= named(Quirk::ALL)(name)?,
        }
    }
    Ok(pins)
}

/// Origins with commas or spaces between them, each rewritten as a browser sends it.
pub(super) fn origins(text: &str) -> Parsed<Vec<String>> {
    let listed = text.split(|it: char| it == ',' || it.is_whitespace());
    listed.filter(|it| !it.is_empty()).map(origin).collect()
}

fn origin(text: &str) -> Parsed<String> {
    if text == "*" {
        return Ok(text.into());
    }
    let advice = "write each origin as a scheme, a host and any port, with no path and no pattern, \
                  such as http://localhost:5173";
    let url: Uri = text.to_ascii_lowercase().parse().map_err(|_| advice)?;
    let scheme = url.scheme_str().ok_or(advice)?;
    let (host, port) = url.authority().and_then(host_and_port).ok_or(advice)?;
    if url.path() != "/" || text.contains(['*', '?', '#']) {
        return Err(advice.into());
    }
    Ok(match (scheme, port) {
        (_, None) | ("http", Some(80)) | ("https", Some(443)) => format!("{scheme}://{host}"),
        (_, Some(port)) => format!("{scheme}://{host}:{port}"),
    })
}

pub(super) fn redis_url(text: &str) -> Parsed<String> {
    match text.split_once("://") {
        Some(("redis" | "rediss" | "redis+unix" | "unix", rest)) if !rest.is_empty() => {
            Ok(text.to_owned())
        }
        _ => Err("use a URL such as redis://127.0.0.1:6379".into()),
    }
}

pub(super) fn key(text: &str) -> Parsed<String> {
    if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err("a key goes in an HTTP header, so it must be printable ASCII".into());
    }
    Ok(text.to_owned())
}

pub(super) fn keys(text: &str) -> Parsed<Vec<String>> {
    let listed = text.split(',').map(str::trim).filter(|one| !one.is_empty());
    let keys = listed.map(key).collect::<Parsed<Vec<_>>>()?;
    if keys.is_empty() {
        Err("it lists no key".into())
    } else {
        Ok(keys)
    }
}

/// A whole number above zero, times its unit.
fn scaled(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let (_, factor) = units
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))?;
    number
        .parse::<u64>()
        .ok()?
        .checked_mul(*factor)
        .filter(|&value| value > 0)
}
