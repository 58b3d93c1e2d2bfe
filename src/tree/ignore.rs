//! Hides the files that Flux leaves out of a source.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::{EntryKind, Tree, path};
use crate::manifest::{Digest, yaml};

pub const FILE_NAME: &str = ".sourceignore";
pub const MAX_FILE_SIZE: u64 = 1 << 20;

const VERSION_CONTROL: &str = ".git/ .gitignore .gitmodules .gitattributes";
/// In force until the source has a pattern of its own.
const DEFAULTS: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip \
    .github/ .circleci/ .travis.yml .gitlab-ci.yml appveyor.yml .drone.yml cloudbuild.yaml \
    codeship-services.yml codeship-steps.yml **/.goreleaser.yml **/.sops.yaml **/.flux.yaml";

/// The tree without what its `.sourceignore` files and `extra_patterns` exclude. They have the
/// syntax of `.gitignore`; a later pattern wins, and the extra ones come last.
pub fn apply(tree: Arc<dyn Tree>, extra_patterns: Option<&str>) -> io::Result<Arc<dyn Tree>> {
    apply_below(tree, "", extra_patterns)
}

/// The same for a source that is one folder of a larger tree.
pub fn apply_below(
    tree: Arc<dyn Tree>,
    root: &str,
    extra_patterns: Option<&str>,
) -> io::Result<Arc<dyn Tree>> {
    let mut own = ignore_files(&*tree, root)?;
    own.extend(extra_patterns.map(|text| (root.to_owned(), text.to_owned())));
    filter(tree, root, &own)
}

/// The tree without what a source that has no pattern leaves out.
pub fn apply_defaults(tree: Arc<dyn Tree>) -> io::Result<Arc<dyn Tree>> {
    filter(tree, "", &[])
}

/// `own` has folders, each with a text of patterns.
fn filter(tree: Arc<dyn Tree>, root: &str, own: &[(String, String)]) -> io::Result<Arc<dyn Tree>> {
    let own: Vec<_> = own
        .iter()
        .flat_map(|(folder, text)| patterns(text).map(move |line| (folder.as_str(), line)))
        .collect();
    let defaults = if own.is_empty() { DEFAULTS } else { "" };
    let builtin =
        VERSION_CONTROL.split(' ').chain(defaults.split_whitespace()).map(|line| (root, line));
    Ok(Arc::new(Filtered { tree, rules: Rules::new(builtin.chain(own).collect())? }))
}

pub struct Rules(Vec<Rule>);

impl Rules {
    /// Those of one text, with no defaults.
    pub fn of(text: &str) -> io::Result<Self> {
        Self::new(patterns(text).map(|line| ("", line)).collect())
    }

    fn new(all: Vec<(&str, &str)>) -> io::Result<Self> {
        let groups =
            all.chunk_by(|a, b| a.0 == b.0 && a.1.starts_with('!') == b.1.starts_with('!'));
        groups.filter_map(|group| Rule::new(group).transpose()).collect::<Result<_, _>>().map(Self)
    }

    pub fn exclude(&self, path: &str, kind: EntryKind) -> bool {
        self.0.iter().rfind(|rule| rule.matches(path, kind)).is_some_and(|rule| rule.excludes)
    }
}

fn patterns(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !line.starts_with('#') && !line.trim().is_empty())
}

/// Each folder that has an ignore file, parents first, with the file's text.
fn ignore_files(tree: &dyn Tree, root: &str) -> io::Result<Vec<(String, String)>> {
    let (mut found, mut folders) = (Vec::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for (name, kind) in tree.list(&folder)? {
            if kind == EntryKind::Folder && name != ".git" {
                folders.push(path::child(&folder, &name));
            } else if kind == EntryKind::File && name == FILE_NAME {
                let file = path::child(&folder, &name);
                let unreadable =
                    |error: &dyn std::error::Error| io::Error::other(format!("{file}: {error}"));
                let bytes = tree.read(&file, MAX_FILE_SIZE).map_err(|error| unreadable(&error))?;
                let text = yaml::decode(&bytes).map_err(|error| unreadable(&error))?;
                found.push((folder.clone(), text.into_owned()));
            }
        }
    }
    Ok(found)
}

/// Neighbouring patterns of one folder that all exclude, or all include again.
struct Rule {
    prefix: String,
    excludes: bool,
    patterns: Gitignore,
}

impl Rule {
    fn new(group: &[(&str, &str)]) -> io::Result<Option<Self>> {
        let Some((folder, first)) = group.first() else { return Ok(None) };
        let mut builder = GitignoreBuilder::new(".");
        for (_, line) in group {
            // As in Git, a malformed pattern matches nothing.
            let _ = builder.add_line(None, line);
        }
        let patterns = builder.build().map_err(io::Error::other)?;
        Ok(Some(Self {
            prefix: path::child(folder, ""),
            excludes: !first.starts_with('!'),
            patterns,
        }))
    }

    fn matches(&self, path: &str, kind: EntryKind) -> bool {
        let within = path
            .strip_prefix(&self.prefix)
            .filter(|rest| !rest.is_empty() && !rest.starts_with('/'));
        within.is_some_and(|rest| {
            !self.patterns.matched_path_or_any_parents(rest, kind == EntryKind::Folder).is_none()
        })
    }
}

struct Filtered {
    tree: Arc<dyn Tree>,
    rules: Rules,
}

impl Filtered {
    /// Unlike Git, Flux can include a file again whose folder is excluded.
    fn shows(&self, path: &str, kind: EntryKind) -> io::Result<bool> {
        let mut candidates = vec![(path.to_owned(), kind)];
        while let Some((path, kind)) = candidates.pop() {
            if !self.rules.exclude(&path, kind) {
                return Ok(true);
            }
            if kind == EntryKind::Folder && self.rules.0.iter().any(|rule| !rule.excludes) {
                let entries = self.tree.list(&path)?.into_iter();
                candidates.extend(entries.map(|(name, kind)| (path::child(&path, &name), kind)));
            }
        }
        Ok(false)
    }

    fn require_file(&self, path: &str) -> io::Result<()> {
        if self.rules.exclude(path, EntryKind::File) {
            Err(io::ErrorKind::NotFound.into())
        } else {
            Ok(())
        }
    }
}

impl Tree for Filtered {
    fn kind(&self, path: &str) -> io::Result<Option<EntryKind>> {
        match self.tree.kind(path)? {
            Some(kind) if self.shows(path, kind)? => Ok(Some(kind)),
            _ => Ok(None),
        }
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Bytes> {
        self.require_file(path)?;
        self.tree.read(path, limit)
    }

    fn list(&self, path: &str) -> io::Result<Vec<(String, EntryKind)>> {
        let mut shown = Vec::new();
        for (name, kind) in self.tree.list(path)? {
            if self.shows(&path::child(path, &name), kind)? {
                shown.push((name, kind));
            }
        }
        Ok(shown)
    }

    fn fingerprint(&self, path: &str) -> io::Result<Digest> {
        self.require_file(path)?;
        self.tree.fingerprint(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::Memory;

    const FILES: [&str; 6] =
        [".gitignore", ".github/ci.yaml", "a.png", "apps/a.yaml", "apps/prod/a.yaml", "b.yaml"];

    fn shown(ignore_files: &[(&str, &'static str)], extra: Option<&str>) -> Vec<&'static str> {
        let files = FILES.iter().map(|file| (*file, "")).chain(ignore_files.iter().copied());
        let tree = apply(Arc::new(Memory::new(files)), extra).unwrap();
        let listed = |file: &&str| {
            let (folder, name) = path::split(file);
            let listed = tree.list(folder).unwrap().iter().any(|entry| entry.0 == name);
            assert_eq!(tree.read(file, 0).is_ok(), listed, "{file}");
            assert!(!listed || tree.kind(folder).unwrap().is_some(), "{file}");
            listed
        };
        FILES.into_iter().filter(listed).collect()
    }

    #[test]
    fn the_default_list_holds_until_there_is_a_pattern() {
        assert_eq!(shown(&[], Some("# none\n")), FILES[3..]);
        assert_eq!(shown(&[], Some("b.yaml")), FILES[1..5]);
        assert_eq!(shown(&[("apps/.sourceignore", "nothing")], None), FILES[1..]);
    }

    #[test]
    fn an_ignore_file_governs_its_own_folder_and_the_extra_patterns_win() {
        let files = [("apps/.sourceignore", "\u{feff}/a.yaml\r\nb.yaml\r\n")];
        assert_eq!(shown(&files, None), [".github/ci.yaml", "a.png", "apps/prod/a.yaml", "b.yaml"]);
        assert_eq!(shown(&files, Some("!a.yaml")), FILES[1..]);
    }

    #[test]
    fn a_folder_can_be_included_again_below_an_excluded_one() {
        assert_eq!(shown(&[], Some("/*\n!/apps/prod/")), ["apps/prod/a.yaml"]);
    }
}
