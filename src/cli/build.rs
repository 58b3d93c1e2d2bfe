use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::releases::{Failure, Releases};
use super::{KubeFlags, block_on, terminal};
use crate::api::kustomization::{PostBuild, SubstituteStrategy};
use crate::changeset::{Build, OwnerKind};
use crate::git::SshLogin;
use crate::kustomize::{self, Budget, DEFAULT_MEMORY_MIB, Recipe, Settings, Substitution};
use crate::manifest::{Manifest, Redactor, yaml};
use crate::render::{Allowed, World};
use crate::tree::{Disk, Tree, ignore};

/// For all the fetching and rendering of one build.
const DEADLINE: Duration = Duration::from_secs(300);

/// Print the objects that a folder builds into, as `kustomize build` does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast build ./clusters/dev")]
pub struct Args {
    #[command(flatten)]
    source: Folder,
    /// Also print the objects of each HelmRelease, as an install would make them
    #[arg(long)]
    releases: bool,
}

/// A folder on this machine, and how to build it.
#[derive(clap::Args, Clone)]
pub struct Folder {
    /// A folder with a kustomization file, or with plain manifests
    #[arg(default_value = ".")]
    pub path: PathBuf,
    /// Build as the controller would for the Flux Kustomization in this file
    #[arg(long, value_name = "FILE")]
    pub kustomization_file: Option<PathBuf>,
    /// Render helmCharts with the helm program
    #[arg(long)]
    pub enable_helm: bool,
    /// Refuse bases, files and charts that are given by URL
    #[arg(long)]
    pub no_remote_bases: bool,
    /// The memory that builds may take
    #[arg(long, value_name = "MIB", default_value_t = DEFAULT_MEMORY_MIB, value_parser = clap::value_parser!(u32).range(16..))]
    pub build_memory: u32,
    /// Fail on a postBuild variable that is not set and has no default
    #[arg(long, value_name = "BOOL", default_value_t = true, action = clap::ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub strict_substitutions: bool,
}

pub fn run(Args { source, releases }: Args, _: &KubeFlags) -> anyhow::Result<ExitCode> {
    let mut documents = match source.kustomization()? {
        Some(file) => source.build(source.recipe(&file["spec"])?, |manifest, budget| {
            print(manifest.into_value(), budget)
        })?,
        None => source.kustomize()?,
    };
    if releases {
        documents.extend(block_on(of_releases(&source, &documents))?);
    }
    for (index, document) in documents.iter().enumerate() {
        terminal::write(if index > 0 { b"---\n" } else { b"" })?;
        terminal::write(document.as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The objects of the HelmReleases among `documents`, each release under a comment with its name.
async fn of_releases(source: &Folder, documents: &[String]) -> anyhow::Result<Vec<String>> {
    let objects = documents.iter().flat_map(|it| yaml::parse(it.as_bytes())).flatten();
    let pack = |manifest| Build::pack(manifest, OwnerKind::Kustomization, &mut Redactor::default());
    let build =
        Build::new(objects.flat_map(Manifest::new).map(pack).collect(), Redactor::default());
    let (releases, mut parts) = (Releases::new(source, &build, None)?, Vec::new());
    for owner in releases.owners() {
        let failed = |(Failure::Wrong(why) | Failure::Unknown(why))| {
            anyhow::anyhow!("{}: {why}", owner.id())
        };
        let Some(declared) = releases.declared(&owner, None).await.map_err(failed)? else {
            continue;
        };
        declared.left_out.iter().for_each(|it| terminal::warning(&format!("{}: {it}", owner.id())));
        let inputs = releases.inputs(&declared).await.map_err(failed)?;
        let build = releases.render(&declared, &inputs).await.map_err(failed)?;
        let objects =
            Vec::from_iter(build.objects().iter().chain(build.hooks()).map(|it| it.value()));
        parts.push(format!(
            "# {}\n{}",
            terminal::printable(&owner.id().to_string()),
            yaml::print(&objects)
        ));
    }
    Ok(parts)
}

fn print(object: Value, budget: &Budget) -> Result<String, kustomize::Error> {
    let text = yaml::print([&object]);
    budget.spend(text.capacity()).map(|()| text)
}

/// Side by side, if that is worth starting threads for.
fn print_all(objects: Vec<Value>, budget: &Budget) -> Result<Vec<String>, kustomize::Error> {
    let has_crd = objects.iter().any(|object| object["kind"] == "CustomResourceDefinition");
    if objects.len() > 200 || (has_crd && objects.len() > 1) {
        objects.into_par_iter().map(|object| print(object, budget)).collect()
    } else {
        objects.into_iter().map(|object| print(object, budget)).collect()
    }
}

impl Folder {
    /// The Flux Kustomization in `--kustomization-file`.
    pub fn kustomization(&self) -> anyhow::Result<Option<Value>> {
        let Some(file) = &self.kustomization_file else { return Ok(None) };
        let name = file.display();
        let bytes = std::fs::read(file).with_context(|| format!("cannot read {name}"))?;
        let mut objects = yaml::parse(&bytes)
            .map_err(|error| anyhow::anyhow!("{name}:{}: {}", error.line, error.problem))?;
        objects.retain(|object| {
            Manifest::new(object.clone()).is_ok_and(|it| it.id().is_kustomization())
        });
        if objects.len() != 1 {
            bail!(
                "{name} must hold one Kustomization of kustomize.toolkit.fluxcd.io, and holds {}",
                objects.len()
            );
        }
        Ok(objects.pop())
    }

    /// Builds as the controller would, with PATH in the place of the recipe's own. The source is
    /// the Git working copy around PATH.
    pub fn build<T>(
        &self,
        recipe: Recipe,
        mut pack: impl FnMut(Manifest, &Budget) -> Result<T, kustomize::Error>,
    ) -> anyhow::Result<Vec<T>> {
        let (tree, path) = self.files()?;
        let (world, budget) = (self.world(), Budget::alone(self.build_memory));
        Ok(kustomize::build(
            &*tree,
            &Recipe { path, ..recipe },
            &world.view(Duration::ZERO, DEADLINE, None, SshLogin::Program),
            &budget,
            |manifest| pack(manifest, &budget),
        )
        .result?)
    }

    /// The files that a source of the working copy would have, and PATH among them.
    pub fn files(&self) -> anyhow::Result<(Arc<dyn Tree>, String)> {
        let path = self.path.canonicalize();
        let path =
            path.with_context(|| format!("the path {} does not exist", self.path.display()))?;
        if let Some(root) = self.repository() {
            let folder = text(path.strip_prefix(&root)?)?.to_owned();
            return Ok((ignore::apply(Arc::new(Disk::new(root)), None)?, folder));
        }
        let governed =
            path.ancestors().filter(|folder| folder.join(".sourceignore").exists()).last();
        let tree =
            ignore::apply_below(Arc::new(Disk::new("/")), text(governed.unwrap_or(&path))?, None)?;
        Ok((tree, text(&path)?.to_owned()))
    }

    /// The root of the Git working copy around PATH.
    pub fn repository(&self) -> Option<PathBuf> {
        let path = self.path.canonicalize().ok()?;
        path.ancestors().find(|folder| folder.join(".git").exists()).map(PathBuf::from)
    }

    pub fn recipe(&self, spec: &Value) -> anyhow::Result<Recipe> {
        let settings =
            Settings::deserialize(spec).context("the Kustomization's spec is invalid")?;
        let post_build = Option::<PostBuild>::deserialize(&spec["postBuild"]).ok();
        let post_build = post_build
            .context("the Kustomization's postBuild is invalid: are all its values strings?")?;
        let runs = |it: &PostBuild| {
            !it.substitute.is_empty() || it.substitute_strategy == Some(SubstituteStrategy::Always)
        };
        if post_build.as_ref().is_some_and(|it| !it.substitute_from.is_empty()) {
            terminal::warn(
                "warning: the variables of substituteFrom are in the cluster, and are left out",
            );
        }
        let substitution = post_build.filter(runs).map(|it| Substitution {
            variables: it.substitute,
            strict: self.strict_substitutions,
            ..Substitution::default()
        });
        Ok(Recipe { path: String::new(), settings, substitution })
    }

    /// The output in parts, between which `---` belongs.
    fn kustomize(&self) -> anyhow::Result<Vec<String>> {
        let here = std::env::current_dir().context("cannot find the working folder")?;
        let path = self.path.to_str().context("the path is not UTF-8")?;
        let (world, budget) = (self.world(), Budget::alone(self.build_memory));
        let (outside, mut parts) =
            (world.view(Duration::ZERO, DEADLINE, None, SshLogin::Program), Vec::new());
        kustomize::kustomize(
            &Disk::new("/"),
            (text(&here)?, path),
            &outside,
            &budget,
            |objects| {
                let documents = print_all(objects, &budget)?;
                parts.extend((!documents.is_empty()).then(|| documents.join("---\n")));
                Ok(())
            },
        )?;
        Ok(parts)
    }

    pub fn allowed(&self) -> Allowed {
        Allowed {
            remote_bases: !self.no_remote_bases,
            helm: self.enable_helm,
            memory_mib: self.build_memory,
        }
    }

    fn world(&self) -> World {
        World::new(std::env::temp_dir(), self.allowed())
    }
}

/// A path as a tree takes it.
fn text(path: &Path) -> anyhow::Result<&str> {
    Ok(path
        .to_str()
        .with_context(|| format!("{} is not UTF-8", path.display()))?
        .trim_start_matches('/'))
}
