//! Git's smart HTTP protocol, from the real `git http-backend`, with a server's usual ailments.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;

use super::http::{Request, Response, Server, header, respond, streamed};
use super::tool;

#[derive(Clone, Debug, Default)]
pub enum Mood {
    #[default]
    Healthy,
    /// Accepts a request and never answers it.
    Silent,
    /// Begins a valid answer and sends a byte of it every 200 ms.
    Dripping,
    /// Closes the connection without an answer.
    HangingUp,
    /// Answers with this HTTP status.
    Failing(u16),
    /// Wants basic authentication with this `user:password`.
    Private(String),
}

pub struct GitServer {
    server: Server,
    state: Arc<State>,
}

struct State {
    root: PathBuf,
    mood: Mutex<Mood>,
    requests: Mutex<Vec<String>>,
}

impl GitServer {
    /// Serves every repository in `root`, bare or not.
    pub fn start(root: &Path) -> Self {
        let state = Arc::new(State {
            root: root.into(),
            mood: Mutex::default(),
            requests: Mutex::default(),
        });
        let shared = state.clone();
        Self { server: Server::start(move |request| answer(shared.clone(), request)), state }
    }

    /// The URL of the repository in the folder `name`.
    pub fn url(&self, name: &str) -> String {
        format!("{}/{name}", self.server.url)
    }

    /// Decides how requests are treated from now on.
    pub fn set(&self, mood: Mood) {
        *self.state.mood.lock() = mood;
    }

    /// Each request so far, as its method, its URI and its body.
    pub fn requests(&self) -> Vec<String> {
        self.state.requests.lock().clone()
    }
}

async fn answer(state: Arc<State>, request: Request) -> io::Result<Response> {
    let body = String::from_utf8_lossy(request.body());
    state.requests.lock().push(format!("{} {} {body}", request.method(), request.uri()));
    let mood = state.mood.lock().clone();
    match mood {
        Mood::Silent => std::future::pending().await,
        Mood::HangingUp => Err(io::ErrorKind::ConnectionAborted.into()),
        Mood::Failing(status) => Ok(respond(status, "")),
        Mood::Private(login) if !has_login(&request, &login) => {
            let mut response = respond(401, "");
            response
                .headers_mut()
                .insert("www-authenticate", "Basic realm=\"git\"".parse().unwrap());
            Ok(response)
        }
        Mood::Healthy | Mood::Private(_) => {
            Ok(backend(&state.root, &request).await?.map(|body| respond(200, body).into_body()))
        }
        Mood::Dripping => Ok(backend(&state.root, &request).await?.map(|body| {
            streamed(futures::StreamExt::then(futures::stream::iter(body), |byte| async move {
                tokio::time::sleep(Duration::from_millis(200)).await;
                Ok(Bytes::from(vec![byte]))
            }))
        })),
    }
}

fn has_login(request: &Request, login: &str) -> bool {
    header(request, "authorization") == format!("Basic {}", BASE64_STANDARD.encode(login))
}

/// Runs `git http-backend` as the CGI program that it is.
async fn backend(root: &Path, request: &Request) -> io::Result<http::Response<Vec<u8>>> {
    let mut git = tokio::process::Command::from(tool("git"))
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("REQUEST_METHOD", request.method().as_str())
        .env("PATH_INFO", request.uri().path())
        .env("QUERY_STRING", request.uri().query().unwrap_or_default())
        .env("CONTENT_TYPE", header(request, "content-type"))
        .env("HTTP_CONTENT_ENCODING", header(request, "content-encoding"))
        .env("HTTP_GIT_PROTOCOL", header(request, "git-protocol"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    git.stdin.take().unwrap().write_all(request.body()).await?;
    let mut head = git.wait_with_output().await?.stdout;
    let blank_line = memchr::memmem::find(&head, b"\r\n\r\n").ok_or(io::ErrorKind::InvalidData)?;
    let body = head.split_off(blank_line + 4);
    let mut response = http::Response::builder();
    for (name, value) in String::from_utf8_lossy(&head).lines().filter_map(|it| it.split_once(": "))
    {
        response = match name {
            "Status" => response.status(&value[..3]),
            _ => response.header(name, value),
        };
    }
    response.body(body).map_err(io::Error::other)
}
