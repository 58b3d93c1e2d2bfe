//! The manifests of `config/`, as a user's options change them.

use serde_json::{Value, json};

use super::{Error, NAMESPACE};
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

fn move_to(namespace: &str, object: &mut Value) {
    for path in ["/metadata/name", "/metadata/namespace", "/subjects/0/namespace"] {
        if let Some(field) = object.pointer_mut(path).filter(|field| *field == NAMESPACE) {
            *field = namespace.into();
        }
    }
}
