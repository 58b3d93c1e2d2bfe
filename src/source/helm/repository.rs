//! A HelmRepository: its login, and the charts in it.

use std::time::Duration;

use crate::api::Interval;
use crate::api::helm_repository::Spec;
use crate::artifact::Blob;
use crate::helm::chart::{Chart, MOST_MIB_PACKED, MOST_MIB_UNPACKED};
use crate::helm::index::Index;
use crate::net::{self, Access, Credentials, Remote, Tls};
use crate::oci::{self, HELM_CHART, Name, Reference, Target};
use crate::source::cache::Attempt;
use crate::source::inputs::Within;
use crate::source::package::{Package, unusable};
use crate::source::registry::{Session, Signers};
use crate::source::spec::{check_provider, invalid};
use crate::source::{Cause, Fault, Secret, Timing};
use crate::version::{Range, version_of};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
/// The layer of a chart that Helm pushed before 3.7.
const OLD_HELM_CHART: &str = "application/tar+gzip";

/// Where charts are, and what lets us in.
#[derive(Clone)]
pub enum Repository {
    Http { remote: Remote, passes_credentials: bool },
    Oci { url: String, secret: Option<Secret>, tls: Tls, may_use_http: bool },
}

/// One version of a chart.
pub struct Found {
    pub version: String,
    /// The digest of its manifest and who signed that, if it was checked.
    pub verified: Option<(String, String)>,
    place: Place,
}

enum Place {
    Http { remote: Remote, digest: String },
    Oci { target: Target, tag: String },
}

pub fn check(spec: &Spec) -> Result<Timing, Fault> {
    if spec.is_oci() != spec.url.starts_with("oci://") {
        return Err(
            Cause::Url.because("spec.url: an oci:// address and spec.type: oci go together")
        );
    }
    Repository::anonymous(&spec.url).map_err(|fault| fault.within("spec.url"))?;
    check_provider(spec.provider.filter(|_| spec.is_oci()), spec.secret_ref.as_ref())?;
    Timing::parse(
        &spec.interval.clone().unwrap_or(Interval::from(DEFAULT_INTERVAL)),
        spec.timeout.as_ref(),
    )
}

impl Repository {
    pub fn anonymous(url: &str) -> Result<Self, Fault> {
        let wrong = |error| Cause::Url.because(error);
        if url.starts_with("oci://") {
            let url = url.trim().trim_end_matches('/').to_owned();
            Name::of_chart(&format!("{url}/chart")).map_err(wrong)?;
            return Ok(Self::Oci { url, secret: None, tls: Tls::default(), may_use_http: false });
        }
        match Remote::new(url, Access::default()) {
            Ok(remote) if !remote.is_ssh() => Ok(Self::Http { remote, passes_credentials: false }),
            _ => Err(Cause::Url.because("it is not an http://, https:// or oci:// URL")),
        }
    }

    pub async fn of(spec: &Spec, within: Within<'_>) -> Result<Self, Fault> {
        check(spec)?;
        let secret = within.login(spec.secret_ref.as_ref()).await?;
        let tls = match (within.tls(spec.cert_secret_ref.as_ref()).await?, &secret) {
            (None, Some(secret)) => secret.tls()?,
            (tls, _) => tls.unwrap_or_default(),
        };
        Ok(match Self::anonymous(&spec.url)? {
            Self::Oci { url, .. } => Self::Oci { url, secret, tls, may_use_http: spec.insecure },
            Self::Http { remote, .. } => {
                let credentials = secret
                    .map(|it| it.http_credentials(&remote.access().credentials))
                    .transpose()?;
                let access =
                    Access { credentials: credentials.unwrap_or_default(), tls, proxy: None };
                Self::Http {
                    remote: Remote::new(&spec.url, access)?,
                    passes_credentials: spec.pass_credentials,
                }
            }
        })
    }

    /// `index` is this repository's, unless it is a registry.
    pub fn find(
        &self,
        (chart, wanted): (&str, &str),
        index: Option<&Index>,
        signers: Option<&Signers>,
        attempt: &Attempt,
    ) -> Result<Found, Fault> {
        match (self, index) {
            (Self::Oci { url, secret, tls, may_use_http }, _) => {
                let name = Name::of_chart(&format!("{url}/{chart}"));
                let name = name.map_err(|error| {
                    Cause::ChartReference.because(format!("{chart:?}: {error}"))
                })?;
                let login = secret
                    .as_ref()
                    .map(|it| registry_login(it, &name))
                    .transpose()?
                    .unwrap_or_default();
                let target = Target {
                    name,
                    login,
                    tls: tls.clone(),
                    proxy: None,
                    may_use_http: *may_use_http,
                };
                find_in_registry(&target, wanted, signers, attempt)
                    .map_err(|fault| fault.within(&target.name))
            }
            _ if signers.is_some() => {
                Err(invalid("spec.verify needs a HelmRepository of the type oci"))
            }
            (_, None) => Err(Cause::Upstream.because("its repository has no index")),
            (Self::Http { remote, passes_credentials }, Some(index)) => {
                let entry = index
                    .find(chart, wanted)
                    .map_err(|why| Cause::ChartReference.because(why).within(remote))?;
                let at = beneath(remote, &entry.url)?;
                let at = if *passes_credentials {
                    at.with_credentials(remote.access().credentials.clone())
                } else {
                    at
                };
                let place = Place::Http {
                    remote: at,
                    digest: entry.digest.trim_start_matches("sha256:").into(),
                };
                Ok(Found { version: entry.version, verified: None, place })
            }
        }
    }
}

/// Where a link in the repository's folder leads. A query, which may be its login, goes along.
pub fn beneath(repository: &Remote, link: &str) -> Result<Remote, Fault> {
    let mut folder = repository.url().clone();
    folder.set_path(&format!("{}/", repository.url().path().trim_end_matches('/')));
    let url = folder.join(link).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url
        .ok_or_else(|| Cause::Fetch.because("the index gives no http:// or https:// URL for it"))?;
    if url.query().is_none() && url::Url::parse(link).is_err() && url.origin() == folder.origin() {
        url.set_query(folder.query());
    }
    Ok(repository.at(url)?)
}

fn registry_login(secret: &Secret, name: &Name) -> Result<oci::Login, Fault> {
    match secret.http_credentials(&Credentials::None)? {
        Credentials::None if secret.tls()? == Tls::default() => {
            Ok(secret.docker_config()?.login_for(name))
        }
        credentials => Ok(oci::Login { credentials, refresh_token: None }),
    }
}

/// An exact version needs no list of tags.
fn find_in_registry(
    target: &Target,
    wanted: &str,
    signers: Option<&Signers>,
    attempt: &Attempt,
) -> Result<Found, Fault> {
    let (session, tag) = (Session::open(target, attempt)?, wanted.replace('+', "_"));
    let reference = match Range::parse(wanted) {
        _ if version_of(wanted).is_some() && oci::is_tag(&tag) => Reference::Tag(tag),
        Some(range) => {
            Reference::Highest { text: wanted.into(), range, filter: None, is_of_helm: true }
        }
        None => {
            return Err(Cause::ChartReference
                .because(format!("{wanted:?} is neither a version nor a range")));
        }
    };
    let tag = session.tag(&reference)?.unwrap_or_default();
    let verify = |signers| -> Result<_, Fault> {
        let digest = session.digest(&tag)?;
        session.verify(&digest, signers).map(|signer| (digest, signer))
    };
    let verified = signers.map(verify).transpose()?;
    Ok(Found {
        version: tag.replace('_', "+"),
        verified,
        place: Place::Oci { target: target.clone(), tag },
    })
}

impl Found {
    /// The package as the repository has it.
    pub fn pull(&self, attempt: &Attempt) -> Result<Package, Fault> {
        let Attempt { sharing, folder, deadline, .. } = attempt;
        let open = |blob| {
            let package = Package::of_tarball(blob, MOST_MIB_UNPACKED, folder, deadline)?;
            chart_in(&package).map(|_| package)
        };
        match &self.place {
            Place::Http { remote, digest } => {
                let download = || {
                    Blob::copy(
                        net::download(remote, deadline)?,
                        "the chart",
                        MOST_MIB_PACKED,
                        folder,
                    )
                };
                let package = match format!("sha256:{}", digest.to_lowercase()) {
                    digest if oci::is_digest(&digest) => sharing.lasting((remote, &digest), || {
                        open(download()?.checked("the chart", &digest)?)
                    }),
                    _ => sharing.recent(("chart", remote), |_| open(download()?)),
                };
                package.map_err(|fault| fault.within(remote))
            }
            Place::Oci { target, tag } => {
                let session = Session::open(target, attempt)?;
                let digest = self
                    .verified
                    .as_ref()
                    .map_or_else(|| session.digest(tag), |(it, _)| Ok(it.clone()));
                let pull = |digest: String| {
                    sharing.lasting((target, &digest), || {
                        let manifest = session.registry.manifest(&digest, deadline)?;
                        let layer = manifest
                            .layer(Some(HELM_CHART))
                            .or(manifest.layer(Some(OLD_HELM_CHART)));
                        let layer = layer.ok_or_else(|| {
                            Cause::Content.because(format!("{tag} is not a chart"))
                        })?;
                        open(session.registry.layer(layer, MOST_MIB_PACKED, folder, deadline)?)
                    })
                };
                digest.and_then(pull).map_err(|fault| fault.within(&target.name))
            }
        }
    }
}

pub fn chart_in(package: &Package) -> Result<Chart, Fault> {
    Chart::of_unpacked(package.content.files().map_err(|why| Cause::Content.because(why))?)
        .map_err(unusable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_relative_to_the_folder_and_takes_the_login_only_to_its_host() {
        let repository =
            Remote::new("https://me:pw@charts.example/stable?key=1", Access::default()).unwrap();
        for (link, expected, has_login) in [
            ("index.yaml", "https://charts.example/stable/index.yaml?key=1", true),
            ("../a-1.tgz", "https://charts.example/a-1.tgz?key=1", true),
            ("https://charts.example/a-1.tgz", "https://charts.example/a-1.tgz", true),
            ("http://charts.example/a-1.tgz", "http://charts.example/a-1.tgz", false),
            ("//other.example/a-1.tgz", "https://other.example/a-1.tgz", false),
        ] {
            let found = beneath(&repository, link).unwrap();
            assert_eq!(
                (found.url().as_str(), found.access().credentials != Credentials::None),
                (expected, has_login)
            );
        }
        assert!(beneath(&repository, "file:///etc/passwd").is_err());
    }
}
