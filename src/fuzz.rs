//! What the targets in `fuzz/` do with their input. None may panic, hang or run out of memory.
#![allow(clippy::unwrap_used)]

use std::io::Write as _;
use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_pack::data::entry::Header;
use serde_json::json;

use crate::artifact::Store;
use crate::git::pack::unpack;
use crate::helm::release::Release;
use crate::kustomize::{Budget, Decryptor as _, Substitution, expand};
use crate::manifest::yaml::{self as format, Dialect};
use crate::net::Deadline;
use crate::sops::Keys;
use crate::version::{Range, version_of};

/// Whatever loads can be printed.
pub fn yaml(data: &[u8]) {
    for dialect in [Dialect::Manifest, Dialect::Patch] {
        for document in Budget::alone(64).parse(data, dialect).unwrap_or_default() {
            format::print_as_written(&document, &String::from_utf8_lossy(data));
            let Some(value) = document.into_json().ok().filter(|it| it.is_object()) else {
                continue;
            };
            format::print([&value]);
        }
    }
}

/// The first two lines are the values of `a` and `b`, and the rest is the template.
pub fn substitution(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let mut parts = text.splitn(3, '\n');
    let variables = ["a", "b"].map(|name| (name.into(), parts.next().unwrap_or_default().into()));
    let substitution = Substitution { variables: variables.into(), ..Substitution::default() };
    let template = parts.next().unwrap_or_default();
    expand(template, &substitution).ok();
    assert_eq!(expand(&template.replace('$', "$$"), &substitution).unwrap(), template);
}

/// The input is the end of a store's file, a pack, and the entries of a pack before compression.
pub fn pack(data: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    drop(Store::open(file.path()).unwrap());
    std::fs::File::options().append(true).open(&file).unwrap().write_all(data).unwrap();
    let mut store = Store::open(file.path()).unwrap();
    for pack in [data, &compressed(data)] {
        unpack(pack, &mut store, &Deadline::after(Duration::from_secs(5))).ok();
    }
    store.trim().unwrap();
    let size = store.size();
    drop(store);
    assert_eq!(Store::open(file.path()).unwrap().size(), size, "a record did not read back");
}

/// A fuzzer seldom gets zlib's checksum right. The first byte of an entry chooses its base.
fn compressed(data: &[u8]) -> Vec<u8> {
    let entries: Vec<_> =
        data.split(|byte| *byte == 0xfe).filter_map(<[u8]>::split_first).collect();
    let mut pack = [*b"PACK", 2u32.to_be_bytes(), (entries.len() as u32).to_be_bytes()].concat();
    let mut offsets: Vec<usize> = Vec::new();
    for (base, content) in entries {
        let delta = |at: &usize| Header::OfsDelta { base_distance: (pack.len() - at) as u64 };
        let header = offsets.get(usize::from(*base)).map_or(Header::Blob, delta);
        offsets.push(pack.len());
        header.write_to(content.len() as u64, &mut pack).unwrap();
        let mut encoder = ZlibEncoder::new(&mut pack, Compression::none());
        encoder.write_all(content).and_then(|()| encoder.try_finish()).unwrap();
    }
    pack
}

/// The seeds are encrypted for the key in `SOPS_AGE_KEY`, so their values are reached too.
pub fn sops(data: &[u8]) {
    static KEYS: LazyLock<Keys> = LazyLock::new(|| {
        let key = std::env::var("SOPS_AGE_KEY").unwrap();
        Keys::from_secret(&[("a.agekey".into(), key.into())].into()).unwrap()
    });
    let name = ["a", "a.json", "a.yaml"][data.len() % 3];
    KEYS.file(name, data, &Budget::alone(64)).ok();
    for mut object in format::parse(data).unwrap_or_default() {
        KEYS.object(&mut object, &Budget::alone(64)).ok();
    }
}

/// The input is a record, and the manifest of another.
pub fn helm_record(data: &[u8]) {
    let manifest = String::from_utf8_lossy(data);
    let sound = json!({"version": 1, "info": {"status": "failed"}, "manifest": manifest});
    for record in [data, sound.to_string().as_bytes()] {
        let release = BASE64_STANDARD.encode(BASE64_STANDARD.encode(record));
        let secret = json!({"data": {"release": release}});
        if let Ok(record) = crate::helm::record::unpack(&secret) {
            crate::helm::manifest::build(&record, "web", Default::default(), &Budget::alone(64))
                .ok();
        }
        Release::decode(&[secret]).ok();
    }
}

/// The first line is a range, and the others are tags. A version is in the range that names it.
pub fn version_range(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let range = text.lines().next().and_then(Range::parse);
    for version in text.lines().filter_map(version_of) {
        range.as_ref().map(|range| range.contains(&version));
        assert!(Range::parse(&version.to_string()).unwrap().contains(&version));
    }
}
