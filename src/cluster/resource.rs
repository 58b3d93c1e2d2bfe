use compact_str::CompactString;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Error;
use crate::api::Kind;
use crate::manifest::{NamespacedName, ObjectId};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// One version of one kind, as the server serves it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Resource {
    pub group: CompactString,
    pub version: CompactString,
    pub kind: CompactString,
    pub plural: CompactString,
    pub namespaced: bool,
}

/// Where one object is.
#[derive(Clone, Debug)]
pub struct Address {
    pub resource: Resource,
    pub namespace: CompactString,
    pub name: CompactString,
}

impl Resource {
    pub const NAMESPACE: Self = Self::cluster_scoped("", "v1", "Namespace", "namespaces");
    pub const NODE: Self = Self::cluster_scoped("", "v1", "Node", "nodes");
    pub const CRD: Self = Self::cluster_scoped(
        "apiextensions.k8s.io",
        "v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    );
    pub const JOB: Self = Self::namespaced("batch", "v1", "Job", "jobs");
    pub const EVENT: Self = Self::namespaced("", "v1", "Event", "events");
    pub const POD: Self = Self::namespaced("", "v1", "Pod", "pods");
    pub const SECRET: Self = Self::namespaced("", "v1", "Secret", "secrets");
    pub const CONFIG_MAP: Self = Self::namespaced("", "v1", "ConfigMap", "configmaps");
    pub const SERVICE_ACCOUNT: Self =
        Self::namespaced("", "v1", "ServiceAccount", "serviceaccounts");

    pub const fn namespaced(
        group: &'static str,
        version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            group: CompactString::const_new(group),
            version: CompactString::const_new(version),
            kind: CompactString::const_new(kind),
            plural: CompactString::const_new(plural),
            namespaced: true,
        }
    }

    pub const fn cluster_scoped(
        group: &'static str,
        version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        let mut resource = Self::namespaced(group, version, kind, plural);
        resource.namespaced = false;
        resource
    }

    pub const fn of<K: Kind>() -> Self {
        Self::namespaced(K::GROUP, K::VERSION, K::KIND, K::PLURAL)
    }

    pub fn api_version(&self) -> String {
        match self.group.as_str() {
            "" => self.version.to_string(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// An object of this kind, as a command takes it.
    pub fn argument(&self, name: &str) -> String {
        format!("{}/{name}", self.kind.to_lowercase())
    }

    /// The name that the kind's CRD has, if a CRD defines it.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    /// The namespace is dropped where the kind has none.
    pub fn at(&self, namespace: &str, name: &str) -> Address {
        let namespace = if self.namespaced { namespace } else { "" };
        Address { resource: self.clone(), namespace: namespace.into(), name: name.into() }
    }

    pub fn named(&self, key: &NamespacedName) -> Address {
        self.at(&key.namespace, &key.name)
    }

    /// The collection's path, in one namespace or, given `""`, in all.
    pub(super) fn path(&self, namespace: &str) -> Result<String, Error> {
        let (version, plural) = (segment(&self.version)?, segment(&self.plural)?);
        let root = match self.group.as_str() {
            "" => format!("/api/{version}"),
            group => format!("/apis/{}/{version}", segment(group)?),
        };
        Ok(match namespace {
            "" => format!("{root}/{plural}"),
            _ => format!("{root}/namespaces/{}/{plural}", segment(namespace)?),
        })
    }
}

impl Address {
    pub fn id(&self) -> ObjectId {
        ObjectId::new(&self.resource.group, &self.resource.kind, &self.namespace, &self.name)
    }

    pub(super) fn path(&self) -> Result<String, Error> {
        if self.resource.namespaced && self.namespace.is_empty() {
            return Err(Error::InvalidName(format!("/{}", self.name)));
        }
        Ok(format!("{}/{}", self.resource.path(&self.namespace)?, segment(&self.name)?))
    }
}

/// An empty name would turn a request for one object into one for its whole collection.
fn segment(name: &str) -> Result<impl std::fmt::Display, Error> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        return Err(Error::InvalidName(name.into()));
    }
    Ok(utf8_percent_encode(name, ESCAPED))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_never_changes_which_path_is_asked_for() {
        let path = Resource::SECRET.at("team", "a:b?c").path().unwrap();
        assert_eq!(path, "/api/v1/namespaces/team/secrets/a%3Ab%3Fc");
        for (namespace, name) in
            [("team", ""), ("team", ".."), ("team", "a/status"), ("..", "a"), ("", "a")]
        {
            assert!(Resource::SECRET.at(namespace, name).path().is_err(), "{namespace}/{name}");
        }
    }
}
