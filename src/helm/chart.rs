//! The files of one chart, and what goes into its package.

use std::io::Read;

use crate::artifact::{self, Files, Node, Store};
use crate::manifest::yaml::{self, Dialect};
use crate::net::{Deadline, Error};
use crate::tree::EntryKind;
use crate::tree::ignore::Rules;
use crate::version::chart_version_of;

use super::values;

/// Flux's limit.
pub const MOST_MIB_PACKED: u64 = 10;
/// Helm's limit.
pub const MOST_MIB_UNPACKED: u64 = 100;
pub(super) const METADATA: &str = "Chart.yaml";

pub struct Chart {
    pub name: String,
    pub version: String,
    pub files: Files,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dependency {
    pub name: String,
    /// A version or a range.
    pub version: String,
    pub repository: String,
}

impl Chart {
    /// Without what its `.helmignore` excludes.
    pub fn of_folder(folder: &Files) -> Result<Self, Error> {
        let own = folder.load(".helmignore", values::MOST_MIB)?.unwrap_or_default();
        let own =
            yaml::decode(&own).map_err(|error| Error::Invalid(format!(".helmignore: {error}")))?;
        let own: Vec<_> = own.lines().map(str::trim).collect();
        let rules = Rules::of(&format!("{}\n/templates/.?*", own.join("\n")))?;
        let (mut files, mut size) = (Files::default(), 0);
        for (path, content) in
            folder.all().into_iter().filter(|(path, _)| !rules.exclude(path, EntryKind::File))
        {
            size += content.size();
            files.insert(&path, Node::File(content));
        }
        match size > MOST_MIB_UNPACKED << 20 {
            true => Err(Error::too_large("the chart", MOST_MIB_UNPACKED)),
            false => Self::new(files),
        }
    }

    pub fn of_package(
        package: impl Read,
        store: &mut Store,
        deadline: &Deadline,
    ) -> Result<Self, Error> {
        Self::of_unpacked(&artifact::unpack(package, MOST_MIB_UNPACKED, store, deadline)?)
    }

    /// A package has one folder, whatever its name.
    pub fn of_unpacked(files: &Files) -> Result<Self, Error> {
        let folder = files.entries().find_map(|(_, node)| match node {
            Node::Folder(folder) if folder.get(METADATA).is_some() => Some(folder.clone()),
            _ => None,
        });
        Self::new(folder.unwrap_or_default())
    }

    fn new(files: Files) -> Result<Self, Error> {
        let metadata = document(&files, METADATA)?;
        let metadata = metadata.ok_or_else(|| Error::Invalid(format!("it has no {METADATA}")))?;
        let (name, version) = identity(&metadata)?;
        Ok(Self { name, version, files })
    }

    /// Those that its folder `charts` lacks, at the versions of its lock file if it has one.
    pub fn missing_dependencies(
        &self,
        store: &mut Store,
        deadline: &Deadline,
    ) -> Result<Vec<Dependency>, Error> {
        let mut present = Vec::new();
        if let Some(Node::Folder(charts)) = self.files.get("charts") {
            for (name, node) in charts.entries().filter(|(name, _)| !name.starts_with(['_', '.'])) {
                let chart = match node {
                    Node::Folder(files) => Self::new(files.clone()),
                    Node::File(it) | Node::Executable(it) if name.ends_with(".tgz") => {
                        Self::of_package(it.open(), store, deadline)
                    }
                    _ => continue,
                };
                present.push(chart.map_err(|error| error.within(&format!("charts/{name}")))?.name);
            }
        }
        let mut missing = self.dependencies()?;
        missing.retain(|dependency| !present.contains(&dependency.name));
        Ok(missing)
    }

    pub fn dependencies(&self) -> Result<Vec<Dependency>, Error> {
        let dependency = |entry: &yaml::Node| {
            let [name, version, repository] =
                ["name", "version", "repository"].map(|key| entry.text_of(key).to_owned());
            Dependency { name, version, repository }
        };
        for file in ["Chart.lock", "requirements.lock", "requirements.yaml", METADATA] {
            if let Some(list) =
                document(&self.files, file)?.as_ref().and_then(|it| it.get("dependencies"))
            {
                return Ok(list.items().iter().map(dependency).collect());
            }
        }
        Ok(Vec::new())
    }

    /// Two versions of one chart get a folder each.
    pub fn add_dependency(&mut self, dependency: Self) {
        let plain = format!("charts/{}", dependency.name);
        let place = match self.files.get(&plain) {
            None => plain,
            Some(Node::Folder(there)) if there.identity() == dependency.files.identity() => return,
            Some(_) => format!("{plain}-{}", dependency.version),
        };
        self.files.insert(&place, Node::Folder(dependency.files));
    }

    pub fn set_version(
        &mut self,
        version: &str,
        store: &mut Store,
        deadline: &Deadline,
    ) -> Result<(), Error> {
        let Some(metadata) = document(&self.files, METADATA)?.filter(|_| version != self.version)
        else {
            return Ok(());
        };
        let text = with_version(metadata, version);
        self.files.insert(METADATA, store.write_file(text.as_bytes(), deadline)?);
        self.version = version.into();
        Ok(())
    }

    /// As they are in its package.
    pub fn into_package(self) -> Files {
        let mut package = Files::default();
        package.insert(&self.name, Node::Folder(self.files));
        package
    }
}

/// `version` with other build metadata.
pub fn with_metadata(version: &str, metadata: &str) -> String {
    match chart_version_of(version).filter(|_| !metadata.is_empty()) {
        Some(version) => {
            format!(
                "{}+{metadata}",
                semver::Version { build: semver::BuildMetadata::EMPTY, ..version }
            )
        }
        None => version.into(),
    }
}

/// The name and the version in a `Chart.yaml`.
pub(super) fn identity(metadata: &yaml::Node) -> Result<(String, String), Error> {
    let [name, version] = ["name", "version"].map(|key| metadata.text_of(key).to_owned());
    if matches!(&*name, "" | "." | "..") || name.contains(|c: char| c == '/' || c.is_control()) {
        return Err(Error::Invalid(format!(
            "{METADATA}: {name:?} is not a valid name for a chart"
        )));
    }
    match chart_version_of(&version) {
        Some(_) => Ok((name, version)),
        None => Err(Error::Invalid(format!("{METADATA}: the version {version:?} is not semantic"))),
    }
}

/// Every other value stays as it is written, such as an `appVersion` of `1.10`.
pub(super) fn with_version(mut metadata: yaml::Node, version: &str) -> String {
    if let Some(fields) = metadata.as_map_mut() {
        fields.insert("version", yaml::Node::text_value(version));
    }
    yaml::print_as_written(&metadata, "")
}

fn document(files: &Files, path: &str) -> Result<Option<yaml::Node>, Error> {
    files.load(path, values::MOST_MIB)?.map_or(Ok(None), |bytes| parse_document(path, &bytes))
}

pub(super) fn parse_document(path: &str, bytes: &[u8]) -> Result<Option<yaml::Node>, Error> {
    let documents = yaml::decode(bytes).and_then(|text| yaml::load(&text, Dialect::Patch));
    Ok(documents.map_err(|error| Error::Invalid(format!("{path}: {error}")))?.into_iter().next())
}
