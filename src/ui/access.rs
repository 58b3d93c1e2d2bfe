//! Which requests a browser may make at all: none under a foreign name, and none that another site starts.

use http::header::{HOST, ORIGIN};
use http::uri::Authority;
use http::{HeaderMap, Method, StatusCode};

use super::layout::Fault;
use crate::net::is_loopback;

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub fn check(method: &Method, headers: &HeaderMap, hosts: &[String]) -> Result<(), Fault> {
    let refuse = |title, advice: &str| Err(Fault::new(StatusCode::FORBIDDEN, title, advice));
    let host = header(headers, HOST.as_str()).unwrap_or_default();
    let is_ours =
        |name: &str| is_loopback(name) || hosts.iter().any(|it| it.eq_ignore_ascii_case(name));
    if !host.parse::<Authority>().is_ok_and(|it| is_ours(it.host())) {
        return refuse(
            "This is not the page's host name",
            "If it should be, start holdfast ui with --host and that name.",
        );
    }
    let is_own_origin = match header(headers, ORIGIN.as_str()) {
        Some(origin) => origin.split_once("://").is_some_and(|(_, authority)| authority == host),
        None => method == Method::GET,
    };
    // A link from elsewhere, as in a chat message, may lead here.
    let is_link = method == Method::GET && header(headers, "sec-fetch-dest") == Some("document");
    let is_own_site =
        matches!(header(headers, "sec-fetch-site"), None | Some("same-origin" | "none"));
    match is_own_origin && (is_own_site || is_link) {
        true => Ok(()),
        false => refuse(
            "The request came from another site",
            "Nothing was done. Open the page itself, and try there.",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pages_own_requests_and_links_to_it_pass() {
        let cases = [
            ("GET host=127.0.0.1:80", true),
            ("GET host=[::1]:80", true),
            ("GET host=Team.example", true),
            ("GET", false),
            ("GET host=other.example", false),
            ("GET host=localhost.other.example", false),
            ("GET host=localhost:1 origin=http://localhost:2", false),
            ("GET host=localhost sec-fetch-site=same-site sec-fetch-dest=script", false),
            ("GET host=localhost sec-fetch-site=cross-site sec-fetch-dest=iframe", false),
            ("GET host=localhost sec-fetch-site=cross-site sec-fetch-dest=document", true),
            ("POST host=team.example origin=https://team.example sec-fetch-site=same-origin", true),
            (
                "POST host=team.example origin=http://team.example sec-fetch-site=cross-site sec-fetch-dest=document",
                false,
            ),
            ("POST host=localhost origin=null", false),
            ("POST host=localhost", false),
        ];
        for (request, passes) in cases {
            let mut words = request.split(' ');
            let method = words.next().unwrap_or_default().parse().unwrap_or_default();
            let pairs = words.filter_map(|it| it.split_once('='));
            let headers = pairs
                .filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)))
                .collect::<Vec<(http::HeaderName, _)>>();
            assert_eq!(
                check(&method, &headers.into_iter().collect(), &["team.example".into()]).is_ok(),
                passes,
                "{request}"
            );
        }
    }
}
