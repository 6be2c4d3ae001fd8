//! Authenticates callers, and decides which routes they may use.
//!
//! A gateway with keys serves only their holders. One with no keys listens on loopback and serves
//! any local process, but the routes that show conversations or change the model map need the admin
//! token, if the host has set one.

use std::fmt;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::base::ids::fingerprint;
use crate::config::Settings;
use crate::http::Headers;
use crate::{Error, ErrorKind};

/// The owner and the key's name of every request to a gateway with no keys.
const LOCAL: &str = "local";

/// The secrets that callers may present.
#[derive(Clone)]
pub(super) struct Keys {
    /// As digests. These all have one length, so a comparison reveals nothing of a key's.
    known: Vec<([u8; 32], Caller)>,
    /// Who a request with no known secret is taken for. `None` refuses it.
    unknown: Option<Caller>,
}

#[derive(Clone, Debug)]
pub(super) struct Caller {
    /// Stands for the key in the ledger, and is the same on every replica.
    pub(super) owner: String,
    /// The key's name, under which its use is counted.
    pub(super) name: Arc<str>,
    pub(super) admin: bool,
    /// It has shown neither a key nor the admin token, so it may be any user of the machine.
    pub(super) is_anonymous: bool,
}

impl Keys {
    pub(super) fn new(settings: &Settings) -> Self {
        let mut keys = Self {
            known: Vec::new(),
            unknown: None,
        };
        for key in &*settings.client_keys {
            let caller = Caller {
                owner: fingerprint(&key.secret),
                name: key.name.as_str().into(),
                admin: key.is_admin,
                is_anonymous: false,
            };
            keys.known
                .push((Sha256::digest(&key.secret).into(), caller));
        }
        if keys.known.is_empty() {
            let token = settings.admin_token.as_ref();
            keys.known
                .extend(token.map(|token| (Sha256::digest(token).into(), Caller::local(true))));
            keys.unknown = Some(Caller::local(token.is_none()));
        }
        keys
    }

    /// Whether every request needs a key.
    pub(super) fn required(&self) -> bool {
        self.unknown.is_none()
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = &str> {
        self.known.iter().map(|(_, caller)| caller.owner.as_str())
    }

    pub(super) fn caller(&self, headers: &Headers) -> Result<Caller, Error> {
        // Claude Code sends both fields when two variables are set, and either may be the right one.
        let given: Vec<_> = [bearer_key(headers), headers.get("x-api-key")]
            .into_iter()
            .flatten()
            .map(|key| Sha256::digest(key.trim()))
            .collect();
        // Every pair is compared, so that the time taken does not show which key has matched.
        let mut found = self.unknown.as_ref();
        for (digest, caller) in self.known.iter().rev() {
            for key in &given {
                if bool::from(key[..].ct_eq(digest)) {
                    found = Some(caller);
                }
            }
        }
        found.cloned().ok_or_else(|| {
            let fault = if given.is_empty() {
                "the request has no key"
            } else {
                "the key is wrong"
            };
            let message = format!(
                "{fault}: send one of the gateway's API_KEY values \
                 as `Authorization: Bearer KEY` or `x-api-key: KEY`"
            );
            Error::new(ErrorKind::Authentication, message)
        })
    }
}

impl Caller {
    fn local(admin: bool) -> Self {
        Self {
            owner: LOCAL.into(),
            name: LOCAL.into(),
            admin,
            is_anonymous: !admin,
        }
    }

    /// Refuses a caller that has shown neither a key nor the admin token.
    pub(super) fn identified(self) -> Result<Self, Error> {
        if self.is_anonymous {
            let message = "this needs the admin token, as `Authorization: Bearer TOKEN`: \
                           it is in the file admin-token in DATA_DIR, and in the link that the gateway printed";
            return Err(Error::new(ErrorKind::Authentication, message));
        }
        Ok(self)
    }

    pub(super) fn check_admin(self) -> Result<(), Error> {
        if !self.identified()?.admin {
            let message = "this needs the admin key, which is the first in API_KEY \
                           or has admin = true in the config file";
            return Err(Error::new(ErrorKind::Permission, message));
        }
        Ok(())
    }

    /// The one key whose use this caller may see, or `None` if it may see every key's.
    pub(super) fn visible_key(&self) -> Option<&str> {
        if self.admin { None } else { Some(&self.name) }
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}

fn bearer_key(headers: &Headers) -> Option<&str> {
    match headers.get("authorization")?.trim().split_once(' ')? {
        (scheme, key) if scheme.eq_ignore_ascii_case("bearer") => Some(key),
        _ => None,
    }
}
