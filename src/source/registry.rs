//! The questions that sources put to a registry, each shared with those who ask the same.

use std::sync::Arc;

use regex::Regex;

use super::cache::Attempt;
use super::inputs::Within;
use super::spec::invalid;
use super::{Cause, Fault, Secret};
use crate::api::source::{Identity, Verify, VerifyProvider};
use crate::net;
use crate::oci::{Reference, Registry, Target, Trust};

/// One repository, for the length of an attempt.
pub struct Session<'a> {
    pub registry: Arc<Registry>,
    target: &'a Target,
    attempt: &'a Attempt<'a>,
}

/// Whose signature counts, as the spec and its Secrets say.
#[derive(Hash)]
pub enum Signers {
    Keys(Secret),
    Keyless { root: Option<Secret>, identities: Vec<Identity> },
}

impl<'a> Session<'a> {
    pub fn open(target: &'a Target, attempt: &'a Attempt) -> Result<Self, Fault> {
        let registry =
            attempt.sharing.lasting(target, || Ok(Arc::new(Registry::new(target.clone()))))?;
        Ok(Self { registry, target, attempt })
    }

    /// The tag that a reference stands for, if it has one.
    pub fn tag(&self, reference: &Reference) -> Result<Option<String>, Fault> {
        let Attempt { sharing, deadline, .. } = self.attempt;
        match reference {
            Reference::Digest(_) => Ok(None),
            Reference::Tag(tag) => Ok(Some(tag.clone())),
            Reference::Highest { text, .. } => {
                let tags = sharing.recent(("tags", self.target), |_| {
                    Ok(Arc::new(self.registry.tags(deadline)?))
                })?;
                let absent = || Cause::Fetch.because(format!("no tag is in the range {text:?}"));
                Ok(Some(reference.select(&tags).ok_or_else(absent)?.into()))
            }
        }
    }

    pub fn digest(&self, tag: &str) -> Result<String, Fault> {
        let Attempt { sharing, deadline, .. } = self.attempt;
        sharing
            .recent(("digest", self.target, tag), |_| Ok(self.registry.resolve(tag, deadline)?))
    }

    /// Tells who has signed it. A change of the keys is checked at once, which Flux does not do.
    pub fn verify(&self, digest: &str, signers: &Signers) -> Result<String, Fault> {
        let Attempt { sharing, deadline, .. } = self.attempt;
        sharing.lasting(("signer", self.target, digest, signers), || {
            match signers.trust()?.verify(&self.registry, digest, deadline) {
                Ok(signer) => Ok(format!("{digest} is signed by {signer}")),
                Err(net::Error::Unverified(why)) => Err(Cause::Verification.because(why)),
                Err(error) => Err(Fault::from(error).within("its signatures")),
            }
        })
    }
}

impl Signers {
    pub fn check(verify: &Verify) -> Result<(), Fault> {
        match verify.provider {
            VerifyProvider::Cosign => patterns(&verify.identities).map(drop),
            VerifyProvider::Notation => {
                Err(invalid("spec.verify.provider: notation is not supported: sign with cosign"))
            }
        }
    }

    pub async fn read(verify: Option<&Verify>, within: Within<'_>) -> Result<Option<Self>, Fault> {
        let Some(verify) = verify else { return Ok(None) };
        Self::check(verify)?;
        if let Some(keys) = within.secret(verify.secret_ref.as_ref(), Cause::Verification).await? {
            return Ok(Some(Self::Keys(keys)));
        }
        let root =
            within.secret(verify.trusted_root_secret_ref.as_ref(), Cause::Verification).await?;
        Ok(Some(Self::Keyless { root, identities: verify.identities.clone() }))
    }

    fn trust(&self) -> Result<Trust, Fault> {
        let unusable = |secret: &Secret, why| {
            Cause::Verification.because(format!("Secret {}: {why}", secret.name))
        };
        match self {
            Self::Keys(secret) => {
                let names = secret.data.keys().filter(|name| name.ends_with(".pub"));
                let keys = names.map(|name| (name.clone(), secret.text(name).unwrap_or_default()));
                Trust::keys(keys).map_err(|why| unusable(secret, why))
            }
            Self::Keyless { root: None, identities } => Trust::keyless(None, patterns(identities)?)
                .map_err(|why| Cause::Verification.because(why)),
            Self::Keyless { root: Some(secret), identities } => {
                let (root, patterns) = (secret.text("trusted_root.json"), patterns(identities)?);
                let root = root.ok_or("the key trusted_root.json is missing".into());
                root.and_then(|root| Trust::keyless(Some(&root), patterns))
                    .map_err(|why| unusable(secret, why))
            }
        }
    }
}

fn patterns(identities: &[Identity]) -> Result<Vec<(Regex, Regex)>, Fault> {
    let pattern = |text| pattern("spec.verify.matchOIDCIdentity", text);
    identities.iter().map(|it| Ok((pattern(&it.issuer)?, pattern(&it.subject)?))).collect()
}

pub fn pattern(field: &str, text: &str) -> Result<Regex, Fault> {
    Regex::new(text).map_err(|_| invalid(format!("{field}: {text:?} is not a regular expression")))
}
