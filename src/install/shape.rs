//! The manifests of `config/`, as a user's options change them.

use serde_json::{Value, json};

use super::{Error, NAMESPACE};
use crate::changeset::Live;
use crate::manifest::{Manifest, yaml};

/// The resources of `config/kustomization.yaml`, in the order in which they can be applied.
const FILES: [&str; 4] = [
    include_str!("../../config/crds.yaml"),
    include_str!("../../config/namespace.yaml"),
    include_str!("../../config/rbac.yaml"),
    include_str!("../../config/deployment.yaml"),
];

/// What is not set stays as `config/` has it.
#[derive(Default)]
pub struct Shape {
    pub image: Option<String>,
    pub replicas: Option<u16>,
    /// Resource names with their quantities.
    pub requests: Vec<(String, String)>,
    pub limits: Vec<(String, String)>,
    /// More flags for `holdfast run`.
    pub flags: Vec<String>,
}

impl Shape {
    /// Everything that an installation in `namespace` consists of.
    pub fn manifests(&self, namespace: &str) -> Result<Vec<Manifest>, Error> {
        let mut manifests = Vec::new();
        for file in FILES {
            for mut object in yaml::parse(file.as_bytes())? {
                move_to(namespace, &mut object);
                if object["kind"] == "Deployment" {
                    self.adjust(&mut object["spec"]);
                }
                manifests.push(Manifest::new(object)?);
            }
        }
        Ok(manifests)
    }

    /// What a user may not expect of installing `manifests` over the Deployment `earlier`.
    pub fn caveats(&self, manifests: &[Manifest], earlier: Option<&Value>) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.image.is_none() {
            caveats.push(
                "the Pod starts only on a node that already has an image named holdfast: pass --image"
                    .into(),
            );
        }
        let Some(earlier) = earlier else { return caveats };
        if let Some(owner) = Live::parse(earlier).owner {
            caveats.push(format!(
                "Kustomization {owner} manages the installation, and will put back what Git has"
            ));
        }
        let name = |flag: &str| flag.split('=').next().unwrap_or_default().to_owned();
        let kept: Vec<_> =
            manifests.iter().flat_map(|it| arguments(it.value())).map(name).collect();
        let flags = arguments(earlier).filter(|it| it.starts_with("--")).map(name);
        let dropped: Vec<_> = flags.filter(|flag| !kept.contains(flag)).collect();
        if !dropped.is_empty() {
            caveats.push(format!(
                "holdfast now runs without {}: to keep a flag, repeat it after --",
                dropped.join(", ")
            ));
        }
        caveats
    }

    fn adjust(&self, deployment: &mut Value) {
        if let Some(replicas) = self.replicas {
            deployment["replicas"] = replicas.into();
        }
        let container = &mut deployment["template"]["spec"]["containers"][0];
        if let Some(image) = &self.image {
            container["image"] = json!(image);
        }
        for (bound, quantities) in [("requests", &self.requests), ("limits", &self.limits)] {
            for (resource, quantity) in quantities {
                container["resources"][bound][resource] = json!(quantity);
            }
        }
        if let Value::Array(arguments) = &mut container["args"] {
            arguments.extend(self.flags.iter().map(|flag| json!(flag)));
        }
    }
}

pub fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

pub fn arguments(deployment: &Value) -> impl Iterator<Item = &str> {
    container(deployment)["args"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn move_to(namespace: &str, object: &mut Value) {
    for path in ["/metadata/name", "/metadata/namespace", "/subjects/0/namespace"] {
        if let Some(field) = object.pointer_mut(path).filter(|field| *field == NAMESPACE) {
            *field = namespace.into();
        }
    }
}
