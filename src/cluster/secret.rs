//! The content of Secrets and ConfigMaps.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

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

fn strings(map: &Value) -> impl Iterator<Item = (&String, &str)> {
    map.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key, value.as_str()?)))
}

fn decoded(map: &Value) -> impl Iterator<Item = (String, Vec<u8>)> {
    strings(map).filter_map(|(key, text)| Some((key.clone(), BASE64_STANDARD.decode(text).ok()?)))
}
