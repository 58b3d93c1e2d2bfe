use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use reqwest::header::{AsHeaderName, LOCATION, RETRY_AFTER};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, redirect};
use url::Url;

use super::{
    Credentials, Deadline, Error, Proxy, Remote, Tls, drain, host_of, is_loopback, lockdown, tls,
};

const MOST_REDIRECTS: usize = 10;
const MOST_CLIENTS: usize = 256;
/// Of a `Retry-After`.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// A client keeps its connections open, which saves each poll a TLS handshake.
static CLIENTS: LazyLock<Mutex<HashMap<(Tls, Route), Client>>> = LazyLock::new(Mutex::default);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Route {
    Direct,
    /// As `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` say.
    Environment,
    Through(Proxy),
}

fn client(remote: &Remote) -> Result<Client, Error> {
    let proxy = remote.access().proxy.iter().map(|proxy| &proxy.url);
    proxy.chain([remote.url()]).map(host_of).try_for_each(lockdown::check)?;
    let route = match &remote.access().proxy {
        Some(proxy) => Route::Through(proxy.clone()),
        None if remote.url().host_str().is_some_and(is_loopback) => Route::Direct,
        None => Route::Environment,
    };
    let key = (remote.access().tls.clone(), route);
    let mut clients = CLIENTS.lock();
    if let Some(client) = clients.get(&key) {
        return Ok(client.clone());
    }
    let builder = Client::builder()
        .user_agent("holdfast")
        .redirect(redirect::Policy::none())
        .dns_resolver(lockdown::Resolver)
        .tls_backend_preconfigured(tls::config(&key.0)?);
    let builder = match &key.1 {
        Route::Direct => builder.no_proxy(),
        Route::Environment => builder,
        Route::Through(proxy) => {
            builder.proxy(reqwest::Proxy::all(proxy.url.clone()).map_err(failed)?)
        }
    };
    let client = builder.build().map_err(failed)?;
    if clients.len() >= MOST_CLIENTS {
        clients.clear();
    }
    clients.insert(key, client.clone());
    Ok(client)
}

/// Names the innermost cause, and not the address, which may hold a secret.
pub fn failed(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let mut cause: &dyn std::error::Error = &error;
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    match error.is_connect() {
        true => Error::Unreachable(cause.to_string()),
        false => Error::Server(format!("the request failed: {cause}")),
    }
}

/// A request to `path`, which may have a query, under the remote's address, with its credentials.
pub fn request(remote: &Remote, method: Method, path: &str) -> Result<RequestBuilder, Error> {
    let mut url = remote.url().clone();
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    if !path.is_empty() {
        url.set_path(&format!("{}/{path}", remote.url().path().trim_end_matches('/')));
    }
    if !query.is_empty() {
        url.query_pairs_mut().extend_pairs(url::form_urlencoded::parse(query.as_bytes()));
    }
    let request = client(remote)?.request(method, url);
    Ok(match &remote.access().credentials {
        Credentials::Basic { username, password } => request.basic_auth(username, Some(password)),
        Credentials::Bearer(token) => request.bearer_auth(token),
        Credentials::None | Credentials::Ssh { .. } | Credentials::SshProgram => request,
    })
}

/// How long the server asks us to wait, in seconds or until a date. Zero if it does not.
pub fn retry_after(response: &Response) -> Duration {
    let asked =
        response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let until = || (DateTime::parse_from_rfc2822(asked).ok()?.to_utc() - Utc::now()).to_std().ok();
    asked.parse().ok().map(Duration::from_secs).or_else(until).unwrap_or_default().min(LONGEST_WAIT)
}

/// An answer whose body is read as it arrives.
pub struct Answer {
    response: Response,
    received: Bytes,
    deadline: Deadline,
}

impl Answer {
    pub fn to(request: RequestBuilder, deadline: &Deadline) -> Result<Self, Error> {
        let response = deadline.wait(async { request.send().await.map_err(failed) })?;
        Ok(Self { response, received: Bytes::new(), deadline: deadline.clone() })
    }

    pub fn successful(self, remote: &Remote) -> Result<Self, Error> {
        let status = self.response.status();
        match status {
            _ if status.is_success() => Ok(self),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Err(Error::Authentication(match remote.access().credentials {
                    Credentials::None => format!("the server wants credentials ({status})"),
                    _ => format!("the server refused the credentials ({status})"),
                }))
            }
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                Err(Error::Authentication(format!("the proxy refused the credentials ({status})")))
            }
            StatusCode::NOT_FOUND => Err(Error::NotFound),
            StatusCode::TOO_MANY_REQUESTS => {
                let wait = retry_after(&self.response);
                Err(Error::Throttled(format!("the server answered {status}"), wait))
            }
            _ => Err(Error::Server(format!("the server answered {status}"))),
        }
    }

    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    /// The whole body. `what` names it in an error.
    pub fn bytes(self, what: &str, most_mib: u64) -> Result<Vec<u8>, Error> {
        let (mut body, limit) = (Vec::new(), most_mib << 20);
        match self.take(limit + 1).read_to_end(&mut body)? as u64 > limit {
            true => Err(Error::too_large(what, most_mib)),
            false => Ok(body),
        }
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    fn redirection(&self) -> Option<Url> {
        let location = self.header(LOCATION).filter(|_| self.response.status().is_redirection())?;
        self.response.url().join(location).ok()
    }
}

impl Read for Answer {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.received.is_empty() {
            match self.deadline.wait(async { self.response.chunk().await.map_err(failed) })? {
                Some(chunk) => self.received = chunk,
                None => break,
            }
        }
        Ok(drain(&mut self.received, buffer))
    }
}

/// Like [`exchange`], for an answer that must be a success.
pub fn follow(
    remote: &Remote,
    request: impl Fn(&Remote) -> Result<RequestBuilder, Error>,
    base: impl Fn(Url) -> Result<Url, Error>,
    deadline: &Deadline,
) -> Result<(Remote, Answer), Error> {
    let (remote, answer) = exchange(remote, request, base, deadline)?;
    answer.successful(&remote).map(|answer| (remote, answer))
}

/// Sends `request` along redirects, and returns the remote that answered in the end. `base` gives
/// the address of the remote that a redirect leads to.
pub fn exchange(
    remote: &Remote,
    request: impl Fn(&Remote) -> Result<RequestBuilder, Error>,
    base: impl Fn(Url) -> Result<Url, Error>,
    deadline: &Deadline,
) -> Result<(Remote, Answer), Error> {
    let mut remote = remote.clone();
    for _ in 0..=MOST_REDIRECTS {
        let answer = Answer::to(request(&remote)?, deadline)?;
        let Some(next) = answer.redirection() else {
            return Ok((remote, answer));
        };
        if next.scheme() != "https" && next.scheme() != remote.url().scheme() {
            return Err(Error::Server(format!("refused a redirect to {}://", next.scheme())));
        }
        remote = remote.at(base(next)?)?;
    }
    Err(Error::Server(format!("the server redirects more than {MOST_REDIRECTS} times")))
}

/// The file at the remote's address.
pub fn download(remote: &Remote, deadline: &Deadline) -> Result<Answer, Error> {
    let get = |remote: &Remote| request(remote, Method::GET, "");
    follow(remote, get, Ok, deadline).map(|(_, answer)| answer)
}
