use aws_lc_rs::hmac;
use gix_glob::wildmatch::Mode;
use ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use ssh_key::{Algorithm, HashAlg, PublicKey};

use crate::net::Error;

/// The keys that a `known_hosts` file gives for one host.
pub struct HostKeys {
    host: String,
    trusted: Vec<PublicKey>,
}

impl HostKeys {
    /// Like OpenSSH, passes over the lines that it cannot read.
    pub fn find(known_hosts: &str, host: &str, port: u16) -> Result<Self, Error> {
        // Go takes each of these spellings, and OpenSSH the last.
        let mut names = vec![format!("{host}:{port}"), format!("[{host}]:{port}")];
        names.extend((port == 22).then(|| host.to_owned()));
        let host = names.last().cloned().unwrap_or_default();
        let entries: Vec<Entry> = ssh_key::KnownHosts::new(known_hosts)
            .flatten()
            .filter(|entry| covers(entry.host_patterns(), &names))
            .collect();
        let marked = |marker| {
            entries.iter().filter(move |entry| entry.marker() == marker).map(Entry::public_key)
        };
        let is_revoked = |key: &PublicKey| {
            marked(Some(&Marker::Revoked)).any(|revoked| revoked.key_data() == key.key_data())
        };
        let trusted: Vec<_> = marked(None).filter(|key| !is_revoked(key)).cloned().collect();
        if trusted.is_empty() {
            return Err(Error::Authentication(format!("known_hosts has no host key for {host}")));
        }
        Ok(Self { host, trusted })
    }

    /// A server has several keys, and must be asked for one that is known.
    pub fn has_one_for(&self, algorithm: &Algorithm) -> bool {
        self.trusted.iter().any(|key| match algorithm {
            Algorithm::Rsa { .. } => key.algorithm().is_rsa(),
            other => key.algorithm() == *other,
        })
    }

    pub fn check(&self, offered: &PublicKey) -> Result<(), Error> {
        if self.trusted.iter().any(|key| key.key_data() == offered.key_data()) {
            return Ok(());
        }
        Err(Error::Authentication(format!(
            "the host key of {} ({} {}) is not in known_hosts",
            self.host,
            offered.algorithm(),
            offered.fingerprint(HashAlg::Sha256)
        )))
    }
}

fn covers(patterns: &HostPatterns, names: &[String]) -> bool {
    // Brackets enclose a host that has a port: they are no character class.
    let matches = |pattern: &str| {
        let pattern = pattern.replace('[', "\\[");
        names.iter().any(|name| {
            gix_glob::wildmatch(pattern.as_str().into(), name.as_str().into(), Mode::IGNORE_CASE)
        })
    };
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt);
            names.iter().any(|name| hmac::verify(&key, name.as_bytes(), hash).is_ok())
        }
        HostPatterns::Patterns(patterns) => {
            patterns.iter().any(|pattern| matches(pattern))
                && !patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(matches)
        }
    }
}

#[cfg(test)]
mod tests {
    use ssh_key::public::{Ed25519PublicKey, KeyData};

    use super::*;

    #[test]
    fn a_key_is_trusted_only_for_the_hosts_that_its_line_covers() {
        let key = PublicKey::from(KeyData::Ed25519(Ed25519PublicKey([7; 32])));
        for (lines, port, trusted) in [
            ("git.example KEY", 22, true),
            ("# note\r\nnonsense\r\nother,GIT.example KEY comment\r\n", 22, true),
            ("git.example KEY", 2222, false),
            ("[git.example]:2222 KEY", 2222, true),
            ("[git.example]:2222 KEY", 22, false),
            ("git.example:2222 KEY", 2222, true),
            ("[git.example]:22 KEY", 22, true),
            ("*.example KEY", 22, true),
            ("*.example,!git.example KEY", 22, false),
            ("git.example KEY\n@revoked * KEY", 22, false),
            ("@cert-authority git.example KEY", 22, false),
        ] {
            let file = lines.replace("KEY", &key.to_openssh().unwrap());
            let verdict = HostKeys::find(&file, "git.example", port).and_then(|k| k.check(&key));
            assert_eq!(verdict.is_ok(), trusted, "{lines:?} on port {port}");
        }
    }
}
