//! The `generators`, `transformers` and `validators` fields. Each entry is a file, a folder or
//! inline YAML that holds the configurations of builtin plugins.

use std::rc::Rc;

use serde::de::DeserializeOwned;

use super::error::invalid;
use super::gather::{Gathered, Visit};
use super::resource::Resource;
use super::{Result, de};
use crate::manifest::yaml::{Dialect, Node};

/// Runs `work` on each configuration: inline ones first, as kustomize does.
pub fn each(
    visit: &Visit<'_>,
    field: &str,
    entries: &[String],
    work: &mut dyn FnMut(&Resource) -> Result<()>,
) -> Result<()> {
    let mut entries: Vec<_> = entries.iter().enumerate().collect();
    entries.sort_by_key(|(_, entry)| !is_inline(entry));
    for (index, entry) in entries {
        let done = load(visit, entry).and_then(|configs| {
            configs.iter().try_for_each(|config| {
                require_builtin(config)
                    .and_then(|()| work(config))
                    .map_err(|error| config.blame(error))
            })
        });
        done.map_err(|error| visit.layer.blame(field, index, error))?;
    }
    Ok(())
}

/// Whether an entry that may be a path is YAML instead.
pub fn is_inline(entry: &str) -> bool {
    entry.trim().contains('\n') || entry.trim_start().starts_with('{') || entry.trim().is_empty()
}

fn load(visit: &Visit<'_>, entry: &str) -> Result<Vec<Resource>> {
    if !is_inline(entry) {
        let mut gathered = Gathered::default();
        visit.add_resources(&[entry.to_owned()], &mut gathered, &|_, error| error)?;
        return Ok(gathered.resources);
    }
    let budget = visit.layer.folder.session.budget;
    let documents = budget.parse(entry.as_bytes(), Dialect::Manifest);
    let configs = documents.and_then(|documents| Resource::all_in(documents, "", budget));
    let mut configs = configs.map_err(|error| error.in_embedded("the inline plugin"))?;
    for config in &mut configs {
        config.history.origin = visit.origin_of(visit.layer.file_name).map(Rc::new);
    }
    Ok(configs)
}

fn require_builtin(config: &Resource) -> Result<()> {
    if config.api_version() == "builtin" {
        return Ok(());
    }
    Err(invalid!(
        "{} is an exec or container plugin, and only builtin ones are supported",
        config.api_version()
    ))
}

/// The settings of a plugin. Unknown keys are passed over, as kustomize does.
pub fn settings<T: DeserializeOwned>(config: &Resource) -> Result<T> {
    de::lax(&Node::from(config.clone().into_json()?))
}
