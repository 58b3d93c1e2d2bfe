//! Logins in the form of Docker's `config.json`.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use serde::Deserialize;
use serde_json::Value;

use super::Name;
use super::name::usual_host;
use crate::net::Credentials;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Login {
    pub credentials: Credentials,
    /// To be exchanged for a token.
    pub refresh_token: Option<String>,
}

#[derive(Clone, Default)]
pub struct DockerConfig(Vec<(String, Entry)>);

#[derive(Clone, Deserialize)]
struct Entry {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
    identitytoken: Option<String>,
    registrytoken: Option<String>,
}

impl DockerConfig {
    /// It gives no reason for a failure, since that could quote a value.
    pub fn parse(text: &str) -> Option<Self> {
        let config: Value = serde_json::from_str(text).ok()?;
        let entries =
            BTreeMap::<String, Entry>::deserialize(config.get("auths").unwrap_or(&config));
        Some(Self(entries.ok()?.into_iter().collect()))
    }

    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// That of the longest address which fits, and of those the first.
    pub fn login_for(&self, name: &Name) -> Login {
        let fitting =
            self.0.iter().rev().filter_map(|(address, it)| Some((fit(address, name)?, it)));
        fitting.max_by_key(|(fit, _)| *fit).map(|(_, entry)| entry.login()).unwrap_or_default()
    }
}

/// How closely an address of the config names the repository, if at all.
fn fit(address: &str, name: &Name) -> Option<(usize, bool)> {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest).to_lowercase();
    let mut parts = address.split('/').filter(|part| !part.is_empty()).peekable();
    let host = usual_host(parts.next()?);
    parts.next_if(|part| matches!(*part, "v1" | "v2"));
    let (path, own): (Vec<_>, Vec<_>) = (parts.collect(), name.path.split('/').collect());
    let labels = |host| str::split_inclusive(host, ['.', ':']);
    let is_same_host = labels(host).count() == labels(&name.host).count()
        && labels(host)
            .zip(labels(&name.host))
            .all(|(it, own)| it == own || (it == "*." && own.ends_with('.')));
    (is_same_host && own.starts_with(&path)).then_some((path.len(), !host.contains('*')))
}

impl Entry {
    fn login(&self) -> Login {
        let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
        let decoded = given(&self.auth).and_then(|auth| {
            let text = BASE64_STANDARD_NO_PAD.decode(auth.trim().trim_end_matches('=')).ok()?;
            let text = String::from_utf8_lossy(&text);
            let (username, password) = text.trim_end_matches(['\r', '\n']).split_once(':')?;
            Some((username.into(), password.into()))
        });
        let credentials = match (
            given(&self.registrytoken),
            decoded.or(given(&self.username).zip(given(&self.password))),
        ) {
            (Some(token), _) => Credentials::Bearer(token),
            (None, Some((username, password))) => Credentials::Basic { username, password },
            (None, None) => Credentials::None,
        };
        Login { credentials, refresh_token: given(&self.identitytoken) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_goes_only_to_the_address_that_it_is_for() {
        let entry = |user| serde_json::json!({"username": user, "password": "p"});
        let config = serde_json::json!({"auths": {
            "https://index.docker.io/v1/": {"auth": "aHViOnA6cQo="},
            "r.example": entry("host"), "r.example/team": entry("team"),
            "*.r.example": entry("any"), "eu.r.example": entry("eu"), "r.example:5000": entry("port"),
        }});
        let config = DockerConfig::parse(&config.to_string()).unwrap();
        for (address, expected) in [
            ("docker.io/nginx", "hub p:q"),
            ("registry-1.docker.io/team/app", "hub p:q"),
            ("r.example/team/app", "team p"),
            ("r.example/teammate", "host p"),
            ("eu.r.example/app", "eu p"),
            ("us.r.example/app", "any p"),
            ("r.example:5000/app", "port p"),
            ("r.example:5001/app", ""),
            ("a.b.r.example/app", ""),
            ("r.example.org/app", ""),
        ] {
            let found = match config
                .login_for(&Name::parse(&format!("oci://{address}")).unwrap())
                .credentials
            {
                Credentials::Basic { username, password } => format!("{username} {password}"),
                _ => String::new(),
            };
            assert_eq!(found, expected, "{address}");
        }
    }
}
