//! The one door through which a build reads: it resolves paths and symlinks, keeps them inside
//! the source, enforces the limits and records what was asked.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use bytes::Bytes;

use super::budget::Budget;
use super::error::{Problem, invalid};
use super::inputs::{Probe, Recorder};
use super::resource::Resource;
use super::schema::Schema;
use super::{Inputs, Outside, Remote, Result, Snapshot, remote};
use crate::manifest::Redactor;
use crate::manifest::yaml::{Dialect, Node};
use crate::tree::{EntryKind, Tree, path};

const MAX_FILE_MIB: usize = 64;
const MAX_FILE_BYTES: u64 = (MAX_FILE_MIB as u64) << 20;
const MAX_SYMLINKS: usize = 40;
/// The memory that a recorded probe takes, beside its path.
const PROBE: usize = 128;

#[derive(Clone, Copy)]
pub enum Reach<'a> {
    /// The tree is a source, and nothing outside it exists.
    Source,
    FileSystem {
        working_folder: &'a str,
    },
}

/// What one build shares among all its kustomizations.
pub struct Session<'a> {
    tree: &'a dyn Tree,
    pub outside: &'a dyn Outside,
    reach: Reach<'a>,
    pub schema: RefCell<Schema>,
    recorder: RefCell<Recorder>,
    pub budget: &'a Budget,
    /// What the build has made of secret values, in places where they no longer look secret.
    pub secrets: RefCell<Redactor>,
}

impl<'a> Session<'a> {
    pub fn new(
        tree: &'a dyn Tree,
        outside: &'a dyn Outside,
        budget: &'a Budget,
        reach: Reach<'a>,
    ) -> Self {
        Self {
            tree,
            outside,
            reach,
            schema: RefCell::default(),
            recorder: RefCell::default(),
            budget,
            secrets: RefCell::default(),
        }
    }

    pub fn into_inputs(self) -> Inputs {
        self.recorder.into_inner().finish(self.tree)
    }

    /// The folder from which the build's own path is meant.
    pub fn start(&self) -> Place<'_> {
        let path = match self.reach {
            Reach::Source => "",
            Reach::FileSystem { working_folder } => working_folder,
        };
        Place { session: self, remote: None, path: path.to_owned(), kind: EntryKind::Folder }
    }

    /// The root folder of a remote.
    pub fn fetch(&self, remote: Remote) -> Result<Place<'_>> {
        let snapshot = self
            .outside
            .fetch(&remote)
            .map_err(|message| self.outside_failed(message).about(&remote))?;
        self.recorder.borrow_mut().revisions.insert(remote.clone(), snapshot.revision.clone());
        let remote = Some(Rc::new((remote, snapshot)));
        Ok(Place { session: self, remote, path: String::new(), kind: EntryKind::Folder })
    }

    /// Notes that an object may depend on more than its own file.
    pub fn note_transformed(&self) {
        self.recorder.borrow_mut().is_transformed = true;
    }

    /// Notes the next object of the result.
    pub fn note_result(&self, resource: &Resource) {
        self.recorder.borrow_mut().objects.push(resource.file_and_id());
    }

    pub fn is_confined(&self) -> bool {
        matches!(self.reach, Reach::Source)
    }

    /// Tries one way to a remote and then another. If both fail, the first one's error counts.
    pub fn either<T>(
        &self,
        first: impl FnOnce() -> Result<T>,
        second: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let unsettled = self.recorder.borrow().unsettled;
        first().or_else(|error| {
            let found = second().map_err(|_| error)?;
            self.recorder.borrow_mut().unsettled = unsettled;
            Ok(found)
        })
    }

    pub fn outside_failed(&self, message: String) -> super::Error {
        self.recorder.borrow_mut().unsettled = true;
        Problem::Outside(message).into()
    }
}

/// A file or a folder that exists, by a path that holds no symlink.
#[derive(Clone)]
pub struct Place<'a> {
    pub session: &'a Session<'a>,
    remote: Option<Rc<(Remote, Snapshot)>>,
    path: String,
    kind: EntryKind,
}

impl PartialEq for Place<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
            && self.remote.as_ref().map(|it| &it.0) == other.remote.as_ref().map(|it| &it.0)
    }
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.show(&self.path))
    }
}

impl<'a> Place<'a> {
    pub fn is_folder(&self) -> bool {
        self.kind == EntryKind::Folder
    }

    pub fn name(&self) -> &str {
        path::split(&self.path).1
    }

    fn show(&self, path: &str) -> String {
        let shown = match (self.remote.as_deref(), self.session.reach) {
            (Some((remote @ Remote::File { .. }, _)), _) => remote.to_string(),
            (Some((remote, _)), _) => format!("{remote}//{path}"),
            (None, Reach::Source) => path.to_owned(),
            (None, Reach::FileSystem { working_folder }) => {
                match path::relative(working_folder, path) {
                    near if near.len() <= path.len() => near,
                    _ => format!("/{path}"),
                }
            }
        };
        if shown.is_empty() { ".".to_owned() } else { shown }
    }

    fn is_recorded(&self) -> bool {
        self.remote.is_none() && self.session.is_confined()
    }

    fn probe<T>(
        &self,
        probe: Probe,
        path: &str,
        ask: impl Fn(&dyn Tree) -> io::Result<T>,
    ) -> Result<T> {
        if self.is_recorded() {
            let is_new = self.session.recorder.borrow_mut().probes.insert((path.to_owned(), probe));
            self.session.budget.spend(if is_new { PROBE + 2 * path.len() } else { 0 })?;
        }
        self.ask(path, ask)
    }

    fn ask<T>(&self, path: &str, ask: impl Fn(&dyn Tree) -> io::Result<T>) -> Result<T> {
        let tree = self.remote.as_ref().map_or(self.session.tree, |remote| &*remote.1.tree);
        ask(tree).map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => {
                super::Error::from(Problem::Limit(MAX_FILE_MIB, "MiB in one file"))
                    .in_file(self.show(path))
            }
            _ => {
                self.session.recorder.borrow_mut().unsettled = true;
                Problem::Unreadable(self.show(path), error.to_string()).into()
            }
        })
    }

    fn content(&self, path: &str) -> Result<Bytes> {
        self.probe(Probe::Content, path, |tree| tree.read(path, MAX_FILE_BYTES))
    }

    /// What a path names, as seen from this folder.
    pub fn find(&self, relative: &str) -> Result<Option<Self>> {
        let confined = self.remote.is_some() || self.session.is_confined();
        let escapes = || Err(Problem::Escapes(relative.to_owned()).into());
        let root = if relative.starts_with('/') { "/" } else { "" };
        let steps =
            |text: &str| text.split_inclusive('/').rev().map(str::to_owned).collect::<Vec<_>>();
        let mut left = steps(&format!("{root}{}", path::join("", relative)));
        let (mut here, mut symlinks) = (self.clone(), 0);
        while let Some(step) = left.pop() {
            match step.trim_end_matches('/') {
                _ if !here.is_folder() || step.contains('\0') => return Ok(None),
                "" if confined => return escapes(),
                ".." if confined && here.path.is_empty() => return escapes(),
                "" => here.path.clear(),
                "." => {}
                ".." => here.path.truncate(path::split(&here.path).0.len()),
                name => {
                    let next = path::child(&here.path, name);
                    match self.probe(Probe::Kind, &next, |tree| tree.kind(&next))? {
                        None => return Ok(None),
                        Some(EntryKind::Symlink) if symlinks == MAX_SYMLINKS => {
                            return Err(Problem::Limit(MAX_SYMLINKS, "symlinks in one path").into());
                        }
                        Some(EntryKind::Symlink) => {
                            symlinks += 1;
                            left.extend(steps(
                                &String::from_utf8_lossy(&self.content(&next)?)
                                    .replace("//", "/./"),
                            ));
                        }
                        Some(kind) => (here.path, here.kind) = (next, kind),
                    }
                }
            }
        }
        Ok(Some(here))
    }

    pub fn require(&self, relative: &str) -> Result<Self> {
        let from = if relative.starts_with('/') { "" } else { &self.path };
        self.find(relative)?
            .ok_or_else(|| Problem::NotFound(self.show(&path::join(from, relative))).into())
    }

    /// The file that a path or an HTTP URL names.
    pub fn file(&self, location: &str) -> Result<Self> {
        let file = match remote::is_http(location) {
            true => self
                .session
                .fetch(Remote::File { url: location.to_owned() })?
                .require(Snapshot::FILE)?,
            false => self.require(location)?,
        };
        if file.is_folder() {
            Err(invalid!("{file} is a folder, where a file must be"))
        } else {
            Ok(file)
        }
    }

    pub fn list(&self) -> Result<Vec<(String, EntryKind)>> {
        self.probe(Probe::Listing, &self.path, |tree| tree.list(&self.path))
    }

    pub fn read(&self) -> Result<Bytes> {
        let content = self.content(&self.path)?;
        self.session.budget.spend(content.len())?;
        Ok(content)
    }

    /// For an entry of `resources`, which [`super::build_edits`] may build again by itself.
    pub fn read_objects(&self) -> Result<Bytes> {
        let Self { session, path, .. } = self;
        if self.is_recorded() {
            // Before the content, so that a save between the two shows as a change.
            let fingerprint = self.ask(path, |tree| tree.fingerprint(path))?;
            session.recorder.borrow_mut().files.entry(path.into()).or_insert(fingerprint);
        }
        let content = self.ask(path, |tree| tree.read(path, MAX_FILE_BYTES))?;
        session.budget.spend(PROBE + 2 * path.len() + content.len())?;
        Ok(content)
    }

    /// The content, decrypted if SOPS encrypted it and there are keys.
    pub fn read_plain(&self) -> Result<Bytes> {
        self.read_plain_as(self.name())
    }

    /// The same in the format that `name` stands for.
    pub fn read_plain_as(&self, name: &str) -> Result<Bytes> {
        let content = self.read()?;
        let Some(decryptor) = self.session.outside.decryptor() else { return Ok(content) };
        let plain = decryptor
            .file(name, &content, self.session.budget)
            .map_err(|message| super::Error::from(Problem::Outside(message)).in_file(self))?;
        Ok(plain.map_or(content, Bytes::from))
    }

    /// Reads a file of one YAML document into something, and names the file in any error.
    pub fn load<T>(&self, convert: impl FnOnce(&Node) -> Result<T>) -> Result<T> {
        self.load_as(Dialect::Config, convert)
    }

    pub fn load_as<T>(
        &self,
        dialect: Dialect,
        convert: impl FnOnce(&Node) -> Result<T>,
    ) -> Result<T> {
        let content = self.read()?;
        let first = |documents: Vec<Node>| documents.into_iter().next().unwrap_or_else(Node::map);
        self.session
            .budget
            .parse(&content, dialect)
            .and_then(|documents| convert(&first(documents)))
            .map_err(|error| error.in_file(self))
    }
}
