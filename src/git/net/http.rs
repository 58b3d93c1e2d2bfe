use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::LazyLock;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, redirect};
use url::{Host, Url};

use super::{AGENT, Deadline, Transport, drain, tls};
use crate::git::{Credentials, Error, Proxy, Remote, Tls};

const MOST_REDIRECTS: usize = 10;
const MOST_CLIENTS: usize = 256;
const GREETING: &str = "info/refs";
const SERVICE: &str = "git-upload-pack";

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
    let is_loopback = match remote.url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let route = match &remote.access.proxy {
        Some(proxy) => Route::Through(proxy.clone()),
        None if is_loopback => Route::Direct,
        None => Route::Environment,
    };
    let key = (remote.access.tls.clone(), route);
    let mut clients = CLIENTS.lock();
    if let Some(client) = clients.get(&key) {
        return Ok(client.clone());
    }
    let builder = Client::builder()
        .user_agent(AGENT)
        .redirect(redirect::Policy::none())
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
fn failed(error: reqwest::Error) -> Error {
    let step = if error.is_connect() { "cannot connect" } else { "the request failed" };
    let error = error.without_url();
    let mut cause: &dyn std::error::Error = &error;
    while let Some(inner) = cause.source() {
        cause = inner;
    }
    Error::Server(format!("{step}: {cause}"))
}

/// A request to `path` under the remote's address, with its credentials.
pub fn request(remote: &Remote, method: Method, path: &str) -> Result<RequestBuilder, Error> {
    let mut url = remote.url.clone();
    if !path.is_empty() {
        url.set_path(&format!("{}/{path}", remote.url.path().trim_end_matches('/')));
    }
    if path == GREETING {
        url.query_pairs_mut().append_pair("service", SERVICE);
    }
    let request = client(remote)?.request(method, url);
    Ok(match &remote.access.credentials {
        Credentials::Basic { username, password } => request.basic_auth(username, Some(password)),
        Credentials::Bearer(token) => request.bearer_auth(token),
        Credentials::None | Credentials::Ssh { .. } => request,
    })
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
                Err(Error::Authentication(match remote.access.credentials {
                    Credentials::None => format!("the server wants credentials ({status})"),
                    _ => format!("the server refused the credentials ({status})"),
                }))
            }
            StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                Err(Error::Authentication(format!("the proxy refused the credentials ({status})")))
            }
            _ => Err(Error::Server(format!("the server answered {status}"))),
        }
    }

    fn header(&self, name: reqwest::header::HeaderName) -> Option<&str> {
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

/// Follows redirects, and returns the remote that answered in the end.
fn get(remote: &Remote, path: &str, deadline: &Deadline) -> Result<(Remote, Answer), Error> {
    let mut remote = remote.clone();
    for _ in 0..=MOST_REDIRECTS {
        let request = request(&remote, Method::GET, path)?.header("Git-Protocol", "version=2");
        let answer = Answer::to(request, deadline)?;
        let Some(mut next) = answer.redirection() else {
            return answer.successful(&remote).map(|answer| (remote, answer));
        };
        if next.scheme() != "https" && next.scheme() != remote.url.scheme() {
            return Err(Error::Server(format!("refused a redirect to {}://", next.scheme())));
        }
        if !path.is_empty() {
            let base = next.path().strip_suffix(path).map(str::to_owned).ok_or_else(|| {
                Error::Server("the server redirects to a page that is not a repository".into())
            })?;
            next.set_path(&base);
            next.set_query(None);
        }
        remote = remote.at(next)?;
    }
    Err(Error::Server(format!("the server redirects more than {MOST_REDIRECTS} times")))
}

/// The file at the remote's address.
pub fn download(remote: &Remote, deadline: &Deadline) -> Result<impl Read + use<>, Error> {
    get(remote, "", deadline).map(|(_, answer)| answer)
}

pub struct SmartHttp {
    remote: Remote,
    answer: Answer,
}

impl SmartHttp {
    pub fn connect(remote: &Remote, deadline: &Deadline) -> Result<Self, Error> {
        let (remote, answer) = get(remote, GREETING, deadline)?;
        let kind = answer.header(CONTENT_TYPE).unwrap_or_default();
        if !kind.starts_with("application/x-git-upload-pack-advertisement") {
            return Err(Error::Server("the server does not speak Git's smart HTTP there".into()));
        }
        Ok(Self { remote, answer })
    }
}

impl Transport for SmartHttp {
    fn send(&mut self, body: Vec<u8>) -> Result<(), Error> {
        // Only a connection whose answer was read to its end is used again.
        io::copy(&mut self.answer, &mut io::sink())?;
        let mut request = request(&self.remote, Method::POST, SERVICE)?
            .header(CONTENT_TYPE, "application/x-git-upload-pack-request")
            .header(ACCEPT, "application/x-git-upload-pack-result");
        if body.get(4..).is_some_and(|line| line.starts_with(b"command=")) {
            request = request.header("Git-Protocol", "version=2");
        }
        let answer = Answer::to(request.body(body), &self.answer.deadline)?;
        self.answer = answer.successful(&self.remote)?;
        Ok(())
    }
}

impl Read for SmartHttp {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.answer.read(buffer)
    }
}
