//! The API server as `helm` sees it during a render: a port on loopback that passes reads on under
//! the release's own identity. So `helm` gets no credentials, and can write nothing.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::{StatusCode, header};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cluster::{Error, RelayedReader};
use crate::manifest::{Redactor, items};
use crate::net::server::{self, Serving};

/// It serves until it is dropped.
pub struct Relay {
    /// With a random path, which keeps the other users of this machine out.
    pub url: String,
    shared: Arc<Shared>,
    _server: Serving,
}

struct Shared {
    reader: RelayedReader,
    secrets: Mutex<Redactor>,
    outage: Mutex<Option<Error>>,
}

impl Relay {
    /// `secrets` are the values that are known to be secret so far.
    pub async fn start(reader: RelayedReader, secrets: Redactor) -> io::Result<Self> {
        let mut random = [0; 16];
        aws_lc_rs::rand::fill(&mut random).map_err(|_| io::Error::other("no random numbers"))?;
        let shared =
            Arc::new(Shared { reader, secrets: Mutex::new(secrets), outage: Mutex::default() });
        let path = format!("/{}", hex::encode(random));
        let routes = Router::new().nest_service(&path, get(read).with_state(shared.clone()));
        let (address, _server) = server::serve(([127, 0, 0, 1], 0).into(), routes).await?;
        Ok(Self { url: format!("http://{address}{path}"), shared, _server })
    }

    /// With those of the Secrets that the chart has looked up.
    pub fn secrets(&self) -> Redactor {
        self.shared.secrets.lock().clone()
    }

    /// A failure of the server that may pass by itself.
    pub fn outage(&self) -> Option<Error> {
        self.shared.outage.lock().clone()
    }
}

async fn read(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let path = request.uri().path_and_query().map_or("/", |it| it.as_str());
    let accept = request.headers().get(header::ACCEPT).and_then(|it| it.to_str().ok());
    match shared.reader.read(path, accept.unwrap_or("application/json")).await {
        Ok((content_type, body)) => {
            if request.uri().path().contains("/secrets") {
                let (found, mut secrets) = (
                    serde_json::from_slice::<Value>(&body).unwrap_or_default(),
                    shared.secrets.lock(),
                );
                items(&found["items"])
                    .chain([&found])
                    .for_each(|secret| secrets.add_secret(secret));
            }
            ([(header::CONTENT_TYPE, content_type)], body).into_response()
        }
        Err(error) => {
            let code = error
                .code()
                .and_then(|it| StatusCode::from_u16(it).ok())
                .unwrap_or(StatusCode::BAD_GATEWAY);
            let status = json!({
                "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(),
                "reason": error.refusal().map(|it| &it.reason), "message": error.to_string(),
            });
            if error.is_transient() {
                *shared.outage.lock() = Some(error);
            }
            (code, [(header::CONTENT_TYPE, "application/json")], status.to_string()).into_response()
        }
    }
}
