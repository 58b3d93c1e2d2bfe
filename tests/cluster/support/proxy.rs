//! Stands between holdfast and the API server, to count, delay, refuse or cut its requests.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Cluster;
use super::http::{Request, Response, Server, respond, streamed};

/// One request from holdfast.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub query: String,
    pub body: Bytes,
}

impl Call {
    /// Whether it can change the cluster. A dry run cannot.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.is_dry_run() && !self.path.ends_with("accessreviews")
    }

    pub fn is_dry_run(&self) -> bool {
        self.query.contains("dryRun=")
            || self.method == "DELETE" && self.json()["dryRun"].is_array()
    }

    pub fn is_watch(&self) -> bool {
        self.query.split('&').any(|pair| pair == "watch=true" || pair == "watch=1")
    }

    /// The namespace in its path, or "".
    pub fn namespace(&self) -> &str {
        self.path.split('/').skip_while(|part| *part != "namespaces").nth(1).unwrap_or_default()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Pass,
    /// Answer with this HTTP status, and tell the server nothing.
    Refuse(u16),
    /// Close the connection, and tell the server nothing.
    Drop,
    /// Let the server act, then close the connection in place of its answer.
    DropAnswer,
    /// Never answer, and tell the server nothing.
    Hang,
    /// Call [`Proxy::expire_watches`], then pass.
    ExpireWatches,
}

type Judge = Arc<dyn Fn(&Call) -> Verdict + Send + Sync>;

pub struct Proxy {
    server: Server,
    state: Arc<State>,
}

struct State {
    upstream: String,
    client: reqwest::Client,
    judge: Mutex<Judge>,
    calls: Mutex<Vec<Call>>,
    expiry: watch::Sender<()>,
    /// The end of the path of the watches whose events are withheld.
    silenced: Arc<Mutex<Option<&'static str>>>,
}

impl Proxy {
    pub fn start(cluster: &Cluster) -> Self {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([cluster.authority()]);
        let state = Arc::new(State {
            upstream: cluster.server.clone(),
            client: client.build().unwrap(),
            judge: Mutex::new(Arc::new(|_| Verdict::Pass)),
            calls: Mutex::default(),
            expiry: watch::Sender::new(()),
            silenced: Arc::default(),
        });
        let shared = state.clone();
        Self { server: Server::start(move |request| answer(shared.clone(), request)), state }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Has `judge` decide each request from now on. It may block, and may use an [`super::Api`]
    /// to change the cluster just ahead of the request.
    pub fn intercept(&self, judge: impl Fn(&Call) -> Verdict + Send + Sync + 'static) {
        *self.state.judge.lock() = Arc::new(judge);
    }

    pub fn pass_all(&self) {
        self.intercept(|_| Verdict::Pass);
    }

    /// The requests that arrived since this was last called.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.state.calls.lock())
    }

    /// Until they expire, the watches of a resource stay open and show nothing, as on a dead connection.
    pub fn silence_watches(&self, path_end: &'static str) {
        *self.state.silenced.lock() = Some(path_end);
    }

    /// Ends every open watch as the server does when its history has been compacted.
    pub fn expire_watches(&self) {
        self.state.silenced.lock().take();
        self.state.expiry.send_replace(());
    }
}

async fn answer(state: Arc<State>, request: Request) -> io::Result<Response> {
    let call = Call {
        method: request.method().to_string(),
        path: request.uri().path().into(),
        query: request.uri().query().unwrap_or_default().into(),
        body: request.body().clone(),
    };
    state.calls.lock().push(call.clone());
    let expiry = call.is_watch().then(|| state.expiry.subscribe());
    let judge = state.judge.lock().clone();
    let dropped = || Err(io::ErrorKind::ConnectionAborted.into());
    match tokio::task::spawn_blocking(move || judge(&call)).await? {
        Verdict::Pass => forward(&state, request, expiry).await,
        Verdict::Refuse(code) => Ok(respond(code, failure(code).to_string())),
        Verdict::Drop => dropped(),
        Verdict::DropAnswer => forward(&state, request, None).await.and(dropped()),
        Verdict::ExpireWatches => {
            state.expiry.send_replace(());
            forward(&state, request, expiry).await
        }
        Verdict::Hang => std::future::pending().await,
    }
}

async fn forward(
    state: &State,
    request: Request,
    expiry: Option<watch::Receiver<()>>,
) -> io::Result<Response> {
    let (mut head, body) = request.into_parts();
    head.headers.remove("host");
    let request = state.client.request(head.method, format!("{}{}", state.upstream, head.uri));
    let answer = request.headers(head.headers).body(body).send().await.map_err(io::Error::other)?;
    let mut response = respond(answer.status().as_u16(), "");
    *response.headers_mut() = answer.headers().clone();
    *response.body_mut() = match expiry {
        Some(expiry) => {
            let watch =
                Watch { answer, expiry, silenced: state.silenced.clone(), between_events: true };
            streamed(futures::stream::unfold(Some(watch), relay))
        }
        None => respond(200, answer.bytes().await.map_err(io::Error::other)?).into_body(),
    };
    Ok(response)
}

struct Watch {
    answer: reqwest::Response,
    expiry: watch::Receiver<()>,
    silenced: Arc<Mutex<Option<&'static str>>>,
    /// An error can only be put between two events.
    between_events: bool,
}

async fn relay(watch: Option<Watch>) -> Option<(io::Result<Bytes>, Option<Watch>)> {
    let mut watch = watch?;
    tokio::select! {
        biased;
        _ = watch.expiry.changed(), if watch.between_events => {
            let event = json!({"type": "ERROR", "object": failure(410)});
            Some((Ok(format!("{event}\n").into()), None))
        }
        chunk = watch.answer.chunk() => {
            let chunk = chunk.ok()??;
            if watch.between_events && watch.silenced.lock().is_some_and(|end| watch.answer.url().path().ends_with(end)) {
                return Some((Ok(Bytes::new()), Some(watch)));
            }
            watch.between_events = chunk.ends_with(b"\n");
            Some((Ok(chunk), Some(watch)))
        }
    }
}

fn failure(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        _ => "InternalError",
    };
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": "the test's proxy refused this",
    })
}
