//! Puts the files of a generated artifact together, one copy after the other.

use globset::{GlobBuilder, GlobMatcher};

use crate::api::artifact_generator::{Operation, Strategy};
use crate::artifact::{self, Budget, Files, MOST_MIB_UNPACKED, Node, Object, Store, clean_path};
use crate::helm::values::{self, Values};
use crate::net::{Deadline, Error};
use crate::tree::path;

use super::plan::in_source;

pub struct Assembly<'a> {
    pub files: Files,
    budget: Budget,
    size: u64,
    store: &'a mut Store,
    deadline: &'a Deadline,
}

/// What an operation leaves out.
struct Excluded {
    /// Each with whether it has no slash, and so stands for a name at any depth.
    globs: Vec<(GlobMatcher, bool)>,
    /// A glob may begin at the source's root, or at this folder.
    base: String,
}

impl<'a> Assembly<'a> {
    pub fn new(store: &'a mut Store, deadline: &'a Deadline) -> Self {
        Self { files: Files::default(), budget: Budget::default(), size: 0, store, deadline }
    }

    pub fn copy(&mut self, operation: &Operation, source: &Files) -> Result<(), Error> {
        let (from, to) =
            (clean_path(in_source(&operation.from).1)?, clean_path(in_source(&operation.to).1)?);
        let (strategy, is_pattern) =
            (operation.strategy.unwrap_or(Strategy::Overwrite), is_glob(&from));
        let base = Vec::from_iter(from.split('/').take_while(|name| !is_glob(name))).join("/");
        let excluded = Excluded::new(&operation.exclude, base)?;
        let mut picked = pick(source, &from, strategy)?;
        if picked.is_empty() {
            return Err(Error::Invalid("the source has no such file or folder".into()));
        }
        picked.retain(|(path, node)| {
            !excluded.has(path) || (!is_pattern && matches!(node, Node::Folder(_)))
        });
        if picked.is_empty() && is_pattern {
            return Err(Error::Invalid("all that it matches is excluded".into()));
        }
        for (path, node) in picked {
            let is_folder =
                operation.to.ends_with('/') || matches!(self.files.get(&to), Some(Node::Folder(_)));
            let contents =
                from.strip_suffix("/**").and_then(|it| path.strip_prefix(it)?.strip_prefix('/'));
            let place = match &node {
                _ if is_pattern => path::child(&to, contents.unwrap_or(&path)),
                Node::File(_) | Node::Executable(_) if !is_folder => to.clone(),
                _ => path::join(&to, path::split(&path).1),
            };
            match (strategy, &node) {
                (Strategy::Extract, Node::File(it) | Node::Executable(it)) if is_tarball(&path) => {
                    self.extract(it, &to)
                }
                (Strategy::Extract, _) if is_pattern => Ok(()),
                (Strategy::Extract, _) => {
                    Err(Error::Invalid("Extract needs a .tar.gz or .tgz file".into()))
                }
                (Strategy::Merge, Node::File(_) | Node::Executable(_)) => {
                    self.merge(source, &path, &node, &place)
                }
                _ => self.add(&path, &node, &place, &excluded),
            }?;
        }
        Ok(())
    }

    /// Puts what is at `path` in the source at `place`. Symlinks are left out, as in a tarball.
    fn add(
        &mut self,
        path: &str,
        node: &Node,
        place: &str,
        excluded: &Excluded,
    ) -> Result<(), Error> {
        match node {
            Node::Symlink(_) => Ok(()),
            Node::File(_) | Node::Executable(_) => self.put(place, node.clone()),
            Node::Folder(folder) => {
                self.put(place, Node::Folder(Files::default()))?;
                for (name, inner) in folder.entries() {
                    let path = path::child(path, name);
                    if !excluded.has(&path) {
                        self.add(&path, inner, &path::child(place, name), excluded)?;
                    }
                }
                Ok(())
            }
        }
    }

    /// A file never replaces a folder, nor a folder a file: their objects would be pruned.
    fn put(&mut self, place: &str, node: Node) -> Result<(), Error> {
        self.deadline.check()?;
        self.budget.spend(place)?;
        if let Node::File(it) | Node::Executable(it) = &node {
            self.size += it.size();
        }
        if self.size > MOST_MIB_UNPACKED << 20 {
            return Err(Error::too_large("the artifact", MOST_MIB_UNPACKED));
        }
        let is_folder = |node: &Node| matches!(node, Node::Folder(_));
        let folders = place.match_indices('/').map(|(end, _)| (&place[..end], true));
        let mut needed = folders.chain([(place, is_folder(&node))]);
        match needed
            .find(|(path, wanted)| self.files.get(path).is_some_and(|it| is_folder(&it) != *wanted))
        {
            Some((path, _)) => {
                Err(Error::Invalid(format!("{path:?} would be both a file and a folder")))
            }
            None => {
                self.files.insert(place, node);
                Ok(())
            }
        }
    }

    fn merge(&mut self, source: &Files, path: &str, node: &Node, place: &str) -> Result<(), Error> {
        let Some(base) = self.files.load(place, values::MOST_MIB)? else {
            return self.put(place, node.clone());
        };
        let (mut values, over) =
            (Values::default(), source.load(path, values::MOST_MIB)?.unwrap_or_default());
        for (name, file) in [(place, base), (path, over)] {
            values.add(&file).map_err(|why| Error::Invalid(format!("{name}: {why}")))?;
        }
        let merged = self.store.write_file(values.into_yaml().as_bytes(), self.deadline)?;
        self.put(place, merged)
    }

    fn extract(&mut self, tarball: &Object, place: &str) -> Result<(), Error> {
        let room = MOST_MIB_UNPACKED.saturating_sub(self.size >> 20);
        let files = artifact::unpack(tarball.open(), room, self.store, self.deadline)?;
        self.add("", &Node::Folder(files), place, &Excluded::new(&[], String::new())?)
    }
}

/// What `from` names, in order. Only for `Extract` does `**` reach across folders.
fn pick(source: &Files, from: &str, strategy: Strategy) -> Result<Vec<(String, Node)>, Error> {
    if !is_glob(from) {
        return Ok(Vec::from_iter(source.get(from).map(|node| (from.to_owned(), node))));
    }
    if strategy == Strategy::Extract {
        let glob = glob(from)?;
        let matching = source.all().into_iter().filter(|(path, _)| glob.is_match(path));
        return Ok(matching.map(|(path, file)| (path, Node::File(file))).collect());
    }
    let mut reached = vec![(String::new(), Node::Folder(source.clone()))];
    for segment in from.split('/') {
        let (glob, mut next) =
            (glob(&segment.replace('{', "\\{").replace('}', "\\}"))?, Vec::new());
        for (folder, node) in &reached {
            let Node::Folder(files) = node else { continue };
            let matching = files.entries().filter(|(name, _)| glob.is_match(name));
            next.extend(matching.map(|(name, node)| (path::child(folder, name), node.clone())));
        }
        reached = next;
    }
    Ok(reached)
}

impl Excluded {
    fn new(patterns: &[String], base: String) -> Result<Self, Error> {
        // `folder/**` stands for the folder too.
        let folders = patterns.iter().filter_map(|it| Some((it.strip_suffix("/**")?, false)));
        let all = patterns.iter().map(|it| (it.as_str(), !it.contains('/'))).chain(folders);
        let globs = all.map(|(pattern, is_name)| Ok((glob(pattern)?, is_name)));
        Ok(Self { globs: globs.collect::<Result<_, Error>>()?, base: path::child(&base, "") })
    }

    fn has(&self, path: &str) -> bool {
        self.globs.iter().any(|(glob, is_name)| {
            let name = is_name.then(|| path::split(path).1);
            [Some(path), path.strip_prefix(&self.base), name]
                .into_iter()
                .flatten()
                .any(|it| glob.is_match(it))
        })
    }
}

fn glob(pattern: &str) -> Result<GlobMatcher, Error> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).backslash_escape(true).build();
    Ok(glob
        .map_err(|error| Error::Invalid(format!("{pattern:?} is not a glob: {}", error.kind())))?
        .compile_matcher())
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '[', ']'])
}

fn is_tarball(path: &str) -> bool {
    [".tar.gz", ".tgz"].iter().any(|end| path.to_lowercase().ends_with(end))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;

    /// Each file that the operations give, with its text.
    fn copied(operations: Value) -> Result<String, Error> {
        let (folder, deadline) =
            (tempfile::tempdir().unwrap(), Deadline::after(Duration::from_secs(60)));
        let (mut store, mut source) = (Store::temporary(folder.path()).unwrap(), Files::default());
        for (path, text) in [
            ("apps/a.yaml", "a: {x: 1}"),
            ("apps/b.yaml", "a: {z: 2}"),
            ("apps/sub/c.md", "c"),
            ("top.yaml", "t"),
        ] {
            source.insert(path, store.write_file(text.as_bytes(), &deadline).unwrap());
        }
        let Some(Node::Folder(sub)) = source.get("apps/sub") else { panic!() };
        let tarball = artifact::pack(&sub, folder.path(), &deadline).unwrap();
        source.insert(
            "deep/er/x.tgz",
            Node::File(store.write_blob(tarball.size, tarball.open(), &deadline).unwrap()),
        );
        let mut assembly = Assembly::new(&mut store, &deadline);
        for operation in serde_json::from_value::<Vec<Operation>>(operations).unwrap() {
            assembly.copy(&operation, &source)?;
        }
        let show = |(path, file): (String, Object)| match path.as_str() {
            "merged" => String::from_utf8(file.load(99).unwrap()).unwrap(),
            _ => path,
        };
        Ok(Vec::from_iter(assembly.files.all().into_iter().map(show)).join(" "))
    }

    fn copy(from: &str, to: &str) -> Value {
        json!({"from": format!("@repo/{from}"), "to": format!("@artifact/{to}")})
    }

    fn with(mut operation: Value, field: &str, value: Value) -> Value {
        operation[field] = value;
        operation
    }

    #[test]
    fn files_go_where_source_watcher_puts_them() {
        let excluding = |from, globs| with(copy(from, ""), "exclude", globs);
        let by = |strategy: &str, from, to| with(copy(from, to), "strategy", strategy.into());
        for (operations, expected) in [
            (json!([copy("apps/**", "")]), "a.yaml b.yaml sub/c.md"),
            (json!([copy("./apps/**", "out")]), "out/a.yaml out/b.yaml out/sub/c.md"),
            (json!([copy("apps/*.yaml", "out/")]), "out/apps/a.yaml out/apps/b.yaml"),
            (json!([copy("apps/sub/", "out")]), "out/sub/c.md"),
            (json!([copy("top.yaml", "out")]), "out"),
            (json!([copy("top.yaml", "out/")]), "out/top.yaml"),
            (
                json!([copy("apps/sub", "out"), copy("top.yaml", "out")]),
                "out/sub/c.md out/top.yaml",
            ),
            (json!([excluding("", json!(["deep", "*.yaml"]))]), "apps/sub/c.md"),
            (json!([excluding("apps/**", json!(["sub/**", "apps/a.yaml"]))]), "b.yaml"),
            (
                json!([copy("apps/a.yaml", "merged"), by("Merge", "apps/b.yaml", "merged")]),
                "a:\n  x: 1\n  z: 2\n",
            ),
            (json!([by("Extract", "**/*.tgz", "out")]), "out/c.md"),
        ] {
            assert_eq!(copied(operations.clone()).unwrap(), expected, "{operations}");
        }
    }

    #[test]
    fn a_copy_that_finds_nothing_or_loses_a_file_fails() {
        for (operations, why) in [
            (json!([copy("gone/**", "")]), "no such file"),
            (json!([copy("../apps", "")]), "must not contain"),
            (json!([copy("top.yaml", "../out")]), "must not contain"),
            (json!([copy("apps/[", "")]), "is not a glob"),
            (json!([with(copy("apps/*", ""), "exclude", json!(["*"]))]), "is excluded"),
            (json!([with(copy("d*", ""), "exclude", json!(["deep/**"]))]), "is excluded"),
            (json!([copy("top.yaml", "sub"), copy("apps/**", "")]), "both a file and a folder"),
            (json!([with(copy("top.yaml", ""), "strategy", "Extract".into())]), "Extract needs"),
        ] {
            let message = copied(operations.clone()).unwrap_err().to_string();
            assert!(message.contains(why), "{operations}: {message}");
        }
    }
}
