//! A chart as `helm` is given it: one tarball, with each subchart as a folder.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tar::{Archive, Builder, Header};

use super::chart::{METADATA, MOST_MIB_UNPACKED, identity, parse_document, with_version};
use super::{schema, values};
use crate::manifest::yaml;
use crate::tree::{EntryKind, Tree, path};

const MOST_FILES: usize = 20_000;
/// Of packaged charts within each other.
const DEEPEST: usize = 10;

/// A chart among the files of an artifact.
#[derive(Clone)]
pub struct Place {
    folder: String,
    metadata: yaml::Node,
    pub name: String,
    pub version: String,
}

/// What was noticed while a chart was packed.
#[derive(Default)]
pub struct Contents {
    pub has_crds: bool,
    /// Why its values cannot be checked against its schemas.
    pub schema_fault: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Parts {
    All,
    /// What `helm` then prints is the CRDs of the chart and of its enabled subcharts.
    WithoutTemplates,
}

struct Packer<W: Write> {
    archive: Builder<GzEncoder<W>>,
    parts: Parts,
    contents: Contents,
    files: usize,
    bytes: u64,
}

impl Place {
    /// At the root of the tree, or in a folder of it.
    pub fn find(tree: &dyn Tree) -> Result<Self, String> {
        let folders = tree.list("").unwrap_or_default().into_iter().map(|(name, _)| name);
        let has_chart = |folder: &String| {
            tree.kind(&path::child(folder, METADATA)).is_ok_and(|it| it.is_some())
        };
        let folder = [String::new()].into_iter().chain(folders).find(has_chart);
        let folder = folder.ok_or_else(|| format!("it is not a chart, as it has no {METADATA}"))?;
        let bytes = tree.read(&path::child(&folder, METADATA), values::MOST_MIB << 20);
        let bytes = bytes.map_err(|error| format!("{METADATA}: {error}"))?;
        let metadata = parse_document(METADATA, &bytes).map_err(|error| error.to_string())?;
        let metadata = metadata.ok_or_else(|| format!("{METADATA} is empty"))?;
        let (name, version) = identity(&metadata).map_err(|error| error.to_string())?;
        Ok(Self { folder, metadata, name, version })
    }

    /// Writes the chart under another `version`.
    pub fn pack(
        &self,
        tree: &dyn Tree,
        version: &str,
        parts: Parts,
        output: impl Write,
    ) -> io::Result<Contents> {
        let archive = Builder::new(GzEncoder::new(output, Compression::none()));
        let mut packer =
            Packer { archive, parts, contents: Contents::default(), files: 0, bytes: 0 };
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            for (name, kind) in tree.list(&path::join(&self.folder, &folder))? {
                let file = path::child(&folder, &name);
                let inside = path::child(&self.name, &file);
                match kind {
                    EntryKind::Folder => folders.push(file),
                    EntryKind::File
                        if file == METADATA && (version != self.version || parts != Parts::All) =>
                    {
                        let mut metadata = self.metadata.clone();
                        // The CRDs are listed with no cluster to compare that with.
                        if let Some(fields) = metadata.as_map_mut().filter(|_| parts != Parts::All)
                        {
                            fields.insert("kubeVersion", yaml::Node::text_value(""));
                        }
                        packer.add(&inside, with_version(metadata, version).as_bytes(), 0)?;
                    }
                    EntryKind::File => {
                        let content =
                            tree.read(&path::child(&self.folder, &file), values::MOST_MIB << 20);
                        packer.add(
                            &inside,
                            &content.map_err(|error| about(&inside, &error))?,
                            0,
                        )?;
                    }
                    EntryKind::Symlink => {}
                }
            }
        }
        packer.archive.into_inner()?.finish()?.flush()?;
        Ok(packer.contents)
    }
}

impl<W: Write> Packer<W> {
    fn add(&mut self, file: &str, content: &[u8], depth: usize) -> io::Result<()> {
        (self.files, self.bytes) = (self.files + 1, self.bytes + content.len() as u64);
        if self.files > MOST_FILES || self.bytes > MOST_MIB_UNPACKED << 20 || depth > DEEPEST {
            return Err(io::Error::other(format!(
                "the chart has over {MOST_FILES} files, {MOST_MIB_UNPACKED} MiB, or {DEEPEST} levels of subcharts"
            )));
        }
        // Helm reads a backslash as a slash, and would then find files where none were checked.
        let file = &path::join("", &file.replace('\\', "/"));
        match within_its_chart(file) {
            ["charts", name] if name.ends_with(".tgz") => {
                return self
                    .add_subchart(file, content, depth)
                    .map_err(|error| about(file, &error));
            }
            ["templates", _] if self.parts == Parts::WithoutTemplates => return Ok(()),
            ["crds", _] => self.contents.has_crds = true,
            [schema::FILE, ""] if self.contents.schema_fault.is_none() => {
                self.contents.schema_fault =
                    schema::check(content).err().map(|why| format!("{file}:{why}"));
            }
            _ => {}
        }
        let mut header = Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        self.archive.append_data(&mut header, file, content)
    }

    fn add_subchart(&mut self, file: &str, package: &[u8], depth: usize) -> io::Result<()> {
        let folder = format!("{}-package", file.trim_end_matches(".tgz"));
        let unpacked = GzDecoder::new(package).take(MOST_MIB_UNPACKED << 20);
        for entry in Archive::new(unpacked).entries()? {
            let mut entry = entry?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let Some((_, name)) =
                name.split_once('/').filter(|_| entry.header().entry_type().is_file())
            else {
                continue;
            };
            if entry.size() > values::MOST_MIB << 20 {
                return Err(about(name, &io::ErrorKind::FileTooLarge.into()));
            }
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            self.add(&path::child(&folder, name), &content, depth + 1)?;
        }
        Ok(())
    }
}

/// The first name of a file's path within the innermost chart that has it, and the rest.
fn within_its_chart(file: &str) -> [&str; 2] {
    let mut inside = file.split_once('/').map_or("", |(_, inside)| inside);
    while let Some((_, deeper)) = inside.strip_prefix("charts/").and_then(|it| it.split_once('/')) {
        inside = deeper;
    }
    inside.split_once('/').unwrap_or((inside, "")).into()
}

fn about(file: &str, error: &io::Error) -> io::Error {
    io::Error::other(match error.kind() {
        io::ErrorKind::FileTooLarge => {
            format!("{file} is over {} MiB, which is Helm's limit", values::MOST_MIB)
        }
        _ => format!("{file}: {error}"),
    })
}
