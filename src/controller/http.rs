//! A small HTTP server, for health, metrics, artifacts and webhooks.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use http::StatusCode;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::cluster::Task;

const CONNECTION_LIMIT: usize = 256;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(600);

pub type Request = http::Request<hyper::body::Incoming>;
pub type Response = http::Response<UnsyncBoxBody<Bytes, io::Error>>;

/// Takes `HOST:PORT`, or `:PORT` for every interface, as Flux's flags do.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.into() };
    let mut resolved =
        std::net::ToSocketAddrs::to_socket_addrs(&text).map_err(|error| error.to_string())?;
    resolved.next().ok_or_else(|| "the host has no address".into())
}

/// Returns the address that was bound, and the task that serves it.
pub async fn serve(
    address: SocketAddr,
    handler: impl Fn(Request) -> BoxFuture<'static, Response> + Send + Sync + 'static,
) -> io::Result<(SocketAddr, Task)> {
    let listener = TcpListener::bind(address).await?;
    Ok((listener.local_addr()?, Task::spawn(accept(listener, Arc::new(handler)))))
}

async fn accept(
    listener: TcpListener,
    handler: Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>,
) {
    let slots = Arc::new(Semaphore::new(CONNECTION_LIMIT));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely out of file descriptors: let some close.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let handler = handler.clone();
        let service = hyper::service::service_fn(move |request| {
            let response = handler(request);
            async move { Ok::<_, Infallible>(response.await) }
        });
        tokio::spawn(async move {
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).keep_alive(false);
            let _ = tokio::time::timeout(
                CONNECTION_TIMEOUT,
                server.serve_connection(TokioIo::new(stream), service),
            )
            .await;
            drop(slot);
        });
    }
}

pub fn respond(status: StatusCode, body: impl Into<Bytes>) -> Response {
    let mut response =
        Response::new(Full::new(body.into()).map_err(io::Error::other).boxed_unsync());
    *response.status_mut() = status;
    response
}
