//! Reads an upstream's answer whose status is not 200.

pub(crate) use toolgate_parser::internal::from_frame;
use toolgate_parser::internal::{from_status, tidy, whole_seconds};

use crate::http::Headers;
use crate::{Error, ErrorKind};

pub(crate) fn from_response(status: u16, headers: &Headers, body: &[u8]) -> Error {
    if !(400..600).contains(&status) {
        return misdirected(status, headers);
    }
    let mut error = from_status(status, &String::from_utf8_lossy(body));
    error.retry_after = retry_after(headers).or(error.retry_after);
    error.permanent |= headers.get("x-should-retry") == Some("false");
    error
}

/// Redirects are not followed, since the key would go with them.
fn misdirected(status: u16, headers: &Headers) -> Error {
    let place = headers
        .get("location")
        .and_then(|url| url.split(['?', '#']).next());
    let redirect = place
        .map(|url| format!(", a redirect to {}", tidy(url)))
        .unwrap_or_default();
    let message = format!("the upstream answered {status}{redirect}; check UPSTREAM_URL");
    Error::new(ErrorKind::Upstream, message).into_permanent()
}

fn retry_after(headers: &Headers) -> Option<u64> {
    let number = |name| headers.get(name)?.trim().parse::<f64>().ok();
    let date = |name| httpdate::parse_http_date(headers.get(name)?).ok();
    // Measured against the upstream's own clock, so that a skew does not count.
    let until_date = || {
        Some(
            date("retry-after")?
                .duration_since(date("date")?)
                .unwrap_or_default()
                .as_secs_f64(),
        )
    };
    let millis = number("retry-after-ms").map(|millis| millis / 1000.0);
    whole_seconds(
        millis
            .or_else(|| number("retry-after"))
            .or_else(until_date)?,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_is_read_in_every_form() {
        let wait = |fields: &[(&str, &str)]| {
            from_response(429, &fields.iter().copied().collect(), b"").retry_after
        };
        assert_eq!(wait(&[("Retry-After", " 7 ")]), Some(7));
        assert_eq!(
            wait(&[("retry-after", "7"), ("retry-after-ms", "1500")]),
            Some(2)
        );
        let dates = [
            ("retry-after", "Fri, 25 Dec 2026 12:01:30 GMT"),
            ("date", "Fri, 25 Dec 2026 12:00:00 GMT"),
        ];
        assert_eq!(wait(&dates), Some(90));
        for nonsense in ["soon", "-1", "NaN", "inf"] {
            assert_eq!(wait(&[("retry-after", nonsense)]), None, "{nonsense}");
        }
    }

    #[test]
    fn a_redirect_names_its_target_without_the_query() {
        let headers = [("location", "https://example.com/v1?token=secret")]
            .into_iter()
            .collect();
        let error = from_response(308, &headers, b"");
        assert_eq!(error.status, 502);
        assert_eq!(
            error.message,
            "the upstream answered 308, a redirect to https://example.com/v1; check UPSTREAM_URL"
        );
    }
}
