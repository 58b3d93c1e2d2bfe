//! `configMapGenerator` and `secretGenerator`.

use std::collections::BTreeMap;

use base64::Engine as _;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::json;

use crate::kustomize::error::invalid;
use crate::kustomize::files::Place;
use crate::kustomize::kustomization::Pairs;
use crate::kustomize::resource::{OVERHEAD, Resource};
use crate::kustomize::{Error, Result};
use crate::manifest::{Redactor, yaml};

const BASE64_LINE: usize = 70;
/// The memory that a key takes on its way into an object, beside its text.
const PAIR: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    ConfigMap,
    Secret,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Data {
    name: String,
    namespace: String,
    pub behavior: String,
    literals: Vec<String>,
    files: Vec<String>,
    envs: Vec<String>,
    env: String,
    options: DataOptions,
    r#type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DataOptions {
    labels: Pairs,
    annotations: Pairs,
    disable_name_suffix_hash: bool,
    immutable: bool,
}

impl Data {
    /// A plugin's configuration names its object in its own metadata, and has no field `env`.
    pub fn or_named_as(mut self, plugin: &Resource) -> Self {
        for (own, fallback) in
            [(&mut self.name, plugin.name()), (&mut self.namespace, plugin.namespace())]
        {
            if own.is_empty() {
                own.push_str(fallback);
            }
        }
        Self { env: String::new(), ..self }
    }

    pub fn generate(
        &self,
        holder: Holder,
        shared: &DataOptions,
        folder: &Place<'_>,
    ) -> Result<Resource> {
        if self.name.is_empty() {
            return Err(invalid!("a generator needs a name"));
        }
        let mut object = json!({"apiVersion": "v1", "kind": format!("{holder:?}"), "metadata": {"name": self.name}});
        if holder == Holder::Secret {
            object["type"] = if self.r#type.is_empty() { "Opaque" } else { &self.r#type }.into();
            object["data"] = json!({});
        }
        for (key, value) in self
            .pairs(holder, folder)
            .map_err(|error| error.about(format_args!("{holder:?}/{}", self.name)))?
        {
            match (holder, str::from_utf8(&value)) {
                (Holder::ConfigMap, Ok(text)) => object["data"][key] = text.into(),
                (Holder::ConfigMap, Err(_)) => {
                    object["binaryData"][key] = base64_lines(&value).into()
                }
                (Holder::Secret, _) => object["data"][key] = base64_lines(&value).into(),
            }
        }
        for options in [shared, &self.options] {
            for (field, pairs) in
                [("labels", &options.labels), ("annotations", &options.annotations)]
            {
                pairs.iter().for_each(|(key, value)| {
                    object["metadata"][field][key] = value.as_str().into()
                });
            }
            if options.immutable {
                object["immutable"] = true.into();
            }
        }
        let mut resource = Resource::new(object.into(), "".into());
        folder.session.budget.spend(OVERHEAD)?;
        folder.session.budget.admit(0, &resource.node)?;
        resource.make_room(folder.session.budget)?;
        resource.set_meta("namespace", &self.namespace);
        resource.history.needs_hash =
            !shared.disable_name_suffix_hash && !self.options.disable_name_suffix_hash;
        Ok(resource)
    }

    fn pairs(&self, holder: Holder, folder: &Place<'_>) -> Result<BTreeMap<String, Bytes>> {
        // Flux decrypts only what goes into a Secret.
        let read = |file: &Place<'_>, name: &str| {
            if holder == Holder::Secret { file.read_plain_as(name) } else { file.read() }
        };
        let mut pairs = BTreeMap::new();
        let mut add = |key: &str, value: Bytes| {
            folder.session.budget.spend(PAIR + key.len() + 2 * value.len())?;
            match pairs.insert(key.to_owned(), value) {
                None => Ok(()),
                Some(_) => Err(invalid!("the key {key:?} appears twice")),
            }
        };
        for path in self.envs.iter().chain(Some(&self.env).filter(|path| !path.is_empty())) {
            let file = folder.file(path)?;
            let content = read(&file, path)?;
            let text = yaml::decode(&content).map_err(|error| Error::from(error).in_file(&file))?;
            if holder == Holder::Secret {
                file.session.budget.spend(text.lines().count() * PAIR / 2)?;
                mark_continued_values(&text, &mut file.session.secrets.borrow_mut());
            }
            read_env(&text, &mut add).map_err(|error| error.in_file(&file))?;
        }
        for (literal, number) in self.literals.iter().zip(1..) {
            let pair = literal.split_once('=').filter(|(key, _)| !key.is_empty());
            let (key, value) =
                pair.ok_or_else(|| invalid!("literal {number} must have the form key=value"))?;
            add(key, unquoted(value).to_owned().into())?;
        }
        for source in &self.files {
            let (key, path) = source
                .split_once('=')
                .unwrap_or((source.rsplit('/').next().unwrap_or(source), source));
            if key.is_empty() || path.is_empty() || path.contains('=') {
                return Err(invalid!("a file must be given as path or as key=path"));
            }
            add(key, read(&folder.file(path)?, key)?)?;
        }
        Ok(pairs)
    }
}

/// An env file has no values of several lines: each further line becomes a key, which is no secret.
fn mark_continued_values(text: &str, secrets: &mut Redactor) {
    let mut open_quote = None;
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        if open_quote.is_some() || key == line {
            secrets.add(key.as_bytes());
        }
        open_quote = match open_quote {
            Some(quote) => Some(quote).filter(|quote| !line.ends_with(*quote)),
            None => ['"', '\'']
                .into_iter()
                .find(|it| value.strip_prefix(*it).is_some_and(|rest| !rest.contains(*it))),
        };
    }
}

fn read_env(text: &str, add: &mut impl FnMut(&str, Bytes) -> Result<()>) -> Result<()> {
    for (line, number) in text.lines().map(str::trim_start).zip(1..) {
        let added = match line.split_once('=') {
            _ if line.is_empty() || line.starts_with(['#', '=']) => Ok(()),
            Some((key, value)) => add(key, value.to_owned().into()),
            // Such a line may be part of a value, so it is not for an error to quote.
            None => add(line, Bytes::new()).map_err(|_| invalid!("the line appears twice")),
        };
        added.map_err(|error| error.on_line(number))?;
    }
    Ok(())
}

fn unquoted(value: &str) -> &str {
    ['"', '\'']
        .into_iter()
        .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(value)
}

/// The line breaks count towards the hash in the object's name.
fn base64_lines(bytes: &[u8]) -> String {
    let text = base64::prelude::BASE64_STANDARD.encode(bytes);
    if text.len() < BASE64_LINE {
        return text;
    }
    text.as_bytes()
        .chunks(BASE64_LINE)
        .flat_map(|line| line.iter().chain(b"\n"))
        .copied()
        .map(char::from)
        .collect()
}
