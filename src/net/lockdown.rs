//! What `--multi-tenant` keeps connections from: this Pod, and the link that has a cloud's metadata service.
//!
//! A name is judged by the addresses that the connection then uses, so DNS cannot change its answer in between.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};

/// It is the whole process's, so that no caller can forget to pass it on.
static IS_ON: AtomicBool = AtomicBool::new(false);

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} is a loopback or link-local address, which --multi-tenant refuses: use the address of a Service or of another host"
)]
pub struct Refused(String);

pub fn turn_on() {
    IS_ON.store(true, Ordering::Relaxed);
}

pub fn is_on() -> bool {
    IS_ON.load(Ordering::Relaxed)
}

/// For a host as a URL has it. An address is never looked up, and a proxy looks names up itself.
pub fn check(host: &str) -> Result<(), Refused> {
    if is_on() && is_local_host(host) { Err(Refused(host.into())) } else { Ok(()) }
}

pub async fn look_up(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let addresses = Vec::from_iter(tokio::net::lookup_host((host, port)).await?);
    match is_on() && addresses.iter().any(|it| is_local(it.ip())) {
        true => Err(io::Error::other(Refused(host.into()))),
        false => Ok(addresses),
    }
}

/// [`look_up`], for an HTTP client.
pub(super) struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        async move { Ok(Box::new(look_up(name.as_str(), 0).await?.into_iter()) as Addrs) }.boxed()
    }
}

fn is_local_host(host: &str) -> bool {
    let name = host.trim_matches(['[', ']', '.']).to_lowercase();
    name.parse().map_or(name.rsplit('.').next() == Some("localhost"), is_local)
}

fn is_local(address: IpAddr) -> bool {
    // Linux takes an unspecified address for its own.
    match address.to_canonical() {
        IpAddr::V4(it) => it.is_loopback() || it.is_link_local() || it.octets()[0] == 0,
        IpAddr::V6(it) => it.is_loopback() || it.is_unicast_link_local() || it.is_unspecified(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_link_local_hosts_are_local_in_every_spelling() {
        let local = "127.0.0.1 127.255.255.254 0.0.0.0 0.1.2.3 169.254.0.0 169.254.255.255 [::1] [::] \
                     [fe80::1] [FEBF::1] [::ffff:127.0.0.1] [::ffff:a9fe:1] localhost LocalHost. git.localhost";
        let others = "10.96.0.1 126.255.255.255 128.0.0.1 169.253.255.255 169.255.0.0 192.0.2.1 [fd00::1] \
                      [fec0::1] [2001:db8::1] [::ffff:10.0.0.1] git.example localhost.example notlocalhost";
        for (hosts, expected) in [(local, true), (others, false)] {
            for host in hosts.split(' ') {
                assert_eq!(is_local_host(host), expected, "{host}");
            }
        }
    }
}
