//! What Git and the user have asked for so far. It knows nothing of the cluster.

use std::collections::BTreeMap;

use super::steps::Step;

pub const SOURCES: usize = 2;
/// The first owners are the roots, one for each source. Each renders the children of its source.
const SOURCE_OF_OWNER: [usize; 5] = [0, 1, 0, 0, 1];

pub struct Model {
    pub owners: Vec<Owner>,
    /// Every ConfigMap that Git ever had. No name is used twice.
    pub objects: BTreeMap<String, ConfigMap>,
    pub is_running: bool,
}

/// A Kustomization.
pub struct Owner {
    pub source: usize,
    pub name: String,
    pub folder: String,
    pub is_broken: bool,
    pub is_suspended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marked {
    InGit,
    ByHand,
}

#[derive(Default)]
pub struct ConfigMap {
    /// None once it has left Git, and two in the middle of a move between sources.
    pub owners: Vec<usize>,
    pub subfolder: usize,
    pub value: usize,
    pub keep: Option<Marked>,
    pub pause: Option<Marked>,
    /// It stays with its owner, since an empty build would hold every deletion.
    pub is_fixed: bool,
    /// It was there when the cluster last settled, and has not been deleted by hand since.
    pub surely_exists: bool,
    /// A marker in a commit that holdfast never built does not count.
    pub has_unseen_marker: bool,
    /// A renamed child may have left it behind before its next owner took it over.
    pub may_lack_owner: bool,
}

impl ConfigMap {
    pub fn is_in_git(&self) -> bool {
        !self.owners.is_empty()
    }

    pub fn is_protected(&self) -> bool {
        self.keep.is_some() || self.pause.is_some()
    }
}

impl Model {
    pub fn new() -> Self {
        let mut model = Self { owners: Vec::new(), objects: BTreeMap::new(), is_running: true };
        for (index, source) in SOURCE_OF_OWNER.into_iter().enumerate() {
            let (name, folder) = (format!("owner-{index}"), format!("folder-{index}"));
            model.owners.push(Owner {
                source,
                name,
                folder,
                is_broken: false,
                is_suspended: false,
            });
            for (name, is_fixed) in [("fixed", true), ("first", false), ("second", false)] {
                let object = ConfigMap { owners: vec![index], is_fixed, ..ConfigMap::default() };
                model.objects.insert(format!("{name}-{index}"), object);
            }
        }
        model
    }

    /// The Kustomizations that an owner renders.
    pub fn children(&self, owner: usize) -> impl Iterator<Item = &Owner> {
        self.owners[SOURCES..].iter().filter(move |child| child.source == owner)
    }

    pub fn apply(&mut self, step: &Step) {
        match step {
            Step::Add { name, owner } => {
                let object = ConfigMap { owners: vec![*owner], ..ConfigMap::default() };
                self.objects.insert(name.clone(), object);
            }
            Step::Change(name) | Step::ForcePush(name) => self.object(name).value += 1,
            Step::Remove(name) => self.object(name).owners.clear(),
            Step::MoveToSubfolder(name) => self.object(name).subfolder += 1,
            Step::Move { name, to } => self.object(name).owners = vec![*to],
            Step::AddToOtherSource { name, to } => self.object(name).owners.push(*to),
            Step::RemoveFromOldSource(name) => drop(self.object(name).owners.remove(0)),
            Step::Rename { child, name, folder } => {
                if self.owners[*child].name != *name {
                    for object in self.objects.values_mut() {
                        object.may_lack_owner |= object.is_in_git() || object.pause.is_some();
                    }
                }
                self.owners[*child].name.clone_from(name);
                self.owners[*child].folder.clone_from(folder);
            }
            Step::Break(owner) => self.owners[*owner].is_broken = true,
            Step::Fix(owner) => self.owners[*owner].is_broken = false,
            Step::Suspend(root) => self.owners[*root].is_suspended = true,
            Step::Unsuspend(root) => self.owners[*root].is_suspended = false,
            Step::Keep(name, marked) | Step::Pause(name, marked) => {
                let object = self.object(name);
                object.has_unseen_marker |= *marked == Marked::InGit;
                match step {
                    Step::Keep(..) => object.keep = Some(*marked),
                    _ => object.pause = Some(*marked),
                }
            }
            Step::Resume(name) => self.object(name).pause = None,
            Step::EditByHand(_) => {}
            Step::DeleteByHand(name) => self.object(name).surely_exists = false,
            Step::Kill => self.is_running = false,
            Step::Start => self.is_running = true,
            Step::Settle => {
                for object in self.objects.values_mut().filter(|object| object.is_in_git()) {
                    (object.surely_exists, object.has_unseen_marker) = (true, false);
                    object.may_lack_owner &= object.pause.is_some();
                }
            }
        }
    }

    fn object(&mut self, name: &str) -> &mut ConfigMap {
        self.objects.get_mut(name).unwrap()
    }
}
