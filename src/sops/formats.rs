//! The files that SOPS writes: YAML, JSON, dotenv, INI, and any other content wrapped in JSON.

use serde_json::Value;

use super::{Cipher, Error, Keys, VALUE_PREFIX, comments};
use crate::kustomize::Budget;
use crate::manifest::yaml::{self, Dialect, Node};

/// The memory that a line takes while its file is decrypted, beside its text.
const LINE: usize = 128;
/// A key of a flat file's `sops` section can stand for several lists.
const MAX_METADATA_KEYS: usize = 1024;

/// The plain form of a file, or `None` if SOPS did not encrypt it.
pub fn decrypt(
    keys: &Keys,
    name: &str,
    content: &[u8],
    budget: &Budget,
) -> Result<Option<Vec<u8>>, Error> {
    let Some(text) = yaml::decode(content).ok().filter(|text| text.contains(VALUE_PREFIX)) else {
        return Ok(None);
    };
    budget.spend(3 * text.len() + text.lines().count() * LINE).or(Err(Error::Malformed))?;
    let has_line = |start: &str| text.lines().any(|line| line.starts_with(start));
    if has_line("sops_mac=ENC[") {
        dotenv(keys, &text).map(|plain| Some(plain.into()))
    } else if has_line("[sops]") {
        ini(keys, &text).map(|plain| Some(plain.into()))
    } else {
        structured(keys, name, &text, budget)
    }
}

fn structured(
    keys: &Keys,
    name: &str,
    text: &str,
    budget: &Budget,
) -> Result<Option<Vec<u8>>, Error> {
    let text = &comments::uncover(text);
    let mut documents = budget.parse(text.as_bytes(), Dialect::Patch).unwrap_or_default();
    let is_encrypted =
        |first: &&mut Node| first.get("sops").and_then(|sops| sops.get("mac")).is_some();
    let Some(first) = documents.first_mut().filter(is_encrypted) else { return Ok(None) };
    let cipher = Cipher::of_document(keys, first)?;
    let is_json = text.trim_start().starts_with('{');
    if is_json
        && ![".json", ".dockerconfigjson"].iter().any(|end| name.ends_with(end))
        && let [(key, data)] = first.entries()
        && key.text == "data"
        && matches!(data, Node::Scalar(_))
    {
        return Ok(Some(
            cipher
                .decrypt(data.text(), "data:")?
                .map_or_else(|| data.text().into(), |(plain, _)| plain),
        ));
    }
    // As in Flux, the name says which of the two comes out.
    let as_json = match name.rsplit_once('.') {
        Some((_, "json")) => true,
        Some((_, "yaml" | "yml")) => false,
        _ => is_json,
    };
    let mut printed = Vec::new();
    for mut document in documents {
        document.as_map_mut().and_then(|map| map.remove("sops"));
        cipher.decrypt_tree(&mut document, "")?;
        if is_json && !as_json {
            drop_json_style(&mut document);
        }
        printed.push(match as_json {
            true => yaml::go_json(&json(document, 0)?) + "\n",
            false => {
                yaml::print_as_sops_does(&document, &comments::decrypt(&cipher, text, &document))
            }
        });
    }
    Ok(Some(printed.join("---\n").into()))
}

/// Leaves no brackets, and only the quotes that YAML needs.
fn drop_json_style(node: &mut Node) {
    match node {
        Node::Map(map) => {
            map.flow = false;
            for (key, value) in &mut map.entries {
                *key = yaml::Scalar::text_value(key.text.as_str());
                drop_json_style(value);
            }
        }
        Node::List(list) => {
            list.flow = false;
            list.items.iter_mut().for_each(drop_json_style);
        }
        Node::Scalar(scalar) if scalar.effective_tag() == yaml::Tag::String => {
            *scalar = yaml::Scalar::text_value(scalar.text.as_str());
        }
        Node::Scalar(_) => {}
    }
}

/// In the order of the file, and indented with tabs.
fn json(node: Node, depth: usize) -> Result<String, Error> {
    let (brackets, children): (_, Vec<_>) = match node {
        Node::Map(map) if !map.entries.is_empty() => {
            let labelled = |(key, value): (yaml::Scalar, Node)| {
                (format!("{}: ", Value::from(key.text.as_str())), value)
            };
            (['{', '}'], map.entries.into_iter().map(labelled).collect())
        }
        Node::List(list) if !list.items.is_empty() => {
            (['[', ']'], list.items.into_iter().map(|item| (String::new(), item)).collect())
        }
        other => return other.into_json().map(|value| value.to_string()).or(Err(Error::Malformed)),
    };
    let indent = "\t".repeat(depth);
    let lines = children
        .into_iter()
        .map(|(label, child)| Ok(format!("{indent}\t{label}{}", json(child, depth + 1)?)));
    Ok(format!(
        "{}\n{}\n{indent}{}",
        brackets[0],
        lines.collect::<Result<Vec<_>, _>>()?.join(",\n"),
        brackets[1]
    ))
}

/// The `sops` section of a flat file, whose keys are such as `age__list_0__map_enc`.
fn unflatten<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Value {
    let mut metadata = Value::Null;
    for (key, text) in pairs.take(MAX_METADATA_KEYS) {
        let slot = key.split("__").take(8).fold(&mut metadata, |slot, step| {
            match step.strip_prefix("list_").and_then(|index| index.parse::<u8>().ok()) {
                Some(index) => {
                    let mut items =
                        if let Value::Array(items) = slot.take() { items } else { Vec::new() };
                    items.resize(items.len().max(usize::from(index) + 1), Value::Null);
                    *slot = items.into();
                    &mut slot[usize::from(index)]
                }
                None => {
                    if !slot.is_object() {
                        slot.take();
                    }
                    &mut slot[step.trim_start_matches("map_")]
                }
            }
        });
        *slot = text.replace("\\n", "\n").into();
    }
    metadata
}

fn dotenv(keys: &Keys, text: &str) -> Result<String, Error> {
    let cipher = Cipher::new(
        keys,
        &unflatten(text.lines().filter_map(|line| line.strip_prefix("sops_")?.split_once('='))),
    )?;
    let line = |line: &str| match (line.strip_prefix('#'), line.split_once('=')) {
        (Some(comment), _) => Ok(format!("#{}\n", cipher.decrypt_text(comment, ":")?)),
        (None, Some((key, value))) => Ok(format!(
            "{key}={}\n",
            cipher.decrypt_text(value, &format!("{key}:"))?.replace('\n', "\\n")
        )),
        (None, None) => Err(Error::Malformed),
    };
    text.lines().filter(|line| !line.is_empty() && !line.starts_with("sops_")).map(line).collect()
}

fn ini(keys: &Keys, text: &str) -> Result<String, Error> {
    let mut section = "DEFAULT";
    let lines = text.lines().map(|line| {
        section = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(section);
        (section, line)
    });
    let (metadata, content): (Vec<_>, Vec<_>) = lines.partition(|(section, _)| *section == "sops");
    let metadata: String = metadata.iter().skip(1).flat_map(|(_, line)| [line, "\n"]).collect();
    let cipher = Cipher::new(keys, &unflatten(ini_pairs(&metadata)))?;
    let mut plain = String::new();
    for (index, &(section, line)) in content.iter().enumerate() {
        plain += &match (line.strip_prefix("; "), line.split_once("= ")) {
            (Some(comment), _) => {
                // A comment belongs to what follows it, which may be the next section.
                let next = content.iter().skip(index).find(|(_, line)| !line.starts_with(';'));
                format!(
                    "; {}",
                    cipher.decrypt_text(
                        comment,
                        &format!("{}:", next.map_or(section, |next| next.0))
                    )?
                )
            }
            (None, Some((key, value))) if value.starts_with(VALUE_PREFIX) => {
                format!(
                    "{key}= {}",
                    ini_value(&cipher.decrypt_text(value, &format!("{section}:{}:", key.trim()))?)
                )
            }
            _ => line.to_owned(),
        };
        plain.push('\n');
    }
    Ok(plain.trim_end_matches('\n').to_owned() + "\n")
}

/// A value of several lines stands between triple quotes.
fn ini_pairs(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (key, after) = rest.split_once("= ")?;
        let value;
        (value, rest) = match after.strip_prefix("\"\"\"") {
            Some(quoted) => quoted.split_once("\"\"\"")?,
            None => after.split_once('\n')?,
        };
        Some((key.trim(), value))
    })
}

fn ini_value(value: &str) -> String {
    let quote = match value {
        _ if value.contains(['\n', '`']) => "\"\"\"",
        _ if value.contains(['#', ';']) => "`",
        _ if value.trim() != value => "\"",
        _ => "",
    };
    format!("{quote}{value}{quote}")
}
