//! The address of a repository in a registry.

use std::fmt;
use std::net::IpAddr;

use url::Url;

use crate::net::{Error, host_of, is_loopback};

const DOCKER_HUB: &str = "index.docker.io";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    /// With its port, if it has one.
    pub host: String,
    pub path: String,
}

impl Name {
    /// As for Docker, an address that begins with no host is at Docker Hub.
    pub fn parse(url: &str) -> Result<Self, Error> {
        Self::read(url, |first| first.contains(['.', ':', '@']) || first == "localhost")
    }

    /// For Helm, an address always begins with its host.
    pub fn of_chart(url: &str) -> Result<Self, Error> {
        Self::read(url, |_| true)
    }

    fn read(url: &str, is_host: fn(&str) -> bool) -> Result<Self, Error> {
        let invalid = |problem: &str| Err(Error::Invalid(problem.into()));
        let Some(address) = url.trim().strip_prefix("oci://") else {
            return invalid("it must be oci://HOST/REPOSITORY");
        };
        let address = address.trim_end_matches('/');
        let (host, path) = match address.split_once('/') {
            Some((host, path)) if is_host(host) => (usual_host(host), path),
            _ => (DOCKER_HUB, address),
        };
        let is_of_host = |c: char| c.is_ascii_alphanumeric() || "-._:[]".contains(c);
        if !host.chars().all(is_of_host) || Url::parse(&format!("https://{host}")).is_err() {
            return invalid("it must begin with a host and a port, and a login goes in a Secret");
        }
        if path.contains([':', '@']) {
            return invalid("it must have no tag and no digest");
        }
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.'))
        };
        if !path.split('/').all(is_part) {
            return invalid("a repository's name has only lower-case letters, digits and -_./");
        }
        let library = if host == DOCKER_HUB && !path.contains('/') { "library/" } else { "" };
        Ok(Self { host: host.to_lowercase(), path: format!("{library}{path}") })
    }

    /// Flux speaks plain HTTP to such a registry without being told to.
    pub fn is_local(&self) -> bool {
        let Ok(url) = Url::parse(&format!("https://{}", self.host)) else { return false };
        let host = host_of(&url);
        let is_private = matches!(host.parse(), Ok(IpAddr::V4(address)) if address.is_private());
        is_loopback(host) || is_private || host.ends_with(".local") || host.ends_with(".localhost")
    }
}

/// Docker Hub has three names.
pub fn usual_host(host: &str) -> &str {
    if matches!(host, "docker.io" | "registry-1.docker.io") { DOCKER_HUB } else { host }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "oci://{}/{}", self.host, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_docker_reads_it() {
        for (url, expected, is_local) in [
            ("oci://r.example/a/b/", "r.example/a/b", false),
            ("oci://localhost/ab", "localhost/ab", true),
            ("oci://[::1]:5000/ab", "[::1]:5000/ab", true),
            ("oci://10.1.2.3:5000/ab", "10.1.2.3:5000/ab", true),
            ("oci://r.ns.svc.cluster.local/ab", "r.ns.svc.cluster.local/ab", true),
            ("oci://docker.io/nginx", "index.docker.io/library/nginx", false),
            ("oci://team/app", "index.docker.io/team/app", false),
        ] {
            let name = Name::parse(url).unwrap();
            assert_eq!(
                (name.to_string(), name.is_local()),
                (format!("oci://{expected}"), is_local)
            );
        }
    }

    #[test]
    fn the_address_of_a_chart_never_leads_to_docker_hub_unasked() {
        assert_eq!(Name::of_chart("oci://harbor/charts/web").unwrap().host, "harbor");
    }

    #[test]
    fn what_would_change_the_request_is_refused_and_not_quoted() {
        for rest in [
            "r.x/a:1",
            "r.x/a@sha256:0",
            "me:hunter2@r.x/a",
            "r.x/a/../b",
            "r.x/a?b",
            "r.x/A",
            "r.x?/a",
            "",
        ] {
            let error = Name::parse(&format!("oci://{rest}")).unwrap_err().to_string();
            assert!(!error.contains("hunter2"), "{rest}");
        }
    }
}
