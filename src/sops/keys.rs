//! Private keys, and the data key of a file that they unlock.

use std::collections::BTreeMap;
use std::io::Read as _;

use age::armor::ArmoredReader;
use pgp::composed::{Deserializable as _, Message, SignedSecretKey};
use serde_json::Value;

use super::{Error, shamir};
use crate::manifest::yaml;

/// The kinds of master key that only a service elsewhere can use.
const SERVICES: [(&str, &str); 5] = [
    ("kms", "AWS KMS"),
    ("gcp_kms", "Google Cloud KMS"),
    ("azure_kv", "Azure Key Vault"),
    ("hc_vault", "HashiCorp Vault"),
    ("hckms", "Huawei Cloud KMS"),
];

/// Longer than any data key or share of one.
const MAX_KEY_SIZE: u64 = 64;
const MAX_KEYS_IN_ENTRY: usize = 10_000;

#[derive(Default)]
pub struct Keys {
    age: Vec<Box<dyn age::Identity + Send + Sync>>,
    pgp: Vec<SignedSecretKey>,
    /// The first entry with something else than a private key, and what it should have been.
    unusable: Option<(String, &'static str)>,
}

impl Keys {
    /// Reads the entries `*.agekey` and `*.asc` of a Secret, as Flux does.
    pub fn from_secret(data: &BTreeMap<String, Vec<u8>>) -> Result<Self, Error> {
        let mut keys = Self::default();
        for (name, content) in data {
            let text = yaml::decode(content).unwrap_or_default();
            if name.ends_with(".agekey") {
                let lines = text
                    .lines()
                    .map(str::trim)
                    .filter(|line| !line.is_empty() && !line.starts_with('#'));
                keys.unusable =
                    keys.unusable.or(add(&mut keys.age, lines.map(age_identity), name, "age"));
            } else if name.ends_with(".asc") {
                let found = SignedSecretKey::from_string_many(&text).into_iter();
                let found = found.flat_map(|(found, _)| found.map(Result::ok));
                keys.unusable =
                    keys.unusable.or(add(&mut keys.pgp, found, name, "armored OpenPGP"));
            }
        }
        match keys.bad_key().filter(|_| keys.age.is_empty() && keys.pgp.is_empty()) {
            Some(error) => Err(error),
            None => Ok(keys),
        }
    }

    fn bad_key(&self) -> Option<Error> {
        self.unusable.clone().map(|(entry, kind)| Error::BadKey(entry, kind))
    }

    /// The key that a file's values are encrypted with, from the file's `sops` section.
    pub(super) fn data_key(&self, metadata: &Value) -> Result<Vec<u8>, Error> {
        let groups = metadata["key_groups"].as_array().filter(|groups| !groups.is_empty());
        let groups = groups.map_or(std::slice::from_ref(metadata), Vec::as_slice);
        let mut shares: Vec<_> = groups.iter().filter_map(|group| self.unlock(group)).collect();
        let threshold = &metadata["shamir_threshold"];
        let threshold = threshold
            .as_u64()
            .or_else(|| threshold.as_str()?.parse().ok())
            .filter(|count| *count > 0);
        let key = match groups.len() {
            1 => shares.pop(),
            all if shares.len() as u64 >= threshold.unwrap_or(all as u64) => {
                shamir::combine(&shares)
            }
            _ => None,
        };
        key.ok_or_else(|| self.bad_key().unwrap_or_else(|| why_locked(groups)))
    }

    fn unlock(&self, group: &Value) -> Option<Vec<u8>> {
        let by_age = entries(group, "age", "enc").find_map(|armored| {
            let decryptor = age::Decryptor::new(ArmoredReader::new(armored.as_bytes())).ok()?;
            read_key(
                decryptor.decrypt(self.age.iter().map(|key| &**key as &dyn age::Identity)).ok()?,
            )
        });
        by_age.or_else(|| {
            let mut pairs = entries(group, "pgp", "enc")
                .flat_map(|armored| self.pgp.iter().map(move |key| (armored, key)));
            pairs.find_map(|(armored, key)| {
                let message =
                    Message::from_string(armored).ok()?.0.decrypt(&"".into(), key).ok()?;
                read_key(message.decompress().ok()?)
            })
        })
    }
}

fn age_identity(line: &str) -> Option<Box<dyn age::Identity + Send + Sync>> {
    match line.parse::<age::x25519::Identity>() {
        Ok(key) => Some(Box::new(key)),
        Err(_) => Some(Box::new(line.parse::<age::pq::Identity>().ok()?)),
    }
}

/// Adds the keys of one entry. Returns the entry if it has none, or anything else.
fn add<K>(
    keys: &mut Vec<K>,
    found: impl Iterator<Item = Option<K>>,
    entry: &str,
    kind: &'static str,
) -> Option<(String, &'static str)> {
    let found: Vec<_> = found.take(MAX_KEYS_IN_ENTRY).collect();
    let is_sound = !found.is_empty() && found.iter().all(Option::is_some);
    keys.extend(found.into_iter().flatten());
    (!is_sound).then(|| (entry.into(), kind))
}

fn read_key(plain: impl std::io::Read) -> Option<Vec<u8>> {
    let mut key = Vec::new();
    plain.take(MAX_KEY_SIZE).read_to_end(&mut key).ok().map(|_| key)
}

/// One field of each master key of a kind.
fn entries<'a>(
    group: &'a Value,
    kind: &str,
    field: &'a str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    group[kind].as_array().into_iter().flatten().filter_map(move |entry| entry[field].as_str())
}

fn why_locked(groups: &[Value]) -> Error {
    let recipients = groups
        .iter()
        .flat_map(|group| entries(group, "age", "recipient").chain(entries(group, "pgp", "fp")));
    let recipients: Vec<_> = recipients.collect();
    let is_used = |(kind, _): &(&str, &str)| {
        groups.iter().any(|group| entries(group, kind, "enc").next().is_some())
    };
    match SERVICES.into_iter().find(is_used) {
        Some((_, service)) if recipients.is_empty() => Error::Service(service),
        _ => Error::NoKey(recipients.join(", ")),
    }
}
