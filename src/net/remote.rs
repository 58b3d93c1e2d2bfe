//! Where a server is, and what lets us in. None of these types can be printed with a secret.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

use super::Error;

/// As a URL's fragment: it was written as `host:path`, with no slash before the path.
const RELATIVE: &str = "relative";

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub enum Credentials {
    #[default]
    None,
    Basic {
        username: String,
        password: String,
    },
    Bearer(String),
    Ssh {
        identity: String,
        passphrase: Option<String>,
        known_hosts: String,
    },
    /// Whatever the `ssh` program of this machine's user logs in with.
    SshProgram,
}

/// Certificates and keys in PEM form.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    /// Trusted beside the system's authorities.
    pub authority: Option<String>,
    /// The client's certificate and its key.
    pub identity: Option<(String, String)>,
    /// Takes any certificate for good.
    pub is_unchecked: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Proxy {
    pub(super) url: Url,
}

impl Proxy {
    pub fn new(address: &str, login: Option<(&str, &str)>) -> Result<Self, Error> {
        let invalid =
            || Error::Invalid("address is not an http://, https:// or socks5:// URL".into());
        // The proxy resolves names, as it may be the only one that can.
        let address = address.replacen("socks5://", "socks5h://", 1);
        let mut url = Url::parse(&address).map_err(|_| invalid())?;
        if !matches!(url.scheme(), "http" | "https" | "socks5h") || !url.has_host() {
            return Err(invalid());
        }
        if let Some((username, password)) = login {
            url.set_username(&username.replace('%', "%25")).map_err(|()| invalid())?;
            url.set_password(Some(&password.replace('%', "%25"))).map_err(|()| invalid())?;
        }
        Ok(Self { url })
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Access {
    pub credentials: Credentials,
    pub tls: Tls,
    pub proxy: Option<Proxy>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Remote {
    /// An HTTP address has had its login moved to `access`.
    url: Url,
    access: Access,
}

impl Remote {
    /// `address` is an HTTP, HTTPS or SSH URL, or `user@host:path`. A login in it is used unless
    /// `access` has credentials.
    pub fn new(address: &str, access: Access) -> Result<Self, Error> {
        Self::from_url(parse(address.trim())?, access)
    }

    fn from_url(mut url: Url, mut access: Access) -> Result<Self, Error> {
        if !matches!(url.scheme(), "http" | "https" | "ssh") || host_of(&url).is_empty() {
            return Err(Error::Invalid(
                "the URL needs http://, https:// or ssh:// and a host".into(),
            ));
        }
        if url.scheme() != "ssh" {
            if let (Credentials::None, Some((username, password))) =
                (&access.credentials, login_of(&url))
            {
                access.credentials = Credentials::Basic { username, password };
            }
            remove_login(&mut url);
        }
        Ok(Self { url, access })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    pub fn is_ssh(&self) -> bool {
        self.url.scheme() == "ssh"
    }

    /// The remote that a redirect or a submodule names. Credentials go along only to this host.
    pub fn at(&self, url: Url) -> Result<Self, Error> {
        let port = |url: &Url| url.port_or_known_default().unwrap_or(22);
        let same_service = url.scheme() == self.url.scheme() && port(&url) == port(&self.url);
        let upgrade = (self.url.scheme(), self.url.port(), url.scheme(), url.port())
            == ("http", None, "https", None);
        let mut access = self.access.clone();
        if url.host() != self.url.host() || !(same_service || upgrade) {
            if access.credentials != Credentials::SshProgram {
                access.credentials = Credentials::None;
            }
            access.tls.identity = None;
        }
        Self::from_url(url, access)
    }

    pub fn with_credentials(&self, credentials: Credentials) -> Self {
        Self { url: self.url.clone(), access: Access { credentials, ..self.access.clone() } }
    }

    /// As for a submodule, `../sub` is relative to the whole path, not to the folder that holds it.
    pub fn join(&self, address: &str) -> Result<Self, Error> {
        if !address.starts_with("./") && !address.starts_with("../") {
            return self.at(parse(address)?);
        }
        let mut url = self.url.clone();
        url.set_path(&format!("{}/{address}", self.url.path().trim_end_matches('/')));
        self.at(url)
    }

    /// The path as an SSH server is to be given it.
    pub fn ssh_path(&self) -> String {
        let path = percent_decode_str(self.url.path()).decode_utf8_lossy();
        let is_relative =
            |rest: &&str| rest.starts_with('~') || self.url.fragment() == Some(RELATIVE);
        path.strip_prefix('/').filter(is_relative).unwrap_or(&path).into()
    }

    /// As a forge names the repository, whichever protocol leads to it: `org/repo`.
    pub fn path(&self) -> String {
        let path = self.url.path().trim_matches('/');
        path.strip_suffix(".git").unwrap_or(path).to_lowercase()
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut url = self.url.clone();
        remove_login(&mut url);
        // An unescaped `/`, `?` or `#` in a password makes a host and path of the login.
        let (text, hidden) = match url.as_str().rsplit_once('@') {
            Some((_, rest)) => (rest, format!("{}://…@", url.scheme())),
            None => (url.as_str(), String::new()),
        };
        write!(f, "{hidden}{}", text.split(['?', '#']).next().unwrap_or_default())
    }
}

fn parse(address: &str) -> Result<Url, Error> {
    let address = match address.split_once(':') {
        Some((host, path)) if !path.starts_with("//") && !host.contains('/') => {
            let mark = if path.starts_with('/') { String::new() } else { format!("#{RELATIVE}") };
            &format!("ssh://{host}/{}{mark}", path.trim_start_matches('/'))
        }
        _ => address,
    };
    Url::parse(address).map_err(|error| Error::Invalid(format!("the URL is not valid: {error}")))
}

fn remove_login(url: &mut Url) {
    // These fail only where there can be no login.
    url.set_username("").and(url.set_password(None)).ok();
}

pub fn host_of(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

/// `host` is as in a URL.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    address.map_or(host == "localhost", |address| address.is_loopback())
}

pub fn login_of(url: &Url) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    (!url.username().is_empty() || url.password().is_some())
        .then(|| (decode(url.username()), decode(url.password().unwrap_or_default())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remote(address: &str) -> Result<Remote, Error> {
        Remote::new(address, Access::default())
    }

    #[test]
    fn no_secret_in_an_address_is_ever_shown() {
        for address in [
            "https://me:hunter2@git.example/repo",
            "https://hunter2@git.example/repo",
            "https://git.example/repo?token=hunter2",
            "https://me:hunter2/x@git.example/repo",
            "https://me:12/hunter2@git.example/repo",
            "https://hunter2#x@git.example/repo",
            "ssh://me:hunter2@git.example/repo",
            "ftp://me:hunter2@git.example/repo",
        ] {
            let shown = remote(address).map_or_else(|error| error.to_string(), |r| r.to_string());
            assert!(!shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn a_submodule_gets_the_credentials_only_on_the_same_host() {
        let parent = remote("https://me:p%40ss@git.example/org/app.git").unwrap();
        let login = Credentials::Basic { username: "me".into(), password: "p@ss".into() };
        for (address, resolved, trusted) in [
            ("../sub", "https://git.example/org/sub", true),
            ("./sub", "https://git.example/org/app.git/sub", true),
            ("../../../../x/sub", "https://git.example/x/sub", true),
            ("https://git.example:443/sub", "https://git.example/sub", true),
            ("https://git.example:8443/sub", "https://git.example:8443/sub", false),
            ("http://git.example/sub", "http://git.example/sub", false),
            ("https://other.example/sub", "https://other.example/sub", false),
            ("git@git.example:org/sub", "ssh://git.example/org/sub", false),
        ] {
            let submodule = parent.join(address).unwrap();
            assert_eq!(submodule.to_string(), resolved);
            assert_eq!(submodule.access.credentials == login, trusted, "{address}");
        }
    }

    #[test]
    fn no_address_leads_to_the_file_system() {
        for address in
            ["file:///srv/repo", "/srv/repo", "repo", "git://git.example/repo", "ssh:///repo"]
        {
            assert!(matches!(remote(address), Err(Error::Invalid(_))), "{address}");
        }
    }
}
