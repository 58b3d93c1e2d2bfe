//! A running `holdfast ui`, and plain requests to it.

use std::process::Command;
use std::time::Duration;

use crate::support::*;

pub struct Ui {
    pub daemon: Daemon,
    pub url: String,
    /// The path that its pages are below, once [`Ui::cookie`] has logged in.
    base: std::cell::RefCell<String>,
}

pub struct Answer {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub body: String,
}

impl Ui {
    pub fn start(mut holdfast: Command, flags: &[&str]) -> Self {
        let daemon = Daemon::start(holdfast.args(["ui", "--no-open"]).args(flags));
        let address = regex::Regex::new(r"(http://[0-9.:]+)[/,].*\n").unwrap();
        let url = eventually("the address", || {
            Ok(address.captures(&daemon.log()).ok_or(daemon.log())?[1].into())
        });
        Self { daemon, url, base: Default::default() }
    }

    /// The path of the link that it has printed last.
    pub fn login(&self) -> String {
        let log = self.daemon.log();
        log[log.rfind("/?token=").unwrap()..].lines().next().unwrap().into()
    }

    /// Logs in.
    pub fn cookie(&self) -> String {
        let answer = self.request("GET", &self.login(), &[], "");
        let base = answer.headers["location"].to_str().unwrap();
        assert_contains(
            answer.headers["set-cookie"].to_str().unwrap(),
            &[&format!("Path={base};"), "HttpOnly"],
        );
        self.base.replace(base.trim_end_matches('/').into());
        answer.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().into()
    }

    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> reqwest::blocking::Response {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = reqwest::blocking::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none());
        let client = client.timeout(Duration::from_secs(120)).build().unwrap();
        let request = client
            .request(method.parse().unwrap(), format!("{}{}{path}", self.url, self.base.borrow()))
            .body(body.to_owned());
        headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, *value))
            .send()
            .unwrap()
    }

    pub fn request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Answer {
        let response = self.send(method, path, headers, body);
        Answer {
            status: response.status().into(),
            headers: response.headers().clone(),
            body: response.text().unwrap(),
        }
    }
}
