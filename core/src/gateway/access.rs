//! Who may ask.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::base::ids::fingerprint;
use crate::config::Settings;
use crate::http::{Headers, host_and_port};
use crate::{Error, ErrorKind};

/// The clients' keys, as digests: these have one length, so a comparison tells nothing of a key's.
#[derive(Clone)]
pub(super) struct Keys(Vec<([u8; 32], Caller)>);

#[derive(Clone, Debug)]
pub(super) struct Caller {
    /// Stands for the key in the ledger, and is the same on every replica.
    pub(super) owner: String,
    /// For the counts of what it uses.
    pub(super) name: Arc<str>,
    pub(super) admin: bool,
}

impl Keys {
    pub(super) fn new(settings: &Settings) -> Self {
        let entries = settings.client_keys.iter().map(|key| {
            let caller = Caller {
                owner: fingerprint(&key.secret),
                name: key.name.as_str().into(),
                admin: key.is_admin,
            };
            (Sha256::digest(&key.secret).into(), caller)
        });
        Self(entries.collect())
    }

    pub(super) fn required(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, caller)| caller.owner.as_str())
    }

    /// With no keys, anyone on this machine is the admin, but no web page that they visit.
    pub(super) fn check_site(&self, headers: &Headers) -> Result<(), Error> {
        let (host, origin) = (headers.get("host"), headers.get("origin"));
        let field = match (host.map(loopback_port), origin) {
            _ if self.required() => return Ok(()),
            (Some(None), _) => "Host",
            (_, None) => return Ok(()),
            (Some(port), Some(origin))
                if origin
                    .split_once("://")
                    .and_then(|(_, at)| loopback_port(at))
                    == port =>
            {
                return Ok(());
            }
            (_, Some(_)) => "Origin",
        };
        let message = format!(
            "the request's {field} is not this gateway's; set API_KEY to serve other sites"
        );
        Err(Error::new(ErrorKind::Permission, message))
    }

    pub(super) fn caller(&self, headers: &Headers) -> Result<Caller, Error> {
        if !self.required() {
            return Ok(Caller {
                owner: "local".into(),
                name: "local".into(),
                admin: true,
            });
        }
        let bearer = headers
            .get("authorization")
            .and_then(|value| value.trim().split_once(' '));
        let bearer = bearer
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, key)| key);
        // Claude Code sends both fields when two variables are set, and either may be the right one.
        let given: Vec<_> = bearer
            .into_iter()
            .chain(headers.get("x-api-key"))
            .map(|key| Sha256::digest(key.trim()))
            .collect();
        let mut found = None;
        for (digest, caller) in self.0.iter().rev() {
            if given
                .iter()
                .fold(false, |any, key| any | bool::from(key[..].ct_eq(digest)))
            {
                found = Some(caller);
            }
        }
        found.cloned().ok_or_else(|| {
            let fault = if given.is_empty() { "the request has no key" } else { "the key is wrong" };
            let advice =
                "send one of the gateway's API_KEY values as `Authorization: Bearer KEY` or `x-api-key: KEY`";
            Error::new(ErrorKind::Authentication, format!("{fault}: {advice}"))
        })
    }
}

impl Caller {
    pub(super) fn check_admin(&self) -> Result<(), Error> {
        match self.admin {
            true => Ok(()),
            false => Err(Error::new(
                ErrorKind::Permission,
                "this needs the admin key, which is the first in API_KEY or has admin = true in the config file",
            )),
        }
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}

/// The port, if any, of an authority that can only mean this machine.
fn loopback_port(authority: &str) -> Option<Option<u16>> {
    let authority = authority.parse().ok()?;
    let (host, port) = host_and_port(&authority)?;
    let address = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
        .unwrap_or(host);
    let loopback = address
        .parse::<IpAddr>()
        .is_ok_and(|address| address.to_canonical().is_loopback());
    (loopback || host.eq_ignore_ascii_case("localhost")).then_some(port)
}
