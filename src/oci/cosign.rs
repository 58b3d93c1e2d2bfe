//! cosign's signatures, in the formats of its versions 2 and 3. No log or authority is asked:
//! the proofs that come with a signature are checked against a trusted root.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use sigstore_verify::crypto::VerificationKey;
use sigstore_verify::trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot};
use sigstore_verify::types::{Bundle, DerPublicKey, Sha256Hash, SignatureBytes};
use sigstore_verify::{VerificationPolicy, Verifier};

use super::{Descriptor, Registry};
use crate::manifest::{Digest, items, some_of, text};
use crate::net::{Deadline, Error};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const MOST_SIGNATURES: usize = 100;

pub enum Trust {
    /// Each with its name.
    Keys(Vec<(String, VerificationKey)>),
    Keyless {
        verifier: Box<Verifier>,
        policy: VerificationPolicy,
        /// Of an issuer and a subject. With none, anyone will do.
        identities: Vec<(Regex, Regex)>,
    },
}

/// What it signs names the digest that is asked about. Whether it is true is yet to be checked.
struct Signature {
    signed: Vec<u8>,
    bytes: Vec<u8>,
    /// With the certificate and the proofs of a keyless one.
    bundle: Value,
    /// The digest of what the bundle is about.
    subject: String,
}

impl Trust {
    /// From names and their keys in PEM form.
    pub fn keys(keys: impl Iterator<Item = (String, String)>) -> Result<Self, String> {
        let parse = |(name, pem): (String, String)| {
            let key = DerPublicKey::from_pem(pem.trim())
                .ok()
                .and_then(|it| VerificationKey::from_spki(&it).ok());
            key.ok_or(format!("{name} is not a public key in PEM form")).map(|key| (name, key))
        };
        match keys.map(parse).collect::<Result<Vec<_>, _>>()? {
            keys if keys.is_empty() => Err("it has no key whose name ends in .pub".into()),
            keys => Ok(Self::Keys(keys)),
        }
    }

    /// A proof is demanded of each sort of log that the root has.
    pub fn keyless(root: Option<&str>, identities: Vec<(Regex, Regex)>) -> Result<Self, String> {
        let root = TrustedRoot::from_json(root.unwrap_or(SIGSTORE_PRODUCTION_TRUSTED_ROOT));
        let root = root.map_err(|_| "trusted_root.json is not a trusted root of Sigstore")?;
        let verifier =
            Verifier::new(&root).map_err(|error| format!("trusted_root.json: {error}"))?;
        let policy = VerificationPolicy::any_identity();
        let policy = if root.ctlogs.is_empty() { policy.skip_sct() } else { policy };
        let policy = if root.tlogs.is_empty() { policy.skip_tlog_unsafe() } else { policy };
        Ok(Self::Keyless { verifier: Box::new(verifier), policy, identities })
    }

    /// Tells who has signed the manifest with that digest.
    pub fn verify(
        &self,
        registry: &Registry,
        digest: &str,
        deadline: &Deadline,
    ) -> Result<String, Error> {
        let mut refusals = BTreeSet::new();
        for find in [bundles, legacy_signatures] {
            for layer in find(registry, digest, deadline)?.iter().take(MOST_SIGNATURES) {
                let content = registry.small_layer(layer, deadline)?;
                let signature = match layer.media_type.starts_with(BUNDLE) {
                    true => Signature::of_bundle(&content, digest),
                    false => Signature::of_legacy(layer, content, digest),
                };
                let other = || "a signature is damaged, or for another artifact".into();
                match signature.ok_or_else(other).and_then(|it| self.signer_of(&it)) {
                    Ok(signer) => return Ok(signer),
                    Err(why) => drop(refusals.insert(why)),
                }
            }
        }
        Err(Error::Unverified(match refusals.is_empty() {
            true => format!("{digest} has no signature"),
            false => format!(
                "{digest} has no trusted signature: {}",
                some_of(&Vec::from_iter(refusals), 3)
            ),
        }))
    }

    fn signer_of(&self, signature: &Signature) -> Result<String, String> {
        let (verifier, policy, identities) = match self {
            Self::Keyless { verifier, policy, identities } => (verifier, policy, identities),
            Self::Keys(keys) => {
                let bytes = SignatureBytes::from(signature.bytes.clone());
                let key =
                    keys.iter().find(|(_, key)| key.verify(&signature.signed, &bytes).is_ok());
                return key
                    .map(|(name, _)| format!("the key {name}"))
                    .ok_or("a signature is by another key".into());
            }
        };
        let bundle = Bundle::from_json(&signature.bundle.to_string()).ok();
        let bundle = bundle.filter(|it| it.signing_certificate().is_some());
        let bundle =
            bundle.ok_or("a signature has no certificate and proof, so it is not keyless")?;
        let subject = Sha256Hash::from_hex(signature.subject.trim_start_matches("sha256:"));
        let subject = subject.map_err(|_| "a keyless signature needs a digest by sha256")?;
        let proved =
            verifier.verify(subject, &bundle, policy).map_err(|error| error.to_string())?;
        let issuer = proved.issuer().unwrap_or_default();
        let subject = proved.identity().map_or("", |it| it.as_str());
        let is_match = |(issuers, subjects): &(Regex, Regex)| {
            issuers.is_match(issuer) && subjects.is_match(subject)
        };
        match identities.is_empty() || identities.iter().any(is_match) {
            true => Ok(format!("{subject} of {issuer}")),
            false => Err(format!(
                "a signature is by {subject} of {issuer}, which matchOIDCIdentity lacks"
            )),
        }
    }
}

/// A registry without the referrers API has their index under a tag.
fn bundles(
    registry: &Registry,
    digest: &str,
    deadline: &Deadline,
) -> Result<Vec<Descriptor>, Error> {
    let index = match registry.find(&format!("referrers/{digest}"), deadline) {
        Ok(None) | Err(Error::Server(_)) => {
            registry.find(&format!("manifests/{}", digest.replace(':', "-")), deadline)?
        }
        index => index?,
    };
    let mut layers = Vec::new();
    // The index can be wrong about their types, so each is read.
    for member in index.and_then(|it| it.manifests).iter().flatten().take(MOST_SIGNATURES) {
        let manifest = registry.manifest_or_index(&member.digest, deadline)?;
        layers.extend(
            manifest.layers.into_iter().flatten().filter(|it| it.media_type.starts_with(BUNDLE)),
        );
    }
    Ok(layers)
}

fn legacy_signatures(
    registry: &Registry,
    digest: &str,
    deadline: &Deadline,
) -> Result<Vec<Descriptor>, Error> {
    let manifest =
        registry.find(&format!("manifests/{}.sig", digest.replace(':', "-")), deadline)?;
    Ok(manifest.and_then(|it| it.layers).unwrap_or_default())
}

impl Signature {
    fn of_bundle(content: &[u8], digest: &str) -> Option<Self> {
        let bundle: Value = serde_json::from_slice(content).ok()?;
        let envelope = &bundle["dsseEnvelope"];
        let (sort, payload) = (text(&envelope["payloadType"]), decoded(&envelope["payload"])?);
        let (statement, (algorithm, hex)) =
            (serde_json::from_slice::<Value>(&payload).ok()?, digest.split_once(':')?);
        items(&statement["subject"]).find(|subject| subject["digest"][algorithm] == hex)?;
        let head = format!("DSSEv1 {} {sort} {} ", sort.len(), payload.len());
        let (signed, bytes) =
            ([head.into_bytes(), payload].concat(), decoded(&envelope["signatures"][0]["sig"])?);
        Some(Self { signed, bytes, bundle, subject: digest.into() })
    }

    /// Its annotations have all that a bundle of the first version has.
    fn of_legacy(layer: &Descriptor, payload: Vec<u8>, digest: &str) -> Option<Self> {
        let claim: Value = serde_json::from_slice(&payload).ok()?;
        (claim["critical"]["image"]["docker-manifest-digest"] == digest).then_some(())?;
        let annotation = |key: &str| layer.annotations.as_ref()?.get(key);
        let (signature, subject) =
            (annotation("dev.cosignproject.cosign/signature")?, Digest::of(&payload));
        let bundle = || {
            let certificate = annotation("dev.sigstore.cosign/certificate")?;
            let certificate = CertificateDer::from_pem_slice(certificate.as_bytes()).ok()?;
            let promise: Value =
                serde_json::from_str(annotation("dev.sigstore.cosign/bundle")?).ok()?;
            let entry = &promise["Payload"];
            Some(json!({
                "mediaType": format!("{BUNDLE}+json;version=0.1"),
                "messageSignature": {
                    "messageDigest": {"algorithm": "SHA2_256", "digest": BASE64_STANDARD.encode(subject)},
                    "signature": signature,
                },
                "verificationMaterial": {
                    "x509CertificateChain": {"certificates": [{"rawBytes": BASE64_STANDARD.encode(certificate)}]},
                    "tlogEntries": [{
                        "logIndex": entry["logIndex"].to_string(),
                        "logId": {"keyId": BASE64_STANDARD.encode(hex::decode(text(&entry["logID"])).ok()?)},
                        "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
                        "integratedTime": entry["integratedTime"].to_string(),
                        "inclusionPromise": {"signedEntryTimestamp": promise["SignedEntryTimestamp"]},
                        "canonicalizedBody": entry["body"],
                    }],
                },
            }))
        };
        let (bytes, bundle) =
            (BASE64_STANDARD.decode(signature).ok()?, bundle().unwrap_or_default());
        Some(Self { signed: payload, bytes, bundle, subject: subject.to_string() })
    }
}

fn decoded(value: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(value.as_str()?).ok()
}
