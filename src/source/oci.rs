//! An OCIRepository: from its reference to one layer of a manifest.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cache::{Attempt, Made};
use super::inputs::Within;
use super::package::{self, Package};
use super::registry::{Session, Signers, pattern};
use super::spec::{check_provider, given, invalid};
use super::{Cause, Fault, Fetched, Fetcher, Timing, Wanted};
use crate::api::oci_repository::{Operation, Spec};
use crate::api::source::{ORIGIN_REVISION, Observed, Status};
use crate::api::{ArtifactStatus, SourceKind};
use crate::artifact::{MOST_MIB_PACKED, MOST_MIB_UNPACKED};
use crate::net::Tls;
use crate::oci::{DockerConfig, HELM_CHART, Name, Reference, Target, is_digest, is_tag};
use crate::tree::ignore;
use crate::version::Range;

/// Of the annotations that go into a status.
const MOST_BYTES_OF_METADATA: usize = 32 << 10;

type Metadata = Option<BTreeMap<String, String>>;

pub struct OciFetcher {
    target: Target,
    reference: Reference,
    signers: Option<Signers>,
    /// The layer to take, and the files to leave out of it.
    recipe: Observed,
    wanted: Wanted,
}

pub fn check(spec: &Spec) -> Result<Timing, Fault> {
    name(spec)?;
    reference(spec)?;
    check_provider(spec.provider, spec.secret_ref.as_ref())?;
    spec.verify.iter().try_for_each(Signers::check)?;
    Timing::parse(&spec.interval, spec.timeout.as_ref())
}

fn name(spec: &Spec) -> Result<Name, Fault> {
    Name::parse(&spec.url).map_err(|error| Cause::Url.because(format!("spec.url: {error}")))
}

fn reference(spec: &Spec) -> Result<Reference, Fault> {
    let wanted = spec.reference.clone().unwrap_or_default();
    let wrong =
        |field, text, what| invalid(format!("spec.ref.{field}: {text:?} is not a valid {what}"));
    match (given(&wanted.digest), given(&wanted.semver), given(&wanted.tag).unwrap_or("latest")) {
        (Some(digest), ..) if is_digest(digest) => Ok(Reference::Digest(digest.into())),
        (Some(digest), ..) => {
            Err(wrong("digest", digest, "digest, such as sha256: and 64 hex digits"))
        }
        (_, Some(text), _) => Ok(Reference::Highest {
            range: Range::parse(text).ok_or_else(|| wrong("semver", text, "range of versions"))?,
            text: text.into(),
            filter: given(&wanted.semver_filter)
                .map(|it| pattern("spec.ref.semverFilter", it))
                .transpose()?,
            is_of_helm: spec
                .layer_selector
                .as_ref()
                .is_some_and(|it| given(&it.media_type) == Some(HELM_CHART)),
        }),
        (.., tag) if is_tag(tag) => Ok(Reference::Tag(tag.into())),
        (.., tag) => Err(wrong("tag", tag, "tag")),
    }
}

impl OciFetcher {
    pub async fn new(
        spec: &Spec,
        status: &Status,
        within: Within<'_>,
        wanted: Wanted,
    ) -> Result<Self, Fault> {
        let (name, mut config) = (name(spec)?, DockerConfig::default());
        let mut secrets = Vec::from_iter(within.login(spec.secret_ref.as_ref()).await?);
        if let Some(account) = given(&spec.service_account_name) {
            secrets.extend(within.pull_secrets(account).await?);
        }
        for secret in secrets {
            config.extend(secret.docker_config()?);
        }
        let unchecked = Tls { is_unchecked: spec.insecure, ..Tls::default() };
        let target = Target {
            login: config.login_for(&name),
            tls: within.tls(spec.cert_secret_ref.as_ref()).await?.unwrap_or(unchecked),
            proxy: within.proxy(spec.proxy_secret_ref.as_ref()).await?,
            may_use_http: spec.insecure || name.is_local(),
            name,
        };
        let reference = match wanted.pinned() {
            Some(artifact) => {
                Reference::Digest(artifact.revision.rsplit('@').next().unwrap_or_default().into())
            }
            None => reference(spec)?,
        };
        let recipe = match wanted {
            Wanted::Stored(_) => status.observed.clone(),
            _ => Observed {
                observed_layer_selector: spec.layer_selector.clone(),
                observed_ignore: spec.ignore.clone(),
                ..Observed::default()
            },
        };
        let signers =
            Signers::read(spec.verify.as_ref().filter(|_| wanted.is_verified()), within).await?;
        Ok(Self { target, reference, signers, recipe, wanted })
    }

    /// The revision, and the digest of its manifest.
    fn look(&self, session: &Session) -> Result<(String, String), Fault> {
        if let Reference::Digest(digest) = &self.reference {
            return Ok((digest.clone(), digest.clone()));
        }
        let tag = session.tag(&self.reference)?.unwrap_or_default();
        let digest = session.digest(&tag)?;
        Ok((format!("{tag}@{digest}"), digest))
    }

    fn pull(
        &self,
        session: &Session,
        digest: &str,
        attempt: &Attempt,
    ) -> Result<(Package, Metadata), Fault> {
        let Attempt { sharing, folder, deadline, .. } = attempt;
        let selector = self.recipe.observed_layer_selector.clone().unwrap_or_default();
        let (media_type, is_copied) =
            (given(&selector.media_type), selector.operation == Some(Operation::Copy));
        let ignored = self.recipe.observed_ignore.as_deref();
        sharing.lasting((&self.target, digest, media_type, is_copied, ignored), || {
            let manifest = session.registry.manifest(digest, deadline)?;
            let absent = || {
                let of_type =
                    media_type.map(|it| format!(" of the type {it:?}")).unwrap_or_default();
                Cause::Content.because(format!("{digest} has no layer{of_type}"))
            };
            let layer = manifest.layer(media_type).ok_or_else(absent)?;
            let blob = session.registry.layer(layer, MOST_MIB_PACKED, folder, deadline)?;
            let package = if is_copied {
                Package::open(SourceKind::OciRepository, blob, folder, deadline)?
            } else {
                let files = package::unpack(&blob, MOST_MIB_UNPACKED, folder, deadline);
                let files =
                    files.map_err(|fault| fault.within(format!("the layer of {digest}")))?;
                let view = ignore::apply(Arc::new(files.clone()), ignored)
                    .map_err(|it| Cause::Content.because(it))?;
                Package::of_files(&files.visible_in(&*view)?, folder, deadline)?
            };
            Ok((package, metadata(manifest.annotations.unwrap_or_default())))
        })
    }

    fn fetch_unnamed(&self, attempt: &mut Attempt) -> Result<Fetched, Fault> {
        let session = Session::open(&self.target, attempt)?;
        let (revision, digest) = self.look(&session)?;
        let signers = self.signers.as_ref().map(|it| session.verify(&digest, it)).transpose()?;
        if let Some(current) =
            attempt.current(&revision, "").filter(|_| self.wanted == Wanted::Newest)
        {
            return Ok(Fetched { signers, ..current });
        }
        let (package, metadata) = self.pull(&session, &digest, attempt)?;
        Ok(match &self.wanted {
            Wanted::Stored(artifact) => attempt.keep_stored(artifact, package),
            Wanted::Earlier(artifact) => {
                attempt.as_announced(&ArtifactStatus { metadata, ..artifact.clone() }, package)
            }
            _ => {
                let made = Made {
                    revision,
                    origin: String::new(),
                    package,
                    metadata,
                    observed: self.recipe.clone(),
                };
                Fetched { signers, ..attempt.keep(made) }
            }
        })
    }
}

impl Fetcher for OciFetcher {
    fn fetch(&self, attempt: &mut Attempt) -> Result<Fetched, Fault> {
        self.fetch_unnamed(attempt).map_err(|fault| fault.within(&self.target.name))
    }

    fn resolve(&self, attempt: &mut Attempt) -> Result<String, Fault> {
        let looked = self.look(&Session::open(&self.target, attempt)?);
        Ok(looked.map_err(|fault| fault.within(&self.target.name))?.0)
    }
}

/// As many as a status has room for: the origin revision, and then the shortest.
fn metadata(annotations: BTreeMap<String, String>) -> Metadata {
    let mut all = Vec::from_iter(annotations);
    all.sort_by_key(|(key, value)| (key != ORIGIN_REVISION, key.len() + value.len()));
    let mut size = 0;
    all.retain(|(key, value)| {
        size += key.len() + value.len();
        size <= MOST_BYTES_OF_METADATA
    });
    (!all.is_empty()).then(|| all.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_that_cannot_work_is_refused_by_name() {
        for (fields, name) in [
            (json!({"url": "oci://registry.example/app:v1"}), "spec.url: it must have no tag"),
            (json!({"ref": {"digest": "sha256:abc"}}), "spec.ref.digest: "),
            (json!({"ref": {"semver": "latest"}}), "spec.ref.semver: "),
            (json!({"ref": {"semver": "*", "semverFilter": "("}}), "spec.ref.semverFilter: "),
            (json!({"ref": {"tag": "../v1"}}), "spec.ref.tag: "),
            (json!({"provider": "gcp"}), "spec.provider: gcp is not supported"),
            (
                json!({"verify": {"provider": "notation"}}),
                "spec.verify.provider: notation is not supported",
            ),
            (
                json!({"verify": {"provider": "cosign", "matchOIDCIdentity": [{"issuer": "(", "subject": ""}]}}),
                "spec.verify.matchOIDCIdentity: ",
            ),
        ] {
            let mut spec = json!({"url": "oci://registry.example/app", "interval": "1m"});
            json_patch::merge(&mut spec, &fields);
            let message = check(&serde_json::from_value(spec).unwrap()).unwrap_err().message;
            assert!(message.starts_with(name), "{message}");
        }
    }

    #[test]
    fn an_annotation_that_no_status_has_room_for_is_left_out() {
        let all = [
            ("a", "x".repeat(1 << 20)),
            ("b", "short".into()),
            (ORIGIN_REVISION, "main@sha1:1".into()),
        ];
        let kept = metadata(all.map(|(key, value)| (key.to_owned(), value)).into()).unwrap();
        assert_eq!(Vec::from_iter(kept.keys()), ["b", ORIGIN_REVISION]);
    }
}
