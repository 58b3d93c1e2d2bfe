//! The Secrets of a GitRepository, under the keys that `flux create secret` writes.

use std::sync::Arc;

use super::fault::{Cause, Fault};
use crate::cluster::Error;
use crate::cluster::secret::Data;
use crate::git::{GitHubApp, Installation, Keyring};
use crate::manifest::NamespacedName;
use crate::net::{Access, Credentials, Proxy, Remote, Tls};

#[derive(Clone, PartialEq)]
pub struct Secret {
    pub name: String,
    pub data: Arc<Data>,
}

impl Secret {
    /// The outcome of reading the Secret at `place`. Without it, the fault has `cause`.
    pub fn found(
        place: &NamespacedName,
        read: Result<Option<Arc<Data>>, Error>,
        cause: Cause,
    ) -> Result<Self, Fault> {
        match read {
            Ok(Some(data)) => Ok(Self { name: place.name.to_string(), data }),
            Ok(None) => Err(cause.because(format!("Secret {place} does not exist"))),
            Err(error) => Err(cause.because(format!("cannot read Secret {place}: {error}"))),
        }
    }

    /// A value as it was meant, whatever editor saved it.
    pub fn text(&self, key: &str) -> Option<String> {
        let text = String::from_utf8_lossy(self.data.get(key)?).replace("\r\n", "\n");
        let text = text.trim_start_matches('\u{feff}').trim_end_matches('\n');
        (!text.is_empty()).then(|| text.to_owned())
    }

    fn required(&self, key: &str) -> Result<String, Fault> {
        self.text(key).ok_or_else(|| self.unusable(format!("the key {key} is missing")))
    }

    fn unusable(&self, problem: impl std::fmt::Display) -> Fault {
        Cause::Authentication.because(format!("Secret {}: {problem}", self.name))
    }

    /// A token comes first. The URL gives the half of a login that the Secret lacks.
    fn http_credentials(&self, of_url: &Credentials) -> Result<Credentials, Fault> {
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

    fn tls(&self) -> Result<Tls, Fault> {
        let identity = match self.text("tls.crt").or(self.text("tls.key")) {
            Some(_) => Some((self.required("tls.crt")?, self.required("tls.key")?)),
            None => None,
        };
        Ok(Tls { authority: self.text("ca.crt").or(self.text("caFile")), identity })
    }

    fn proxy(&self) -> Result<Proxy, Fault> {
        let (username, password) =
            (self.text("username"), self.text("password").unwrap_or_default());
        let login = username.as_deref().map(|username| (username, &*password));
        Proxy::new(self.required("address")?.trim(), login).map_err(|error| self.unusable(error))
    }

    fn github_app(&self) -> Result<GitHubApp, Fault> {
        const ID: &str = "githubAppInstallationID";
        let installation =
            match self.text("githubAppInstallationOwner").filter(|_| self.text(ID).is_none()) {
                Some(owner) => Installation::Owner(owner.trim().into()),
                None => Installation::Id(
                    self.required(ID)?
                        .trim()
                        .parse()
                        .map_err(|_| self.unusable(format!("{ID} is not a number")))?,
                ),
            };
        Ok(GitHubApp {
            id: self.required("githubAppID")?.trim().into(),
            installation,
            private_key: self.required("githubAppPrivateKey")?,
            base_url: self.text("githubAppBaseURL"),
        })
    }

    /// Every value counts, by what it holds and whatever its key is called.
    pub fn keyring(&self) -> Result<Keyring, Fault> {
        let mut keyring = Keyring::default();
        self.data.keys().filter_map(|key| self.text(key)).for_each(|text| keyring.add(&text));
        if keyring.is_empty() {
            return Err(Cause::Keys
                .because(format!("Secret {} holds no OpenPGP or SSH public key", self.name)));
        }
        Ok(keyring)
    }
}

/// All that it takes to reach a repository.
pub struct Login {
    pub url: String,
    pub access: Access,
    /// Issues the credentials, which `access` then lacks.
    pub app: Option<GitHubApp>,
}

impl Login {
    pub fn new(
        url: &str,
        is_github_app: bool,
        secret: Option<Secret>,
        proxy: Option<Secret>,
    ) -> Result<Self, Fault> {
        let access = Access { proxy: proxy.map(|it| it.proxy()).transpose()?, ..Access::default() };
        let mut login = Self { url: url.into(), access, app: None };
        let Some(secret) = secret else { return Ok(login) };
        login.access.tls = secret.tls()?;
        let remote = Remote::new(url, Access::default())?;
        if is_github_app {
            login.app = Some(secret.github_app()?);
        } else if secret.text("githubAppID").is_some() {
            return Err(secret.unusable("it is for a GitHub App, so set spec.provider to github"));
        } else if remote.is_ssh() {
            login.access.credentials = secret.ssh_credentials()?;
        } else {
            login.access.credentials = secret.http_credentials(&remote.access().credentials)?;
        }
        Ok(login)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login(url: &str, is_github_app: bool, entries: &[(&str, &str)]) -> Result<Login, Fault> {
        let data = entries.iter().map(|(key, value)| (key.to_string(), value.as_bytes().into()));
        let secret = Secret { name: "git".into(), data: Arc::new(data.collect()) };
        Login::new(url, is_github_app, Some(secret), None)
    }

    #[test]
    fn a_value_from_a_file_gives_the_same_credentials() {
        let saved = [("username", "\u{feff}me\r\n"), ("password", "two words \n")];
        let expected = Credentials::Basic { username: "me".into(), password: "two words ".into() };
        assert!(
            login("https://git.example/r", false, &saved).unwrap().access.credentials == expected
        );
    }

    #[test]
    fn a_token_comes_first_and_the_url_completes_a_login() {
        let basic = || Credentials::Basic { username: "me".into(), password: "pw".into() };
        for (url, entries, expected) in [
            ("https://me@git.example/r", &[("password", "pw")][..], basic()),
            ("https://other:pw@git.example/r", &[("username", "me")], basic()),
            (
                "https://git.example/r",
                &[("username", "me"), ("bearerToken", "t")],
                Credentials::Bearer("t".into()),
            ),
        ] {
            assert!(login(url, false, entries).unwrap().access.credentials == expected, "{url}");
        }
    }

    #[test]
    fn a_missing_key_is_named() {
        for (url, is_github_app, present, missing) in [
            ("https://git.example/r", false, "password", "username"),
            ("https://git.example/r", false, "tls.crt", "tls.key"),
            ("ssh://git.example/r", false, "identity", "known_hosts"),
            ("ssh://git.example/r", false, "known_hosts", "identity"),
            ("https://git.example/r", true, "githubAppID", "githubAppInstallationID"),
        ] {
            let fault = login(url, is_github_app, &[(present, "1")]).err().unwrap();
            assert_eq!(fault.message, format!("Secret git: the key {missing} is missing"));
        }
    }
}
