//! The files of a working copy, in place of the artifact that a chart is packaged from.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use chrono::Utc;

use crate::api::ArtifactStatus;
use crate::api::helm_chart::Spec;
use crate::artifact::{Files, Node, Store};
use crate::helm::chart::{Chart, MOST_MIB_UNPACKED};
use crate::net::{Deadline, Error};
use crate::source::package::Content;
use crate::source::{DEFAULT_TIMEOUT, StoredArtifact};
use crate::tree::{EntryKind, Tree, path};

/// Only the chart, its values files and the charts that it depends on by `file://`: a working copy
/// may hold much that is in no commit. `None` if it has no chart at that path.
pub fn chart_in_working_copy(
    tree: &dyn Tree,
    spec: &Spec,
    folder: &Path,
) -> Result<Option<Arc<StoredArtifact>>, Error> {
    let place = path::join("", &spec.chart);
    if tree.kind(&place)? != Some(EntryKind::File)
        && tree.kind(&path::child(&place, "Chart.yaml"))?.is_none()
    {
        return Ok(None);
    }
    let (mut store, deadline) = (Store::temporary(folder)?, Deadline::after(DEFAULT_TIMEOUT));
    let (mut files, mut seen) = (Files::default(), BTreeSet::new());
    let mut pending = Vec::from_iter(spec.values_files.iter().map(|it| path::join("", it)));
    pending.push(place);
    while let Some(place) = pending.pop() {
        if place.split('/').any(|part| part == "..") || !seen.insert(place.clone()) {
            continue;
        }
        copy(tree, &place, &mut files, &mut store, &deadline)?;
        let Some(Node::Folder(inner)) = files.get(&place) else { continue };
        // What is wrong with it is told when it is packaged.
        let dependencies = Chart::of_folder(&inner).and_then(|chart| chart.dependencies());
        for dependency in dependencies.iter().flatten() {
            let relative = dependency.repository.strip_prefix("file://");
            pending.extend(relative.map(|relative| path::join(&place, relative)));
        }
    }
    let digest = files.identity().to_string();
    let status = ArtifactStatus {
        revision: digest.clone(),
        digest,
        path: String::new(),
        url: String::new(),
        last_update_time: Utc::now(),
        size: None,
        metadata: None,
    };
    Ok(Some(StoredArtifact::new(status, Content::Files(files), None)))
}

fn copy(
    tree: &dyn Tree,
    place: &str,
    files: &mut Files,
    store: &mut Store,
    deadline: &Deadline,
) -> Result<(), Error> {
    let mut pending = Vec::from_iter(tree.kind(place)?.map(|kind| (place.to_owned(), kind)));
    while let Some((place, kind)) = pending.pop() {
        if kind == EntryKind::Folder {
            let entries = tree.list(&place)?.into_iter();
            pending.extend(entries.map(|(name, kind)| (path::child(&place, &name), kind)));
            continue;
        }
        let content = tree.read(&place, MOST_MIB_UNPACKED << 20)?;
        let object = store.write_blob(content.len() as u64, &*content, deadline)?;
        files.insert(
            &place,
            if kind == EntryKind::File { Node::File } else { Node::Symlink }(object),
        );
        if store.size() > MOST_MIB_UNPACKED << 20 {
            return Err(Error::too_large("the chart", MOST_MIB_UNPACKED));
        }
    }
    Ok(())
}
