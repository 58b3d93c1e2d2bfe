use std::io::{self, Read};
use std::sync::Arc;

use bytes::Bytes;
use russh::client::{Config, Handle, Handler, Msg};
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use russh::{Channel, ChannelMsg, Disconnect, cipher, kex};

use super::Transport;
use super::known_hosts::HostKeys;
use crate::net::{Credentials, Deadline, Error, Remote, drain, host_of, login_of, runtime, tunnel};

pub const LONGEST_COMPLAINT: usize = 4096;

pub struct Ssh {
    /// Present until the connection is dropped.
    link: Option<(Handle<HostKeys>, Channel<Msg>)>,
    received: Bytes,
    /// What the server wrote to its standard error.
    complaint: Vec<u8>,
    deadline: Deadline,
}

impl From<russh::Error> for Error {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { kind: russh::AlgorithmKind::Key, .. } => {
                Self::Authentication(
                    "known_hosts has no host key of a type that the server has".into(),
                )
            }
            error => Self::Server(format!("SSH failed: {error}")),
        }
    }
}

impl Handler for HostKeys {
    type Error = Error;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, Error> {
        match offered {
            PublicKeyOrCertificate::PublicKey { key, .. } => self.check(key).map(|()| true),
            PublicKeyOrCertificate::Certificate(_) => Ok(false),
        }
    }
}

impl Ssh {
    pub fn connect(remote: &Remote, deadline: &Deadline) -> Result<Self, Error> {
        let Credentials::Ssh { identity, passphrase, known_hosts } = &remote.access().credentials
        else {
            let advice = "SSH needs a Secret with identity and known_hosts for this host";
            return Err(Error::Authentication(advice.into()));
        };
        let key = private_key(identity, passphrase.as_deref())?;
        let link = deadline.wait(async {
            let mut session = handshake(remote, known_hosts, deadline).await?;
            log_in(&mut session, remote, key).await?;
            let channel = session.channel_open_session().await?;
            channel.set_env(false, "GIT_PROTOCOL", "version=2").await?;
            channel.exec(true, command(remote)).await?;
            Ok(Some((session, channel)))
        })?;
        Ok(Self { link, received: Bytes::new(), complaint: Vec::new(), deadline: deadline.clone() })
    }
}

fn private_key(identity: &str, passphrase: Option<&str>) -> Result<PrivateKey, Error> {
    // A password beside a key that is not encrypted does no harm.
    russh::keys::decode_secret_key(identity, None)
        .or_else(|_| russh::keys::decode_secret_key(identity, passphrase))
        .map_err(|_| {
            Error::Authentication(
                "identity is not a private key, or password does not unlock it".into(),
            )
        })
}

async fn handshake(
    remote: &Remote,
    known_hosts: &str,
    deadline: &Deadline,
) -> Result<Handle<HostKeys>, Error> {
    let (host, port) = (host_of(remote.url()), remote.url().port().unwrap_or(22));
    let keys = HostKeys::find(known_hosts, host, port)?;
    // The timeout ends the session's own task, should the handshake be abandoned.
    let mut config = Config { inactivity_timeout: Some(deadline.limit()), ..Config::default() };
    // Servers in FIPS mode offer little else.
    config.preferred.kex.to_mut().extend([
        kex::ECDH_SHA2_NISTP256,
        kex::ECDH_SHA2_NISTP384,
        kex::ECDH_SHA2_NISTP521,
    ]);
    config.preferred.cipher.to_mut().push(cipher::AES_128_GCM);
    config.preferred.key.to_mut().retain(|algorithm| keys.has_one_for(algorithm));
    let stream = tunnel::open(host, port, remote.access().proxy.as_ref()).await?;
    russh::client::connect_stream(Arc::new(config), stream, keys).await
}

async fn log_in(
    session: &mut Handle<HostKeys>,
    remote: &Remote,
    key: PrivateKey,
) -> Result<(), Error> {
    let user = login_of(remote.url()).map_or_else(|| "git".to_owned(), |(user, _)| user);
    let fingerprint = key.fingerprint(HashAlg::Sha256);
    let hash = match key.algorithm().is_rsa() {
        true => session.best_supported_rsa_hash().await?.unwrap_or(Some(HashAlg::Sha256)),
        false => None,
    };
    let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
    match session.authenticate_publickey(user, key).await?.success() {
        true => Ok(()),
        false => Err(Error::Authentication(format!("the server refused the key {fingerprint}"))),
    }
}

/// The server hands this to a shell, so the path is quoted.
pub fn command(remote: &Remote) -> String {
    format!("git-upload-pack {}", crate::manifest::shell_quoted(&remote.ssh_path()))
}

impl Transport for Ssh {
    fn send(&mut self, request: Vec<u8>) -> Result<(), Error> {
        let (_, channel) = self.link.as_ref().ok_or(Error::Cancelled)?;
        self.deadline.wait(async { Ok(channel.data_bytes(request).await?) })
    }
}

impl Read for Ssh {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (_, channel) = self.link.as_mut().ok_or(Error::Cancelled)?;
        while self.received.is_empty() {
            match self.deadline.wait(async { Ok(channel.wait().await) })? {
                Some(ChannelMsg::Data { data }) => self.received = data,
                Some(ChannelMsg::ExtendedData { data, .. }) => {
                    self.complaint.extend_from_slice(&data);
                    self.complaint.truncate(LONGEST_COMPLAINT);
                }
                Some(ChannelMsg::Close | ChannelMsg::Failure) | None => {
                    if self.complaint.is_empty() {
                        break;
                    }
                    return Err(Error::reported(&self.complaint).into());
                }
                Some(_) => {}
            }
        }
        Ok(drain(&mut self.received, buffer))
    }
}

/// Says goodbye, or the server would log an error for each poll.
impl Drop for Ssh {
    fn drop(&mut self) {
        let (Some((session, mut channel)), Ok(runtime)) = (self.link.take(), runtime()) else {
            return;
        };
        let goodbye = async move {
            if channel.data_bytes("0000").await.is_ok() && channel.eof().await.is_ok() {
                while channel.wait().await.is_some() {}
            }
            session.disconnect(Disconnect::ByApplication, "", "").await
        };
        let patience = std::time::Duration::from_secs(5);
        runtime.spawn(async move { tokio::time::timeout(patience, goodbye).await });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_word_for_the_shell_of_the_server() {
        for (address, path) in [
            ("ssh://h/org/a%20b.git", "/org/a b.git"),
            ("ssh://h/~me/repo", "~me/repo"),
            ("ssh://h/it's", r"/it'\''s"),
            ("git@h:org/repo", "org/repo"),
            ("git@h:/srv/repo", "/srv/repo"),
        ] {
            let remote = Remote::new(address, Default::default()).unwrap();
            assert_eq!(command(&remote), format!("git-upload-pack '{path}'"));
        }
    }
}
