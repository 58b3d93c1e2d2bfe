//! From a kubeconfig to a client.

use std::path::Path;
use std::time::Duration;

use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Builder;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::SocksV5;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::Config;
use kube::client::ConfigExt;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig, KubeconfigError};
use tokio::net::TcpStream;
use tower::{BoxError, Service, ServiceBuilder};

use super::Client;
use crate::net::{is_loopback, lockdown, login_of};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(
        "no cluster to talk to: pass --kubeconfig, set KUBECONFIG or create ~/.kube/config ({0})"
    )]
    NoConfig(String),
    #[error("the kubeconfig cannot be used: {0}")]
    Unusable(String),
    #[error(
        "the kubeconfig sets {0}, which a kubeconfig from a Secret may not: put the credentials inline"
    )]
    Forbidden(&'static str),
}

/// Whether the certificate of a server is verified.
#[derive(Clone, Copy, PartialEq)]
pub enum Verification {
    Always,
    UnlessKubeconfigSkips,
}

/// Who has named a server.
#[derive(Clone, Copy)]
enum Author {
    Operator,
    Tenant,
}

impl Client {
    /// Finds the cluster as kubectl does, and falls back to the Pod's own account.
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
    ) -> Result<Self, ConnectError> {
        Self::from_config(find(kubeconfig, context).await?, Author::Operator)
    }

    /// A tenant can write this kubeconfig, so it may run no program and read no file.
    pub async fn from_untrusted(
        kubeconfig: &[u8],
        tls: Verification,
    ) -> Result<Self, ConnectError> {
        // The parser's own message can quote a token.
        let malformed = || ConnectError::Unusable("it is not a kubeconfig in YAML".into());
        let text = std::str::from_utf8(kubeconfig).map_err(|_| malformed())?;
        let mut file =
            Kubeconfig::from_yaml(text.trim_start_matches('\u{feff}')).map_err(|_| malformed())?;
        if let Some(field) = local_access(&file) {
            return Err(ConnectError::Forbidden(field));
        }
        let mut clusters = file.clusters.iter().filter_map(|named| named.cluster.as_ref());
        if lockdown::is_on() && clusters.any(|it| it.proxy_url.is_some()) {
            let advice = "it sets proxy-url, which --multi-tenant refuses: name the server itself";
            return Err(ConnectError::Unusable(advice.into()));
        }
        // As in Flux, only serviceAccountName impersonates.
        for user in file.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
            (user.impersonate, user.impersonate_uid) = (None, None);
            (user.impersonate_groups, user.impersonate_user_extra) = (None, None);
        }
        let mut config = configure(file, &KubeConfigOptions::default()).await?;
        let insists =
            tls == Verification::Always && std::mem::take(&mut config.accept_invalid_certs);
        lockdown::check(config.cluster_url.host().unwrap_or_default()).map_err(unusable)?;
        let mut client = Self::from_config(config, Author::Tenant)?;
        client.ignores_skip_verify = insists;
        Ok(client)
    }

    fn from_config(mut config: Config, author: Author) -> Result<Self, ConnectError> {
        // Fails only when a provider is installed already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        let url = &config.cluster_url;
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let server =
            format!("{}{port}{}", url.host().unwrap_or_default(), url.path().trim_end_matches('/'));
        Ok(Self::new(transport(config, author).map_err(unusable)?, server))
    }
}

/// Where a cluster is, with no credentials for it.
pub struct Server(Config);

impl Server {
    /// As [`Client::connect`] does.
    pub async fn find(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
    ) -> Result<Self, ConnectError> {
        let mut config = find(kubeconfig, context).await?;
        config.auth_info = AuthInfo::default();
        Ok(Self(config))
    }

    pub fn with_token(&self, token: &str) -> Result<Client, ConnectError> {
        let mut config = self.0.clone();
        config.auth_info.token = Some(token.into());
        Client::from_config(config, Author::Operator)
    }
}

async fn find(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Config, ConnectError> {
    let file = match kubeconfig {
        Some(path) => Kubeconfig::read_from(path).map_err(unusable)?,
        None => match (read_default(), Config::incluster()) {
            (Ok(file), _) => file,
            (Err(error), _) if !is_absent(&error) => return Err(unusable(error)),
            (Err(_), Ok(config)) if context.is_none() => return Ok(config),
            (Err(error), _) => return Err(ConnectError::NoConfig(error.to_string())),
        },
    };
    let options = KubeConfigOptions { context: context.map(String::from), ..Default::default() };
    configure(file, &options).await
}

/// As in kubectl, a file of `KUBECONFIG` that does not exist is passed over.
fn read_default() -> Result<Kubeconfig, KubeconfigError> {
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut files =
        std::env::split_paths(&listed).filter(|it| it.exists()).map(Kubeconfig::read_from);
    let first = files.next().unwrap_or_else(Kubeconfig::read)?;
    files.try_fold(first, |mut all, next| {
        all.current_context.take_if(|name| name.is_empty());
        all.merge(next?)
    })
}

fn is_absent(error: &KubeconfigError) -> bool {
    match error {
        KubeconfigError::ReadConfig(_, path) => !path.exists(),
        other => matches!(other, KubeconfigError::FindPath),
    }
}

/// As in kubectl, the environment's proxy is not for a server on this machine.
async fn configure(file: Kubeconfig, options: &KubeConfigOptions) -> Result<Config, ConnectError> {
    let clusters = file.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let own_proxies: Vec<http::Uri> =
        clusters.filter_map(|it| it.proxy_url.as_ref()?.parse().ok()).collect();
    let mut config = Config::from_custom_kubeconfig(file, options).await.map_err(unusable)?;
    let is_local = config.cluster_url.host().is_some_and(is_loopback);
    config.proxy_url.take_if(|proxy| is_local && !own_proxies.contains(proxy));
    Ok(config)
}

/// kube's own leaves Nagle's algorithm on, which delays the first request of each connection by
/// 40 ms, and gives a SOCKS proxy no password. It still serves where there is an HTTP proxy.
fn transport(config: Config, author: Author) -> kube::Result<kube::Client> {
    let resolver = tower::service_fn(move |name: Name| async move {
        let addresses = match author {
            Author::Operator => tokio::net::lookup_host((name.as_str(), 0)).await?.collect(),
            Author::Tenant => lockdown::look_up(name.as_str(), 0).await?,
        };
        std::io::Result::Ok(addresses.into_iter())
    });
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    match config.proxy_url.clone() {
        None => over(tcp, config),
        Some(proxy) if matches!(proxy.scheme_str(), Some("socks5" | "socks5h")) => {
            let login = proxy.to_string().parse().ok().as_ref().and_then(login_of);
            let socks = SocksV5::new(proxy, tcp);
            match login {
                Some((user, password)) => over(socks.with_auth(user, password), config),
                None => over(socks, config),
            }
        }
        Some(_) => config.try_into(),
    }
}

fn over<C>(connector: C, config: Config) -> kube::Result<kube::Client>
where
    C: Service<http::Uri, Response = TokioIo<TcpStream>> + Clone + Send + Sync + 'static,
    C::Future: Send,
    C::Error: Into<BoxError>,
{
    let mut connector =
        TimeoutConnector::new(config.rustls_https_connector_with_connector(connector)?);
    connector.set_connect_timeout(config.connect_timeout);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(Builder::new(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector));
    Ok(kube::Client::new(service, config.default_namespace))
}

fn unusable(error: impl std::fmt::Display) -> ConnectError {
    // Later lines are an excerpt of the file.
    ConnectError::Unusable(error.to_string().lines().next().unwrap_or_default().into())
}

/// The first field that would reach into the controller's own Pod.
fn local_access(file: &Kubeconfig) -> Option<&'static str> {
    let users =
        file.auth_infos.iter().filter_map(|named| named.auth_info.as_ref()).flat_map(|user| {
            [
                ("exec", user.exec.is_some()),
                ("auth-provider", user.auth_provider.is_some()),
                ("tokenFile", user.token_file.is_some()),
                ("client-certificate", user.client_certificate.is_some()),
                ("client-key", user.client_key.is_some()),
            ]
        });
    let clusters = file.clusters.iter().filter_map(|named| named.cluster.as_ref());
    let authorities =
        clusters.map(|cluster| ("certificate-authority", cluster.certificate_authority.is_some()));
    users.chain(authorities).find_map(|(field, present)| present.then_some(field))
}
