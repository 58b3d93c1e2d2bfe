//! Decrypts what SOPS encrypted for age or OpenPGP keys.
//!
//! Each value is authenticated together with its path. The MAC over a whole file is not checked,
//! as in Flux: kustomize reorders and edits an object before it is decrypted.

mod comments;
mod formats;
mod keys;
mod shamir;

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead as _, KeyInit as _, Payload};
use aes_gcm::{AesGcm, Nonce, aes::Aes256};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::kustomize::{Budget, Decryptor};
use crate::manifest::yaml::{Node, Scalar, Tag};

pub use keys::Keys;

const VALUE_PREFIX: &str = "ENC[AES256_GCM,";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} holds no valid {1} private key")]
    BadKey(String, &'static str),
    #[error("no key of the decryption Secret can decrypt it; it is encrypted for {0}")]
    NoKey(String),
    #[error("it is encrypted with {0}, which is not supported: add an age or OpenPGP recipient")]
    Service(&'static str),
    #[error("the value at {0} cannot be decrypted: it was altered, or moved from another key")]
    Corrupt(String),
    #[error("it is not a well-formed SOPS file")]
    Malformed,
    #[error("{0}: {1}")]
    Within(String, Box<Error>),
}

impl Decryptor for Keys {
    fn object(&self, object: &mut Value, budget: &Budget) -> Result<(), String> {
        decrypt_object(self, object, budget).map_err(|error| error.to_string())
    }

    fn file(&self, name: &str, content: &[u8], budget: &Budget) -> Result<Option<Vec<u8>>, String> {
        formats::decrypt(self, name, content, budget).map_err(|error| error.to_string())
    }
}

fn decrypt_object(keys: &Keys, object: &mut Value, budget: &Budget) -> Result<(), Error> {
    if !object["sops"]["mac"].is_null() {
        let mut node = Node::from(object.take());
        Cipher::of_document(keys, &mut node)?.decrypt_tree(&mut node, "")?;
        *object = node.into_json().or(Err(Error::Malformed))?;
    } else if object["kind"] == "Secret"
        && let Some(Value::Object(data)) = object.get_mut("data")
    {
        for (name, value) in data {
            let packed: String = value.as_str().unwrap_or_default().split_whitespace().collect();
            let content = BASE64_STANDARD.decode(packed).unwrap_or_default();
            let plain = formats::decrypt(keys, name, &content, budget)
                .map_err(|error| Error::Within(name.clone(), error.into()))?;
            if let Some(plain) = plain {
                *value = BASE64_STANDARD.encode(plain).into();
            }
        }
    }
    Ok(())
}

/// The cipher of one file.
struct Cipher(AesGcm<Aes256, U32>);

impl Cipher {
    fn new(keys: &Keys, metadata: &Value) -> Result<Self, Error> {
        AesGcm::new_from_slice(&keys.data_key(metadata)?).map(Self).or(Err(Error::Malformed))
    }

    /// Takes the `sops` section out of a document.
    fn of_document(keys: &Keys, document: &mut Node) -> Result<Self, Error> {
        let metadata = document.as_map_mut().and_then(|map| map.remove("sops")?.into_json().ok());
        Self::new(keys, &metadata.ok_or(Error::Malformed)?)
    }

    /// The plain bytes of a value and the name of its type, or `None` if it is not encrypted.
    /// `path` has a colon after each key.
    fn decrypt<'t>(&self, text: &'t str, path: &str) -> Result<Option<(Vec<u8>, &'t str)>, Error> {
        let Some(fields) = text.strip_prefix(VALUE_PREFIX) else { return Ok(None) };
        let field = |name: &str| {
            fields.strip_suffix(']')?.split(',').find_map(|field| field.strip_prefix(name))
        };
        let bytes = |name: &str| BASE64_STANDARD.decode(field(name)?).ok();
        let open = || {
            let sealed = [bytes("data:")?, bytes("tag:")?].concat();
            let nonce = Nonce::<U32>::try_from(bytes("iv:")?.as_slice()).ok()?;
            Some((
                self.0.decrypt(&nonce, Payload { msg: &sealed, aad: path.as_bytes() }).ok()?,
                field("type:")?,
            ))
        };
        open().map(Some).ok_or_else(|| Error::Corrupt(path.trim_end_matches(':').replace(':', ".")))
    }

    fn decrypt_text(&self, text: &str, path: &str) -> Result<String, Error> {
        Ok(self.decrypt(text, path)?.map_or_else(
            || text.to_owned(),
            |(plain, _)| String::from_utf8_lossy(&plain).into_owned(),
        ))
    }

    fn decrypt_tree(&self, node: &mut Node, path: &str) -> Result<(), Error> {
        match node {
            Node::Map(map) => map.entries.iter_mut().try_for_each(|(key, value)| {
                self.decrypt_tree(value, &format!("{path}{}:", key.text))
            }),
            Node::List(list) => {
                // SOPS turns a comment in a list into an item.
                list.items.retain(|item| {
                    !(item.text().starts_with(VALUE_PREFIX)
                        && item.text().ends_with("type:comment]"))
                });
                list.items.iter_mut().try_for_each(|item| self.decrypt_tree(item, path))
            }
            Node::Scalar(scalar) => {
                let Some((plain, kind)) = self.decrypt(&scalar.text, path)? else { return Ok(()) };
                let plain = String::from_utf8_lossy(&plain);
                let value = match kind {
                    "int" | "float" | "time" => Scalar::new(plain, Tag::Implied),
                    "bool" => Scalar::new(plain.to_lowercase(), Tag::Bool),
                    _ => Scalar::text_value(plain),
                };
                *scalar = Scalar { line: scalar.line, ..value };
                Ok(())
            }
        }
    }
}

#[cfg(test)]
pub mod tests;
