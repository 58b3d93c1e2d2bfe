//! A TCP connection for SSH, directly or through a SOCKS5 or HTTP proxy.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;

use super::{Error, Proxy, host_of, lockdown, login_of};

const LONGEST_ANSWER: usize = 16 << 10;

pub async fn open(host: &str, port: u16, proxy: Option<&Proxy>) -> Result<TcpStream, Error> {
    lockdown::check(host)?;
    let stream = match proxy {
        None => connect((host, port))
            .await
            .map_err(|error| Error::Server(format!("cannot connect: {error}")))?,
        Some(proxy) => through(proxy, host, port)
            .await
            .map_err(|error| Error::Server(format!("cannot connect through the proxy: {error}")))?,
    };
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn connect((host, port): (&str, u16)) -> io::Result<TcpStream> {
    TcpStream::connect(&*lockdown::look_up(host, port).await?).await
}

async fn through(proxy: &Proxy, host: &str, port: u16) -> io::Result<TcpStream> {
    let address = (host_of(&proxy.url), proxy.url.port_or_known_default().unwrap_or(1080));
    let login = login_of(&proxy.url);
    match proxy.url.scheme() {
        "http" => http_connect(connect(address).await?, host, port, login).await,
        "https" => Err(io::Error::other("SSH needs a socks5:// or http:// proxy")),
        _ => {
            let (stream, target) = (connect(address).await?, (host, port));
            let tunnel = match login {
                Some((user, password)) => {
                    Socks5Stream::connect_with_password_and_socket(stream, target, &user, &password)
                        .await
                }
                None => Socks5Stream::connect_with_socket(stream, target).await,
            };
            tunnel.map(Socks5Stream::into_inner).map_err(io::Error::other)
        }
    }
}

async fn http_connect(
    mut stream: TcpStream,
    host: &str,
    port: u16,
    login: Option<(String, String)>,
) -> io::Result<TcpStream> {
    let target =
        if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let login = login.map(|(user, password)| BASE64_STANDARD.encode(format!("{user}:{password}")));
    let login = login.map(|login| format!("Proxy-Authorization: Basic {login}\r\n"));
    let request =
        format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", login.unwrap_or_default());
    stream.write_all(request.as_bytes()).await?;
    // Byte by byte, since the SSH server's greeting follows at once.
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") && answer.len() < LONGEST_ANSWER {
        answer.push(stream.read_u8().await?);
    }
    let status = answer.split(|byte| *byte == b' ').nth(1).and_then(|code| code.get(..3));
    match status.and_then(|code| http::StatusCode::from_bytes(code).ok()) {
        Some(status) if status.is_success() => Ok(stream),
        Some(status) => Err(io::Error::other(format!("it answered {status}"))),
        None => Err(io::Error::other("it does not speak HTTP")),
    }
}
