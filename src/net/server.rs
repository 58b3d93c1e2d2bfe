//! A small HTTP server, for health, metrics, artifacts, webhooks and the lookups of charts.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

/// A server, which stops when this is dropped.
pub type Serving = AbortOnDropHandle<()>;

const CONNECTION_LIMIT: usize = 256;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(600);

/// Takes `HOST:PORT`, or `:PORT` for every interface, as Flux's flags do.
pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let text = if text.starts_with(':') { format!("0.0.0.0{text}") } else { text.into() };
    let mut resolved =
        std::net::ToSocketAddrs::to_socket_addrs(&text).map_err(|error| error.to_string())?;
    resolved.next().ok_or_else(|| "the host has no address".into())
}

/// Returns the address that was bound, and the task that serves it.
pub async fn serve(address: SocketAddr, router: Router) -> io::Result<(SocketAddr, Serving)> {
    let listener = TcpListener::bind(address).await?;
    Ok((listener.local_addr()?, AbortOnDropHandle::new(tokio::spawn(accept(listener, router)))))
}

/// `axum::serve` has no timeout for headers and no limit on connections.
async fn accept(listener: TcpListener, router: Router) {
    let slots = Arc::new(Semaphore::new(CONNECTION_LIMIT));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Most likely out of file descriptors: let some close.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let router = router.clone();
        let service = hyper::service::service_fn(move |request| router.clone().oneshot(request));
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
