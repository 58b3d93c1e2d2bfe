//! What stands between holdfast and a Git server: TLS, proxies and OpenSSH.

use std::fs::DirBuilder;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::support::http::RUNTIME;
use crate::support::{Run, public_half, scratch_dir, ssh_key, tool};

/// Serves each connection to a new loopback port, and returns `127.0.0.1:PORT`.
fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> String
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    RUNTIME.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    address
}

pub struct Certificate {
    pub pem: String,
    pub key: String,
    folder: PathBuf,
}

impl Certificate {
    /// As `openssl req -x509` makes it: its own authority, and good for 127.0.0.1.
    pub fn self_signed() -> Self {
        Self::make("/CN=authority", &[])
    }

    pub fn issue(&self) -> Self {
        let [pem, key] = ["pem", "key"].map(|file| self.folder.join(file).display().to_string());
        Self::make(
            "/CN=leaf",
            &["-CA", &pem, "-CAkey", &key, "-addext", "basicConstraints=CA:FALSE"],
        )
    }

    fn make(subject: &str, arguments: &[&str]) -> Self {
        let folder = scratch_dir();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key \
                       -out pem -addext subjectAltName=IP:127.0.0.1 -subj";
        tool("openssl")
            .current_dir(&folder)
            .args(request.split(' '))
            .arg(subject)
            .args(arguments)
            .ok();
        Self { pem: read(&folder.join("pem")), key: read(&folder.join("key")), folder }
    }

    fn der(&self) -> CertificateDer<'static> {
        CertificateDer::from_pem_slice(self.pem.as_bytes()).unwrap()
    }
}

pub fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// The HTTPS address of `url`. With `clients`, only certificates that it issued get in.
pub fn https(url: &str, server: &Certificate, clients: Option<&Certificate>) -> String {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(clients.map(Certificate::der));
    let verifier = match clients {
        Some(_) => WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .unwrap(),
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let key = PrivateKeyDer::from_pem_slice(server.key.as_bytes()).unwrap();
    let config =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let config = config.unwrap().with_client_cert_verifier(verifier);
    let config = config.with_single_cert(vec![server.der()], key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let (behind, path) = url.trim_start_matches("http://").split_once('/').unwrap();
    let behind = behind.to_owned();
    let address = listen(move |stream| {
        let (handshake, behind) = (acceptor.accept(stream), behind.clone());
        async move {
            let (mut outer, mut inner) = (handshake.await?, TcpStream::connect(behind).await?);
            copy_bidirectional(&mut outer, &mut inner).await.map(drop)
        }
    });
    format!("https://{address}/{path}")
}

/// A SOCKS5 and HTTP CONNECT proxy for loopback, which lets in `me` with the password `p@ss%`.
pub struct Tunnel {
    pub address: String,
    /// The port of each connection that it made.
    pub ports: Arc<Mutex<Vec<u16>>>,
}

impl Tunnel {
    pub fn start() -> Self {
        let ports = Arc::<Mutex<Vec<u16>>>::default();
        let seen = ports.clone();
        let address = listen(move |mut stream| {
            let seen = seen.clone();
            async move {
                let port = match stream.read_u8().await? {
                    5 => socks(&mut stream).await?,
                    _ => connect(&mut stream).await?,
                };
                seen.lock().push(port);
                let mut inner = TcpStream::connect(("127.0.0.1", port)).await?;
                copy_bidirectional(&mut stream, &mut inner).await.map(drop)
            }
        });
        Self { address, ports }
    }
}

async fn counted(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await.map(|_| bytes)
}

async fn socks(stream: &mut TcpStream) -> io::Result<u16> {
    counted(stream).await?;
    stream.write_all(&[5, 2]).await?;
    stream.read_u8().await?;
    if (counted(stream).await?, counted(stream).await?) != (b"me".into(), b"p@ss%".into()) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    stream.write_all(&[1, 0]).await?;
    match stream.read_u32().await? & 0xff {
        1 => drop(stream.read_u32().await?),
        _ => drop(counted(stream).await?),
    }
    let port = stream.read_u16().await?;
    stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await.map(|()| port)
}

async fn connect(stream: &mut TcpStream) -> io::Result<u16> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await?.into());
    }
    if !head.contains("Basic bWU6cEBzcyU=") {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let port = head.split([':', ' ']).nth(2).unwrap().parse().unwrap();
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.map(|()| port)
}

fn id(flag: &str) -> String {
    tool("id").arg(flag).ok().trim().into()
}

/// The environment in which sshd sees these accounts and not the machine's: `git`, which is whoever
/// runs the tests, but never locked or without a shell, and `sshd`, which it needs as root.
fn private_accounts(nss_wrapper: &Path, folder: &Path) -> Vec<(&'static str, PathBuf)> {
    if !cfg!(target_os = "linux") {
        return Vec::new();
    }
    let (uid, gid, home) = (id("-u"), id("-g"), folder.display());
    if uid == "0" {
        // As root it confines itself to this folder, whose path is compiled in.
        DirBuilder::new().recursive(true).mode(0o755).create("/var/empty").unwrap();
    }
    let (passwd, group) = (folder.join("passwd"), folder.join("group"));
    let users = format!("git:*:{uid}:{gid}::{home}:/bin/sh\nsshd:*:65534:65534::/:/bin/false\n");
    std::fs::write(&passwd, users).unwrap();
    std::fs::write(&group, format!("git:*:{gid}:\n")).unwrap();
    vec![
        ("LD_PRELOAD", nss_wrapper.into()),
        ("NSS_WRAPPER_PASSWD", passwd),
        ("NSS_WRAPPER_GROUP", group),
    ]
}

/// OpenSSH's server, started for each connection, with an Ed25519 and an ECDSA host key.
pub struct Sshd {
    address: String,
    pub host_keys: [PathBuf; 2],
    authorized: PathBuf,
}

impl Sshd {
    /// Without `AcceptEnv GIT_PROTOCOL` in `settings` it speaks Git's original protocol.
    pub fn start(settings: &str) -> Self {
        let folder = scratch_dir();
        let host_keys = ["ed25519", "ecdsa"].map(|kind| ssh_key(&["-t", kind]));
        let (config, authorized) = (folder.join("config"), folder.join("authorized_keys"));
        let [ed25519, ecdsa, keys] =
            [&host_keys[0], &host_keys[1], &authorized].map(|it| it.display());
        let path = tool("sh").args(["-c", "dirname \"$(command -v git)\""]).ok();
        let text = format!(
            "HostKey {ed25519}\nHostKey {ecdsa}\nAuthorizedKeysFile {keys}\nStrictModes no\n\
             PasswordAuthentication no\nSetEnv PATH=/usr/bin:/bin:{path}{settings}\n"
        );
        std::fs::write(&config, text).unwrap();
        let sshd = PathBuf::from(tool("sh").args(["-c", "command -v sshd"]).ok().trim());
        let accounts = private_accounts(&sshd.with_file_name("libnss_wrapper.so"), &folder);
        let address = listen(move |stream| {
            let mut command = tool(&sshd);
            command.envs(accounts.clone());
            command.arg("-i").arg("-f").arg(&config).arg("-E").arg(folder.join("log"));
            async move {
                let stream = stream.into_std()?;
                stream.set_nonblocking(false)?;
                command.stdin(OwnedFd::from(stream.try_clone()?)).stdout(OwnedFd::from(stream));
                let mut child = tokio::process::Command::from(command).spawn()?;
                child.wait().await.map(drop)
            }
        });
        Self { address, host_keys, authorized }
    }

    pub fn authorize(&self, public_key: &str) {
        std::fs::write(&self.authorized, public_key).unwrap();
    }

    pub fn url(&self, repository: &Path) -> String {
        let user = if cfg!(target_os = "linux") { "git".into() } else { id("-un") };
        format!("ssh://{user}@{}{}", self.address, repository.display())
    }

    /// A line of `known_hosts` that gives this server that key.
    pub fn known_as(&self, key: &Path) -> String {
        format!("[{} {}", self.address.replace(':', "]:"), public_half(key))
    }
}
