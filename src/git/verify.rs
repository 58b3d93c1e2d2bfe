//! Signatures on commits and tags, by OpenPGP or SSH keys.

use gix_object::{CommitRefIter, Kind, TagRefIter};
use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::packet::{Signature, SignatureType};
use pgp::types::KeyDetails;
use ssh_key::{HashAlg, PublicKey, SshSig};

use super::{Error, HASH, Repository, ResolvedRef};

const PGP_KEY: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const SSH_SIGNATURE: &[u8] = b"-----BEGIN SSH SIGNATURE-----";

/// The public keys whose signatures are trusted.
#[derive(Default)]
pub struct Keyring {
    pgp: Vec<SignedPublicKey>,
    ssh: Vec<PublicKey>,
}

impl Keyring {
    /// Adds armored OpenPGP keys, or SSH keys one to a line.
    pub fn add(&mut self, text: &str) {
        for block in text.split(PGP_KEY).skip(1) {
            if let Ok((keys, _)) = SignedPublicKey::from_string_many(&format!("{PGP_KEY}{block}")) {
                self.pgp.extend(keys.map_while(Result::ok));
            }
        }
        self.ssh.extend(text.lines().filter(|line| !line.starts_with('#')).filter_map(ssh_key));
    }

    pub fn is_empty(&self) -> bool {
        self.pgp.is_empty() && self.ssh.is_empty()
    }

    /// Returns the key that signed the commit.
    pub fn verify_commit(
        &self,
        repository: &Repository,
        target: &ResolvedRef,
    ) -> Result<String, Error> {
        let commit = repository.record(target.commit, Kind::Commit)?;
        let signed = CommitRefIter::signature(&commit, HASH).map_err(Error::damaged)?;
        signed
            .ok_or_else(|| "is not signed".to_owned())
            .and_then(|(signature, data)| self.signer(&signature, &data.to_bstring()))
            .map_err(|problem| Error::Unverified(format!("commit {} {problem}", target.commit)))
    }

    /// Returns the key that signed the tag.
    pub fn verify_tag(
        &self,
        repository: &Repository,
        target: &ResolvedRef,
    ) -> Result<String, Error> {
        let Some((id, name)) = &target.tag else {
            return Err(Error::Unverified(format!(
                "{target} is not an annotated tag, so has no signature"
            )));
        };
        let unverified = |problem| Error::Unverified(format!("tag {name:?} {problem}"));
        let tag = repository.record(*id, Kind::Tag)?;
        // Only the server says that this name and commit belong to the tag, until the tag does.
        if !tag
            .starts_with(format!("object {}\ntype commit\ntag {name}\n", target.commit).as_bytes())
        {
            return Err(unverified("was made under another name or for another object".to_owned()));
        }
        TagRefIter::signature(&tag)
            .ok_or_else(|| "is not signed".to_owned())
            .and_then(|(signature, data)| self.signer(signature.data, &data.to_bstring()))
            .map_err(unverified)
    }

    fn signer(&self, signature: &[u8], data: &[u8]) -> Result<String, String> {
        match signature.starts_with(SSH_SIGNATURE) {
            true => self.ssh_signer(signature, data),
            false => self.pgp_signer(signature, data),
        }
    }

    fn ssh_signer(&self, signature: &[u8], data: &[u8]) -> Result<String, String> {
        let signature = SshSig::from_pem(signature).map_err(|_| "has an unreadable signature")?;
        let signer = signature.public_key().fingerprint(HashAlg::Sha256);
        let key = self.ssh.iter().find(|key| key.key_data() == signature.public_key());
        let key =
            key.ok_or_else(|| format!("is signed by {signer}, which is not a trusted key"))?;
        key.verify("git", data, &signature).map_err(|_| "does not match its signature")?;
        Ok(signer.to_string())
    }

    fn pgp_signer(&self, signature: &[u8], data: &[u8]) -> Result<String, String> {
        let (DetachedSignature { signature }, _) = DetachedSignature::from_armor_single(signature)
            .map_err(|_| "has an unreadable signature")?;
        let signs_data =
            matches!(signature.typ(), Some(SignatureType::Binary | SignatureType::Text));
        let mut verdict = Err("has no valid signature by a trusted key".to_owned());
        for key in self.pgp.iter().filter(|_| signs_data) {
            let primary = &key.primary_key;
            let subkey = key.public_subkeys.iter().find(|subkey| {
                signature.verify(&subkey.key, data).is_ok()
                    && subkey.verify_bindings(primary).is_ok()
            });
            if subkey.is_none() && signature.verify(primary, data).is_err() {
                continue;
            }
            let signer = primary.legacy_key_id().to_string().to_uppercase();
            match lapse(key, subkey) {
                Some(lapse) => return Err(format!("is signed by {signer}, which {lapse}")),
                None => verdict = Ok(signer),
            }
        }
        verdict
    }
}

/// Takes the key from a line of a `.pub`, `authorized_keys` or `allowed_signers` file.
fn ssh_key(line: &str) -> Option<PublicKey> {
    let words: Vec<_> = line.split_whitespace().collect();
    words.windows(2).find_map(|pair| PublicKey::from_openssh(&pair.join(" ")).ok())
}

/// Why a key counts no longer. The date of a signature is no excuse, as the signer chooses it.
fn lapse(key: &SignedPublicKey, subkey: Option<&SignedPublicSubKey>) -> Option<&'static str> {
    let revokes = |signature: &Signature| signature.typ() == Some(SignatureType::SubkeyRevocation);
    if !key.details.revocation_signatures.is_empty()
        || subkey.is_some_and(|subkey| subkey.signatures.iter().any(revokes))
    {
        return Some("is revoked");
    }
    let own_id = key.primary_key.legacy_key_id();
    let certifications = key.details.users.iter().flat_map(|user| &user.signatures);
    let own = certifications.filter(|signature| signature.issuer_key_id().contains(&&own_id));
    let expired = has_expired(&key.primary_key, own.chain(&key.details.direct_signatures))
        || subkey.is_some_and(|subkey| has_expired(&subkey.key, subkey.signatures.iter()));
    expired.then_some("has expired")
}

/// The newest signature of a key on itself states its lifetime.
fn has_expired<'a>(key: &impl KeyDetails, signatures: impl Iterator<Item = &'a Signature>) -> bool {
    let newest = signatures.max_by_key(|signature| signature.created().map(|time| time.as_secs()));
    let lifetime = newest
        .and_then(Signature::key_expiration_time)
        .and_then(|time| time.as_secs())
        .unwrap_or(0);
    let end = i64::from(key.created_at().as_secs()) + i64::from(lifetime);
    lifetime > 0 && end < chrono::Utc::now().timestamp()
}
