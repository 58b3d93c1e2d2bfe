//! Trades the private key of a GitHub App for a token of one of its installations.

use std::io::Read;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use chrono::{DateTime, TimeDelta, Utc};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::net::http::{Answer, request};
use crate::net::{Access, Credentials, Deadline, Error, Remote};

const LONGEST_ANSWER: u64 = 1 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Clone, PartialEq)]
pub struct GitHubApp {
    pub id: String,
    pub installation: Installation,
    pub private_key: String,
    /// The API of a GitHub Enterprise server.
    pub base_url: Option<String>,
}

#[derive(Clone, PartialEq)]
pub enum Installation {
    Id(u64),
    /// The organization or user that installed the App.
    Owner(String),
}

#[derive(Deserialize)]
pub struct Token {
    token: String,
    expires_at: DateTime<Utc>,
}

impl Token {
    /// Whether it will outlast a fetch.
    pub fn is_fresh(&self) -> bool {
        self.expires_at - Utc::now() > TimeDelta::minutes(10)
    }

    pub fn text(&self) -> &str {
        &self.token
    }

    pub fn credentials(&self) -> Credentials {
        Credentials::Basic { username: "x-access-token".into(), password: self.token.clone() }
    }
}

impl GitHubApp {
    /// `access` gives the proxy and the certificates for GitHub's API.
    pub fn token(&self, access: &Access, deadline: &Deadline) -> Result<Token, Error> {
        let access =
            Access { credentials: Credentials::Bearer(self.assertion()?), ..access.clone() };
        let api =
            Remote::new(self.base_url.as_deref().unwrap_or("https://api.github.com"), access)?;
        self.installation_id(&api, deadline)
            .and_then(|id| {
                call(&api, Method::POST, &format!("app/installations/{id}/access_tokens"), deadline)
            })
            .map_err(|error| {
                Error::Authentication(format!("{api} gave the GitHub App no token: {error}"))
            })
    }

    fn installation_id(&self, api: &Remote, deadline: &Deadline) -> Result<u64, Error> {
        #[derive(Deserialize)]
        struct Found {
            id: u64,
        }
        let owner = match &self.installation {
            Installation::Id(id) => return Ok(*id),
            Installation::Owner(owner) => utf8_percent_encode(owner, ESCAPED),
        };
        let find = |kind| call(api, Method::GET, &format!("{kind}/{owner}/installation"), deadline);
        find("orgs").or_else(|_| find("users")).map(|Found { id }| id)
    }

    /// A JSON Web Token. It is dated a minute back, in case GitHub's clock is behind.
    fn assertion(&self) -> Result<String, Error> {
        let unusable =
            || Error::Authentication("githubAppPrivateKey is not an RSA key in PEM form".into());
        let key = match PrivateKeyDer::from_pem_slice(self.private_key.as_bytes()) {
            Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
            Ok(key) => RsaKeyPair::from_pkcs8(key.secret_der()).ok(),
            Err(_) => None,
        };
        let (key, now) = (key.ok_or_else(unusable)?, Utc::now().timestamp());
        let header = json!({"alg": "RS256", "typ": "JWT"});
        let claims = json!({"iss": self.id, "iat": now - 60, "exp": now + 300});
        let message = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
            .map_err(|_| unusable())?;
        Ok(format!("{message}.{}", BASE64.encode(signature)))
    }
}

fn call<T: DeserializeOwned>(
    api: &Remote,
    method: Method,
    path: &str,
    deadline: &Deadline,
) -> Result<T, Error> {
    let request = request(api, method, path)?.header("Accept", "application/vnd.github+json");
    let mut body = Vec::new();
    Answer::to(request, deadline)?.successful(api)?.take(LONGEST_ANSWER).read_to_end(&mut body)?;
    serde_json::from_slice(&body).map_err(|_| Error::Server("its answer is not GitHub's".into()))
}
