//! An HTTP server on loopback inside the test process, for the fakes and proxies of a test.

use std::io;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream, Stream, StreamExt, TryStreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::task::{JoinHandle, JoinSet};

pub type Request = http::Request<Bytes>;
pub type Response = http::Response<Body>;
pub type Body = StreamBody<BoxStream<'static, io::Result<Frame<Bytes>>>>;

/// An error closes the connection without an answer.
type Handler = Arc<dyn Fn(Request) -> BoxFuture<'static, io::Result<Response>> + Send + Sync>;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Dropping it closes the port and every connection.
pub struct Server {
    /// `http://127.0.0.1:PORT`
    pub url: String,
    task: JoinHandle<()>,
}

impl Server {
    pub fn start<F>(handler: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Response>> + Send + 'static,
    {
        // Pods have a loopback of their own.
        let address = std::env::var("NODE_ADDRESS").unwrap_or("127.0.0.1".into());
        let listener = RUNTIME.block_on(TcpListener::bind((address, 0))).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let handler: Handler = Arc::new(move |request| Box::pin(handler(request)));
        Self { url, task: RUNTIME.spawn(accept(listener, handler)) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, handler: Handler) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let _ = socket.set_nodelay(true);
        let handler = handler.clone();
        let service = hyper::service::service_fn(move |request| answer(handler.clone(), request));
        let builder = hyper::server::conn::http1::Builder::new();
        connections.spawn(builder.serve_connection(TokioIo::new(socket), service));
    }
}

async fn answer(handler: Handler, request: http::Request<Incoming>) -> io::Result<Response> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    handler(Request::from_parts(head, body)).await
}

pub fn respond(status: u16, body: impl Into<Bytes>) -> Response {
    let body = streamed(stream::iter([Ok(body.into())]));
    http::Response::builder().status(status).body(body).unwrap()
}

pub fn streamed(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    StreamBody::new(chunks.map_ok(Frame::data).boxed())
}

/// The value of a request's header, or "".
pub fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers().get(name).map_or("", |value| value.to_str().unwrap())
}
