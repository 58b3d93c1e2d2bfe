//! The Secrets of a GitRepository.

use crate::git::{GitHubApp, Installation, Keyring};
use crate::net::{Access, Proxy, Remote};
use crate::source::{Cause, Fault, Secret};

impl Secret {
    pub fn github_app(&self) -> Result<GitHubApp, Fault> {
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
            return Err(Cause::Verification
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
        proxy: Option<Proxy>,
    ) -> Result<Self, Fault> {
        let access = Access { proxy, ..Access::default() };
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
    use std::sync::Arc;

    use super::*;
    use crate::net::Credentials;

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
