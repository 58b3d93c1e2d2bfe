//! Signatures that cosign makes, in both its formats.

use std::path::{Path, PathBuf};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::oci::{push, source, with_header};
use super::servers::read;
use super::{REVISION, secret, wait_ready_at};
use crate::support::http::{Server, respond};
use crate::support::*;

const FORMATS: [&str; 2] = ["--new-bundle-format=false", "--new-bundle-format=true"];

/// A folder with `cosign.key`, and the public key.
pub fn key_pair() -> (PathBuf, String) {
    let folder = scratch_dir();
    Registry::cosign(&folder, &["generate-key-pair"]).ok();
    let public = read(&folder.join("cosign.pub"));
    (folder, public)
}

#[track_caller]
pub fn sign(keys: &Path, image: &str, flags: &[&str]) {
    let common = ["sign", "--yes", "--key=cosign.key", "--use-signing-config=false"];
    Registry::cosign(keys, &common).args(flags).arg(image).ok();
}

fn image(registry: &Registry, revision: &str) -> String {
    format!("{}/app@{}", registry.host, revision.split_once('@').unwrap().1)
}

#[test]
fn only_a_revision_that_a_trusted_key_has_signed_is_taken() {
    let ((trusted, public), (other, other_public)) = (key_pair(), key_pair());
    for format in FORMATS {
        let (t, registry) = (Scenario::new(), Registry::start());
        let sign = |keys, revision: &str| {
            sign(keys, &image(&registry, revision), &[format, "--tlog-upload=false"])
        };
        let good = push(&t, &registry, "latest", "1");
        sign(&trusted, &good);
        let keys = secret(
            &t,
            "keys",
            json!({"team.pub": public.replace('\n', "\r\n"), "other.txt": other_public}),
        );
        let oci = source(&t, &registry, "repo", json!({"verify": {"secretRef": keys}}));
        wait_ready_at(&oci, &good);
        assert_contains(&oci.wait_condition("SourceVerified", "True"), &["the key team.pub"]);
        registry.front.take_requests();
        oci.reconcile();
        assert_eq!(registry.front.take_requests(), ["HEAD /v2/app/manifests/latest 200"]);

        let next = push(&t, &registry, "latest", "2");
        oci.request_reconcile();
        assert_contains(&oci.wait_failed("VerificationError"), &["has no signature"]);
        sign(&other, &next);
        assert_eq!(oci.wait_error(&["by another key"]).pointer(REVISION).unwrap(), &good);
        sign(&trusted, &next);
        oci.request_reconcile();
        wait_ready_at(&oci, &next);

        secret(&t, "keys", json!({"new.pub": key_pair().1}));
        oci.wait_condition("SourceVerified", "False");
    }
}

#[test]
fn the_signature_of_another_artifact_does_not_count() {
    let (keys, public) = key_pair();
    for format in FORMATS {
        let (t, registry) = (Scenario::new(), Registry::start());
        let [signed, unsigned] = ["1", "2"].map(|value| push(&t, &registry, "latest", value));
        sign(&keys, &image(&registry, &signed), &[format, "--tlog-upload=false"]);
        let [signed, unsigned] =
            [signed, unsigned].map(|it| format!("sha256-{}", it.rsplit(':').next().unwrap()));
        registry.front.answer(move |request| {
            let path = request.uri().path();
            path.contains(&unsigned).then(|| {
                with_header(respond(307, ""), "location", &path.replace(&unsigned, &signed))
            })
        });
        let keys = secret(&t, "keys", json!({"team.pub": public}));
        source(&t, &registry, "repo", json!({"verify": {"secretRef": keys}}))
            .wait_error(&["for another artifact"]);
    }
}

/// A certificate authority and a transparency log, as a private Sigstore has them.
struct Sigstore {
    folder: PathBuf,
    log: Server,
    root: Value,
}

impl Sigstore {
    fn start() -> Self {
        let (folder, key) =
            (scratch_dir(), EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap());
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let openssl = |rest: &str| {
            tool("openssl").current_dir(&folder).args(new.split(' ').chain(rest.split(' '))).ok()
        };
        openssl(
            "-keyout ca.key -out ca.pem -subj /CN=authority -addext keyUsage=critical,keyCertSign",
        );
        openssl(
            "-keyout leaf.key -out leaf.pem -subj /CN=leaf -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
             -addext keyUsage=critical,digitalSignature -addext extendedKeyUsage=codeSigning \
             -addext subjectAltName=email:ci@example.com -addext 1.3.6.1.4.1.57264.1.8=ASN1:UTF8String:https://issuer.example",
        );
        Registry::cosign(
            &folder,
            &["import-key-pair", "--key=leaf.key", "--output-key-prefix=cosign"],
        )
        .ok();
        let public = key.public_key().as_der().unwrap().as_ref().to_vec();
        let (id, since) = (hash(&public), json!({"start": "2000-01-01T00:00:00Z"}));
        let log_id = id.clone();
        let log = Server::start(move |request| {
            let entry = log_entry(&key, &log_id, &serde_json::from_slice(request.body()).unwrap());
            async move {
                Ok(with_header(respond(201, entry.to_string()), "content-type", "application/json"))
            }
        });
        let authority: String =
            read(&folder.join("ca.pem")).lines().filter(|line| !line.starts_with('-')).collect();
        let root = json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": [{
                "uri": log.url, "subject": {"organization": "test", "commonName": "authority"},
                "certChain": {"certificates": [{"rawBytes": authority}]}, "validFor": since,
            }],
            "tlogs": [{
                "baseUrl": log.url, "hashAlgorithm": "SHA2_256", "logId": {"keyId": BASE64_STANDARD.encode(id)},
                "publicKey": {"rawBytes": BASE64_STANDARD.encode(public), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": since},
            }],
        });
        Self { folder, log, root }
    }

    fn sign(&self, image: &str, format: &str) {
        let flags = [
            format,
            "--certificate=leaf.pem",
            "--certificate-chain=ca.pem",
            "--rekor-url",
            &self.log.url,
        ];
        sign(&self.folder, image, &flags);
    }
}

fn hash(bytes: &[u8]) -> Vec<u8> {
    hex::decode(&sha256(bytes)[7..]).unwrap()
}

/// What Rekor answers when `proposed` is the first entry of its log.
fn log_entry(key: &EcdsaKeyPair, id: &[u8], proposed: &Value) -> Value {
    let mut body = proposed.clone();
    if let Some(content) = proposed["spec"].get("proposedContent") {
        let envelope: Value = serde_json::from_str(text(&content["envelope"])).unwrap();
        let digest =
            |bytes: &[u8]| json!({"algorithm": "sha256", "value": hex::encode(hash(bytes))});
        body["spec"] = json!({
            "envelopeHash": digest(text(&content["envelope"]).as_bytes()),
            "payloadHash": digest(&BASE64_STANDARD.decode(text(&envelope["payload"])).unwrap()),
            "signatures": [{"signature": envelope["signatures"][0]["sig"], "verifier": content["verifiers"][0]}],
        });
    }
    body.sort_all_objects();
    let sign = |text: &str| {
        key.sign(&aws_lc_rs::rand::SystemRandom::new(), text.as_bytes()).unwrap().as_ref().to_vec()
    };
    let (body, now) = (body.to_string(), chrono::Utc::now().timestamp());
    let leaf = hash(&[&[0], body.as_bytes()].concat());
    let note = format!("log - 1\n1\n{}\n", BASE64_STANDARD.encode(&leaf));
    let checkpoint =
        format!("{note}\n— log {}\n", BASE64_STANDARD.encode([&id[..4], &sign(&note)].concat()));
    let mut entry = json!({"body": BASE64_STANDARD.encode(body), "integratedTime": now, "logID": hex::encode(id), "logIndex": 0});
    entry["verification"] = json!({
        "signedEntryTimestamp": BASE64_STANDARD.encode(sign(&entry.to_string())),
        "inclusionProof": {"checkpoint": checkpoint, "hashes": [], "logIndex": 0, "rootHash": hex::encode(&leaf), "treeSize": 1},
    });
    json!({hex::encode(leaf): entry})
}

#[test]
fn a_keyless_signature_needs_the_trusted_root_and_a_matching_identity() {
    let (sigstore, stranger) = (Sigstore::start(), Sigstore::start());
    for format in FORMATS {
        let (t, registry) = (Scenario::new(), Registry::start());
        let revision = push(&t, &registry, "latest", "1");
        sigstore.sign(&image(&registry, &revision), format);
        let verify = |name: &str, root: Option<&Value>, subject: &str| {
            let root =
                root.map(|root| secret(&t, name, json!({"trusted_root.json": root.to_string()})));
            let identity = json!({"issuer": "^https://issuer.example$", "subject": subject});
            source(
                &t,
                &registry,
                name,
                json!({"verify": {"trustedRootSecretRef": root, "matchOIDCIdentity": [identity]}}),
            )
        };
        let good = verify("good", Some(&sigstore.root), "^ci@");
        wait_ready_at(&good, &revision);
        assert_contains(
            &good.wait_condition("SourceVerified", "True"),
            &["ci@example.com of https://issuer.example"],
        );
        verify("other", Some(&sigstore.root), "^boss@")
            .wait_error(&["which matchOIDCIdentity lacks"]);
        let other_log = merged(sigstore.root.clone(), json!({"tlogs": stranger.root["tlogs"]}));
        let other_authority =
            merged(stranger.root.clone(), json!({"tlogs": sigstore.root["tlogs"]}));
        for (name, root) in
            [("log", Some(&other_log)), ("authority", Some(&other_authority)), ("public", None)]
        {
            verify(name, root, "^ci@").wait_error(&["has no trusted signature"]);
        }
    }
}
