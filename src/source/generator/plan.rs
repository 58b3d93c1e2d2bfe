//! Which artifacts a generator makes.

use std::collections::{BTreeMap, HashSet};

use regex::Regex;

use crate::api::artifact_generator::{Output, Spec};
use crate::artifact::{Files, Node};
use crate::manifest::{is_label_value, is_object_name};
use crate::source::spec::given;
use crate::tree::path;

const MOST_ARTIFACTS: usize = 10_000;

type Captures = BTreeMap<String, String>;

pub struct Planned {
    /// With its variables filled in.
    pub output: Output,
    pub labels: Captures,
}

/// Artifacts by their names.
pub type Plan = BTreeMap<String, Planned>;

/// All that can be known to be wrong without the sources' files.
pub fn check(spec: &Spec) -> Result<(), String> {
    let mut aliases = HashSet::new();
    if let Some(twice) = spec.sources.iter().find(|source| !aliases.insert(&*source.alias)) {
        return Err(format!("spec.sources: the alias {:?} is used twice", twice.alias));
    }
    let of_outputs = spec.artifacts.iter().flat_map(|output| {
        output.copy.iter().map(|it| &it.from).chain(&output.revision).chain(&output.origin_revision)
    });
    let mut named =
        of_outputs.map(|it| &**it).chain(given(&spec.path_pattern)).map(|it| in_source(it).0);
    match named.find(|alias| !aliases.contains(alias)) {
        Some(alias) => Err(format!("spec.sources has no alias {alias:?}")),
        None => Ok(()),
    }
}

/// The alias and the path of `@alias/path`.
pub fn in_source(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches('@');
    text.split_once('/').unwrap_or((text, ""))
}

/// `files` gives those of the source with an alias.
pub fn plan<'f>(
    spec: &Spec,
    files: impl Fn(&str) -> Result<&'f Files, String>,
) -> Result<Plan, String> {
    let matches = match given(&spec.path_pattern).map(in_source) {
        Some((alias, pattern)) => {
            let found = folders(files(alias)?, pattern)
                .map_err(|why| format!("spec.pathPattern: {why}"))?;
            found.into_iter().map(Some).collect()
        }
        None => vec![None],
    };
    if matches.len().saturating_mul(spec.artifacts.len()) > MOST_ARTIFACTS {
        return Err(format!("it would make more than {MOST_ARTIFACTS} artifacts"));
    }
    let mut plan = Plan::new();
    for (captures, output) in
        matches.iter().flat_map(|it| spec.artifacts.iter().map(move |output| (it, output)))
    {
        let planned = match captures {
            Some(captures) => filled(output, captures)?,
            None => Planned { output: output.clone(), labels: Captures::new() },
        };
        let name = planned.output.name.clone();
        if !is_object_name(&name) {
            return Err(format!("spec.artifacts: {name:?} is not a valid name for an object"));
        }
        if plan.insert(name.clone(), planned).is_some() {
            return Err(format!("spec.artifacts: two have the name {name:?}"));
        }
    }
    Ok(plan)
}

/// What the variables stand for, in each folder that matches.
fn folders(files: &Files, pattern: &str) -> Result<Vec<Captures>, String> {
    let (mut reached, mut names) = (vec![(files, Captures::new())], HashSet::new());
    for segment in path::join("", pattern).split('/') {
        let expression = replace_variables(segment, regex::escape, |name| {
            match names.insert(name.to_owned()) {
                true => Ok(format!("(?<{name}>.+)")),
                false => Err(format!("{{{name}}} is used twice")),
            }
        })?;
        let expression = Regex::new(&format!("^{expression}$")).map_err(|_| "it is too long")?;
        let mut next = Vec::new();
        for (folder, known) in reached {
            for (name, node) in folder.entries() {
                if let (Node::Folder(inner), Some(found)) = (node, expression.captures(name)) {
                    let new = expression
                        .capture_names()
                        .flatten()
                        .map(|key| (key.into(), found[key].into()));
                    next.push((inner, known.clone().into_iter().chain(new).collect()));
                }
            }
        }
        reached = next;
    }
    Ok(reached.into_iter().map(|(_, captures)| captures).collect())
}

/// A name or a label has a variable's value in lower case, and a path has it as it is.
fn filled(output: &Output, captures: &Captures) -> Result<Planned, String> {
    let labels: Captures =
        captures.iter().map(|(key, value)| (key.clone(), value.to_lowercase())).collect();
    if let Some(text) = labels.keys().chain(labels.values()).find(|text| !is_label_value(text)) {
        return Err(format!("spec.pathPattern: {text:?} cannot be part of a label"));
    }
    let fill = |text: &str, values: &Captures| {
        let value = |name: &str| {
            values.get(name).cloned().ok_or(format!("spec.pathPattern has no {{{name}}}"))
        };
        replace_variables(text, str::to_owned, value)
            .map_err(|why| format!("spec.artifacts: {text:?}: {why}"))
    };
    let mut output = Output { name: fill(&output.name, &labels)?, ..output.clone() };
    for operation in &mut output.copy {
        (operation.from, operation.to) =
            (fill(&operation.from, captures)?, fill(&operation.to, captures)?);
    }
    Ok(Planned { output, labels })
}

fn replace_variables(
    text: &str,
    plain: impl Fn(&str) -> String,
    mut variable: impl FnMut(&str) -> Result<String, String>,
) -> Result<String, String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let (mut result, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(['{', '}']) {
        let found = rest[start..]
            .strip_prefix('{')
            .and_then(|it| it.split_once('}'))
            .filter(|(name, _)| is_name(name));
        let (name, after) =
            found.ok_or("braces must hold the name of a variable, such as {app}")?;
        result += &(plain(&rest[..start]) + &variable(name)?);
        rest = after;
    }
    Ok(result + &plain(rest))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn names(pattern: &str, name: &str) -> Result<Vec<String>, String> {
        let mut files = Files::default();
        for folder in [
            "apps/Shop/envs/dev",
            "apps/Shop/envs/prod",
            "apps/blog/envs/dev",
            "apps/docs",
            "odd/a b",
        ] {
            files.insert(folder, Node::Folder(Files::default()));
        }
        let spec = json!({
            "sources": [{"alias": "repo", "kind": "GitRepository", "name": "git"}], "pathPattern": pattern,
            "artifacts": [{"name": name, "copy": [{"from": "@repo/apps/{app}/**", "to": "@artifact/"}]}],
        });
        let plan = plan(&serde_json::from_value(spec).unwrap(), |_| Ok(&files))?;
        Ok(plan.iter().map(|(name, it)| format!("{name} {}", it.output.copy[0].from)).collect())
    }

    #[test]
    fn a_pattern_makes_an_artifact_for_each_folder() {
        assert_eq!(
            names("@repo/apps/{app}/envs/{env}", "{app}-{env}").unwrap(),
            [
                "blog-dev @repo/apps/blog/**",
                "shop-dev @repo/apps/Shop/**",
                "shop-prod @repo/apps/Shop/**"
            ]
        );
        assert_eq!(names("@repo/apps/d{app}", "x-{app}").unwrap(), ["x-ocs @repo/apps/ocs/**"]);
        assert_eq!(names("@repo/none/{app}", "{app}").unwrap(), [""; 0]);
    }

    #[test]
    fn a_pattern_that_cannot_work_is_refused() {
        for (pattern, name, why) in [
            ("@repo/apps/{app}/envs/{env}", "{app}", "two have the name"),
            ("@repo/apps/{app}/{app}", "{app}", "is used twice"),
            ("@repo/apps/{app", "{app}", "braces must hold"),
            ("@repo/apps/{app}", "{other}", "has no {other}"),
            ("@repo/apps/{app}", "-{app}", "is not a valid name for an object"),
            ("@repo/odd/{app}", "{app}", "cannot be part of a label"),
        ] {
            let message = names(pattern, name).unwrap_err();
            assert!(message.contains(why), "{pattern}: {message}");
        }
    }
}
