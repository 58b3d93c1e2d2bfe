//! Whose rights a request has: those of the kubeconfig, for a browser that has logged in, or those of its own token.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::response::{IntoResponse, Response};
use http::header::{AUTHORIZATION, COOKIE, LOCATION, SET_COOKIE};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use tokio::sync::watch;

use super::access::header;
use super::layout::Fault;
use super::route::Fields;
use crate::cluster::{Client, Server};
use crate::manifest::Digest;

const TOKEN_LIMIT: usize = 16 << 10;

pub enum Login {
    Own(Box<Own>),
    Forwarded(Box<Server>),
}

pub struct Own {
    client: Client,
    /// It is replaced when it is used, since a browser's history and its command line keep it.
    token: watch::Sender<String>,
    /// `NAME=VALUE`
    cookie: String,
    /// The random path that all pages are below. Cookies ignore ports, so only their path keeps them from other local servers.
    base: String,
}

pub enum Credentials<'a> {
    Own(&'a Client),
    Token(&'a Server, &'a str),
}

impl Login {
    pub fn own(client: Client) -> anyhow::Result<Self> {
        let (cookie, base) =
            (format!("holdfast={}", random::<24>()?), format!("/{}/", random::<8>()?));
        Ok(Self::Own(Box::new(Own {
            client,
            token: watch::Sender::new(random::<24>()?),
            cookie,
            base,
        })))
    }

    pub(super) fn tokens(&self) -> Option<watch::Receiver<String>> {
        match self {
            Self::Own(own) => Some(own.token.subscribe()),
            Self::Forwarded(_) => None,
        }
    }

    /// What the links of the page at `path` are relative to. It tells nothing to whoever does not know it.
    pub(super) fn base(&self, path: &str) -> &str {
        match self {
            Self::Own(own) if path.starts_with(&own.base) => &own.base,
            _ => "/",
        }
    }

    /// Trades the token in the address for a cookie.
    pub(super) fn redeem(&self, head: &Parts) -> Result<Option<Response>, Fault> {
        let query = Fields::parse(head.uri.query().unwrap_or_default().as_bytes());
        let (Self::Own(own), Some(given)) = (self, query.get("token")) else { return Ok(None) };
        let next = random::<24>()?;
        let is_valid = own.token.send_if_modified(|token| {
            is_same(token, given) && {
                *token = next;
                true
            }
        });
        let cookie = format!("{}; Path={}; HttpOnly; SameSite=Lax", own.cookie, own.base);
        let response =
            (StatusCode::SEE_OTHER, [(LOCATION, own.base.clone()), (SET_COOKIE, cookie)]);
        Ok(is_valid.then(|| response.into_response()))
    }

    pub(super) fn credentials<'a>(
        &'a self,
        headers: &'a HeaderMap,
    ) -> Result<Credentials<'a>, Fault> {
        let refusal =
            |advice| Fault::new(StatusCode::UNAUTHORIZED, "You are not logged in", advice);
        match self {
            Self::Own(own) => {
                let mut cookies = headers
                    .get_all(COOKIE)
                    .iter()
                    .flat_map(|it| it.to_str().unwrap_or_default().split(';'));
                let is_known = cookies.any(|it| is_same(it.trim(), &own.cookie));
                is_known.then_some(Credentials::Own(&own.client)).ok_or_else(|| {
                    refusal(
                        "Open the link that holdfast ui has printed last. Each link works once.",
                    )
                })
            }
            Self::Forwarded(server) => {
                let bearer =
                    header(headers, AUTHORIZATION.as_str()).and_then(|it| it.split_once(' '));
                let bearer = bearer
                    .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
                    .map(|(_, token)| token);
                let token = bearer.or(header(headers, "x-forwarded-access-token")).map(str::trim);
                let token = token.filter(|it| (1..=TOKEN_LIMIT).contains(&it.len()));
                token.map(|token| Credentials::Token(server, token)).ok_or_else(|| {
                    refusal("The request has no token. The proxy in front must set Authorization: Bearer, or X-Forwarded-Access-Token.")
                })
            }
        }
    }
}

impl Credentials<'_> {
    pub fn digest(&self) -> Digest {
        match self {
            Self::Own(_) => Digest::of(""),
            Self::Token(_, token) => Digest::of(token),
        }
    }

    pub fn client(&self) -> anyhow::Result<Client> {
        match self {
            Self::Own(client) => Ok(Client::clone(client)),
            Self::Token(server, token) => Ok(server.with_token(token)?),
        }
    }
}

fn is_same(a: &str, b: &str) -> bool {
    verify_slices_are_equal(a.as_bytes(), b.as_bytes()).is_ok()
}

fn random<const BYTES: usize>() -> anyhow::Result<String> {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes)
        .map_err(|_| anyhow::anyhow!("the system gives no random numbers"))?;
    Ok(hex::encode(bytes))
}
