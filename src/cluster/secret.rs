//! The content of Secrets and ConfigMaps.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

const UNPACKED_LIMIT: u64 = 64 << 20;

pub type Data = BTreeMap<String, Vec<u8>>;

/// The decoded `data` of a Secret.
pub fn secret_data(secret: &Value) -> Data {
    decoded(&secret["data"]).collect()
}

/// The `data` and `binaryData` of a ConfigMap.
pub fn config_map_data(config_map: &Value) -> Data {
    let texts = strings(&config_map["data"]).map(|(key, text)| (key.clone(), text.into()));
    texts.chain(decoded(&config_map["binaryData"])).collect()
}

/// Gzipped JSON, which is how holdfast and Helm keep state in a Secret.
pub fn pack(value: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder
        .write_all(&serde_json::to_vec(value)?)
        .and_then(|()| encoder.finish())
        .map_err(serde_json::Error::io)
}

/// It gives no reason for a failure, since that could quote a value.
pub fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Option<T> {
    serde_json::from_reader(BufReader::new(GzDecoder::new(packed).take(UNPACKED_LIMIT))).ok()
}

fn strings(map: &Value) -> impl Iterator<Item = (&String, &str)> {
    map.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_str()?)))
}

fn decoded(map: &Value) -> impl Iterator<Item = (String, Vec<u8>)> {
    strings(map).filter_map(|(key, text)| Some((key.clone(), BASE64_STANDARD.decode(text).ok()?)))
}
