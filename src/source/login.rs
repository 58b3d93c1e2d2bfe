//! The Secrets of a source, under the keys that `flux create secret` writes.

use std::sync::Arc;

use super::fault::{Cause, Fault};
use crate::cluster::secret::Data;
use crate::net::{Credentials, Proxy, Tls};
use crate::oci::DockerConfig;

#[derive(Clone, PartialEq, Hash)]
pub struct Secret {
    pub name: String,
    pub data: Arc<Data>,
}

impl Secret {
    /// A value as it was meant, whatever editor saved it.
    pub fn text(&self, key: &str) -> Option<String> {
        let text = String::from_utf8_lossy(self.data.get(key)?).replace("\r\n", "\n");
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\n');
        (!text.is_empty()).then(|| text.to_owned())
    }

    pub fn required(&self, key: &str) -> Result<String, Fault> {
        self.text(key).ok_or_else(|| self.unusable(format!("the key {key} is missing")))
    }

    pub(super) fn unusable(&self, problem: impl std::fmt::Display) -> Fault {
        Cause::Authentication.because(format!("Secret {}: {problem}", self.name))
    }

    /// A token comes first. The URL gives the half of a login that the Secret lacks.
    pub(super) fn http_credentials(&self, of_url: &Credentials) -> Result<Credentials, Fault> {
        let (in_url, password_in_url) = match of_url {
            Credentials::Basic { username, password } => {
                (Some(username.clone()), Some(password.clone()))
            }
            _ => (None, None),
        };
        Ok(match (self.text("bearerToken"), self.text("username"), self.text("password")) {
            (Some(token), ..) => Credentials::Bearer(token.trim().into()),
            (None, None, None) => Credentials::None,
            (None, username, password) => Credentials::Basic {
                username: username.or(in_url).map_or_else(|| self.required("username"), Ok)?,
                password: password.or(password_in_url).unwrap_or_default(),
            },
        })
    }

    pub fn ssh_credentials(&self) -> Result<Credentials, Fault> {
        Ok(Credentials::Ssh {
            identity: self.required("identity")?,
            passphrase: self.text("password"),
            known_hosts: self.required("known_hosts")?,
        })
    }

    pub fn tls(&self) -> Result<Tls, Fault> {
        let identity = match self.text("tls.crt").or(self.text("tls.key")) {
            Some(_) => Some((self.required("tls.crt")?, self.required("tls.key")?)),
            None => self.text("certFile").zip(self.text("keyFile")),
        };
        Ok(Tls {
            authority: self.text("ca.crt").or(self.text("caFile")),
            identity,
            is_unchecked: false,
        })
    }

    /// For a Secret that has no other purpose.
    pub fn required_tls(&self) -> Result<Tls, Fault> {
        Some(self.tls()?)
            .filter(|tls| *tls != Tls::default())
            .ok_or_else(|| self.unusable("it has no ca.crt and no tls.crt"))
    }

    pub(super) fn docker_config(&self) -> Result<DockerConfig, Fault> {
        let text =
            self.text(".dockercfg").map_or_else(|| self.required(".dockerconfigjson"), Ok)?;
        DockerConfig::parse(&text)
            .ok_or_else(|| self.unusable("it is not the JSON of a Docker config"))
    }

    pub fn proxy(&self) -> Result<Proxy, Fault> {
        let (username, password) =
            (self.text("username"), self.text("password").unwrap_or_default());
        let login = username.as_deref().map(|username| (username, &*password));
        Proxy::new(self.required("address")?.trim(), login).map_err(|error| self.unusable(error))
    }
}
