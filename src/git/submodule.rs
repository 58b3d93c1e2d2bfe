use std::collections::HashMap;

use super::tree::Links;
use super::{Error, Files, Id, clean_path};
use crate::tree::Tree;

const LARGEST_LIST: u64 = 1 << 20;

pub struct Submodule {
    pub path: String,
    pub url: String,
    pub commit: Id,
}

/// The links that `.gitmodules` gives an address. Git passes over the others too.
pub fn declared(files: &Files, links: Links) -> Result<Vec<Submodule>, Error> {
    if links.is_empty() || files.get(".gitmodules").is_none() {
        return Ok(Vec::new());
    }
    let text = files.read(".gitmodules", LARGEST_LIST)?;
    // The parser's message would quote the file, whose addresses may hold credentials.
    let config = gix_config::File::from_bytes_no_includes(
        &text,
        gix_config::file::Metadata::api(),
        Default::default(),
    )
    .map_err(|_| Error::Invalid(".gitmodules is not a Git configuration file".into()))?;
    let urls: HashMap<String, String> = config
        .sections_by_name("submodule")
        .into_iter()
        .flatten()
        .filter(|section| section.value("update").is_none_or(|update| update != "none"))
        .filter_map(|section| {
            let path = clean_path(&section.value("path")?.to_string()).ok()?;
            Some((path, section.value("url")?.to_string()))
        })
        .collect();
    let submodule =
        |(path, commit)| Some(Submodule { url: urls.get(&path)?.clone(), path, commit });
    Ok(links.into_iter().filter_map(submodule).collect())
}
