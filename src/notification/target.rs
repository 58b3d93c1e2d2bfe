//! A Provider's spec and Secrets, checked.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::{Value, json};
use url::Url;

use super::{Format, Message};
use crate::api::provider::Spec;
use crate::api::{Kind, LocalRef, Object, Provider};
use crate::cluster::Error;
use crate::cluster::secret::Data;
use crate::git::GitHubApp;
use crate::health::Expression;
use crate::manifest::{NamespacedName, Redactor, yaml};
use crate::net::{Access, Proxy, Remote};
use crate::source::{Fault, Secret};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

pub type SecretReader<'a> =
    &'a (dyn Fn(NamespacedName) -> BoxFuture<'a, Result<Option<Arc<Data>>, Error>> + Sync);

/// What the spec alone says.
pub struct Settings {
    pub provider: Arc<Object<Provider>>,
    pub spec: Spec,
    pub format: &'static Format,
    pub timeout: Duration,
    status_name: Option<Expression>,
}

/// All that it takes to send.
pub struct Target {
    pub settings: Arc<Settings>,
    /// The address, with the way to it.
    pub remote: Remote,
    pub token: Option<String>,
    pub login: Option<(String, String)>,
    pub headers: Vec<(String, String)>,
    pub app: Option<GitHubApp>,
    pub secrets: Redactor,
}

impl Settings {
    pub fn new(provider: &Arc<Object<Provider>>) -> Result<Self, String> {
        let spec = provider.spec.clone()?;
        let status_name = spec.commit_status_expr.as_deref().map(Expression::compile).transpose();
        Ok(Self {
            format: Format::named(&spec.kind)?,
            timeout: spec
                .timeout
                .as_ref()
                .map_or(Ok(DEFAULT_TIMEOUT), |it| it.positive("spec.timeout"))?,
            status_name: status_name.map_err(|why| format!("spec.commitStatusExpr: {why}"))?,
            provider: provider.clone(),
            spec,
        })
    }

    /// The name under which a commit has this object's status.
    pub fn status_name(&self, message: &Message) -> Result<String, String> {
        let Some(expression) = &self.status_name else {
            let (object, uid) =
                (&message.recorded, self.provider.meta.uid.split('-').next().unwrap_or_default());
            return Ok(
                format!("{}/{}/{uid}", object.resource.kind, object.meta.name).to_lowercase()
            );
        };
        let alert = message.alert.as_deref().map(as_variable);
        let variables = json!({"event": message.as_event(), "alert": alert, "provider": as_variable(&self.provider)});
        expression.text(&variables).map_err(|why| format!("spec.commitStatusExpr: {why}"))
    }
}

fn as_variable<K: Kind>(Object { meta, spec, .. }: &Object<K>) -> Value {
    let metadata = json!({
        "name": meta.name, "namespace": meta.namespace, "uid": meta.uid,
        "labels": meta.labels, "annotations": meta.annotations,
    });
    json!({"apiVersion": K::api_version(), "kind": K::KIND, "metadata": metadata, "spec": spec.as_ref().ok()})
}

impl Target {
    /// The inner error is one that only an edit can end. It quotes no value.
    pub async fn read(
        settings: &Arc<Settings>,
        read: SecretReader<'_>,
    ) -> Result<Result<Self, String>, Error> {
        let Spec { secret_ref, cert_secret_ref, proxy_secret_ref, .. } = &settings.spec;
        let mut found = [None, None, None];
        let named = [
            ("secretRef", secret_ref),
            ("certSecretRef", cert_secret_ref),
            ("proxySecretRef", proxy_secret_ref),
        ];
        for (secret, (field, name)) in found.iter_mut().zip(named) {
            let Some(LocalRef { name }) = name else { continue };
            let place = NamespacedName::new(&settings.provider.meta.namespace, name);
            match read(place.clone()).await? {
                Some(data) => *secret = Some(Secret { name: name.clone(), data }),
                None => {
                    return Ok(Err(format!(
                        "spec.{field}: Secret {place} does not exist: create it"
                    )));
                }
            }
        }
        Ok(Self::new(settings, found))
    }

    fn new(
        settings: &Arc<Settings>,
        [secret, certificates, proxy]: [Option<Secret>; 3],
    ) -> Result<Self, String> {
        let (Settings { spec, format, .. }, said) = (&**settings, |fault: Fault| fault.message);
        let key = |name: &str| {
            Some(secret.as_ref()?.text(name)?.trim().to_owned()).filter(|it| !it.is_empty())
        };
        let plain_proxy =
            key("proxy").or(spec.proxy.clone()).map(|address| Proxy::new(&address, None));
        let plain_proxy = plain_proxy.transpose().map_err(|why| format!("the proxy's {why}"))?;
        let tls =
            certificates.map(|it| it.required_tls()).or_else(|| secret.as_ref().map(Secret::tls));
        let access = Access {
            tls: tls.transpose().map_err(said)?.unwrap_or_default(),
            proxy: proxy.map(|it| it.proxy()).transpose().map_err(said)?.or(plain_proxy),
            ..Access::default()
        };
        let address = key("address").or(spec.address.clone());
        let address = address
            .filter(|it| (format.takes_address)(it))
            .or(format.default_address.map(String::from));
        let address = address
            .ok_or("it has no address: set spec.address, or the key address of its Secret")?;
        let app = secret.as_ref().filter(|_| key("githubAppID").is_some()).map(Secret::github_app);
        let mut target = Self {
            settings: settings.clone(),
            remote: remote(&address, access)
                .ok_or("its address is not a URL with http:// or https:// and a host")?,
            token: key("token"),
            login: key("password").map(|password| (key("username").unwrap_or_default(), password)),
            headers: key("headers")
                .map_or(Some(Vec::new()), |it| headers(&it))
                .ok_or("the key headers of its Secret is not a YAML map of headers")?,
            app: app.transpose().map_err(said)?,
            secrets: Redactor::default(),
        };
        let url = target.remote.url();
        let parts = [
            address.as_str(),
            url.host_str().unwrap_or_default(),
            url.path().trim_matches('/'),
            url.query().unwrap_or_default(),
        ];
        let values =
            target.headers.iter().chain(&target.login).map(|(_, value)| value).chain(&target.token);
        let mut secrets = Redactor::default();
        parts
            .into_iter()
            .chain(values.map(String::as_str))
            .for_each(|it| secrets.add(it.as_bytes()));
        target.secrets = secrets;
        format.needs.iter().try_for_each(|need| need.check(&target))?;
        Ok(target)
    }

    pub fn channel(&self) -> &str {
        self.settings.spec.channel.as_deref().unwrap_or_default()
    }

    /// The address, with more to its path. Each part is one segment, whatever it holds.
    pub fn url(&self, parts: &[&str]) -> Url {
        below(self.remote.url(), parts)
    }
}

pub fn below(base: &Url, parts: &[&str]) -> Url {
    let mut url = base.clone();
    if let (Ok(mut path), false) = (url.path_segments_mut(), parts.is_empty()) {
        path.pop_if_empty().extend(parts);
    }
    url
}

/// The API of a repository that is given by its SSH address is on HTTPS.
fn remote(address: &str, access: Access) -> Option<Remote> {
    let remote = Remote::new(address, access.clone()).ok()?;
    match remote.is_ssh() {
        true if address.contains('@') => Remote::new(
            &format!("https://{}{}", remote.url().host_str()?, remote.url().path()),
            access,
        )
        .ok(),
        true => None,
        false => Some(remote),
    }
}

fn headers(text: &str) -> Option<Vec<(String, String)>> {
    let header = |(name, value): (&String, &Value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        (http::HeaderName::try_from(name).is_ok() && http::HeaderValue::try_from(&value).is_ok())
            .then(|| (name.clone(), value))
    };
    let map = yaml::load(text, yaml::Dialect::Config).ok()?.into_iter().next()?.into_json().ok()?;
    map.as_object()?.iter().map(header).collect()
}
