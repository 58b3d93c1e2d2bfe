//! Stands before a real server: it notes each request, and can answer one in the server's place.

use std::sync::Arc;

use parking_lot::Mutex;

use super::eventually;
use super::http::{Request, Response, Server, respond};

type Rule = Arc<dyn Fn(&Request) -> Option<Response> + Send + Sync>;

pub struct Front {
    /// `127.0.0.1:PORT`
    pub host: String,
    rule: Arc<Mutex<Rule>>,
    requests: Arc<Mutex<Vec<String>>>,
    _server: Server,
}

impl Front {
    pub fn start(behind: &str) -> Self {
        let rule = Arc::new(Mutex::new(Arc::new(|_: &Request| None) as Rule));
        let (requests, behind) = (Arc::<Mutex<Vec<String>>>::default(), behind.to_owned());
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let (current, seen) = (rule.clone(), requests.clone());
        let server = Server::start(move |request| {
            let rule = current.lock().clone();
            let (own, seen) = (rule(&request), seen.clone());
            let passed = client
                .request(request.method().clone(), format!("http://{behind}{}", request.uri()));
            let passed = passed.headers(request.headers().clone()).body(request.body().clone());
            async move {
                let response = match own {
                    Some(response) => response,
                    None => {
                        let answer = passed.send().await.map_err(std::io::Error::other)?;
                        let (status, mut headers) =
                            (answer.status().as_u16(), answer.headers().clone());
                        headers.remove("transfer-encoding");
                        let mut response =
                            respond(status, answer.bytes().await.map_err(std::io::Error::other)?);
                        *response.headers_mut() = headers;
                        response
                    }
                };
                let (method, path) = (request.method(), request.uri().path());
                seen.lock().push(format!("{method} {path} {}", response.status().as_u16()));
                Ok(response)
            }
        });
        Self { host: server.url.replace("http://", ""), rule, requests, _server: server }
    }

    /// A request for which `rule` gives nothing goes to the server.
    pub fn answer(&self, rule: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) {
        *self.rule.lock() = Arc::new(rule);
    }

    pub fn pass_all(&self) {
        self.answer(|_| None);
    }

    /// Those since the last call, as `METHOD PATH STATUS`.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock())
    }

    /// Waits for that many more, and returns them.
    #[track_caller]
    pub fn next_requests(&self, count: usize) -> Vec<String> {
        self.take_requests();
        eventually("more requests", || match self.requests.lock().clone() {
            all if all.len() >= count => Ok(all),
            all => Err(all.join("\n")),
        })
    }
}
