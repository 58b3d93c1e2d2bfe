//! Where an object came from, or which transformer touched it, for `buildMetadata`.

use serde_json::{Value, json};

use super::remote::{self, Base};
use super::resource::Resource;
use crate::manifest::yaml;
use crate::tree::path;

#[derive(Clone, Default)]
pub struct Origin {
    /// From the root kustomization, or from the root of `repository`.
    path: String,
    repository: String,
    reference: String,
    /// The generator or transformer that `path` configures.
    plugin: Option<Value>,
}

impl Origin {
    pub fn join(&self, location: &str) -> Self {
        match Base::parse(location) {
            Some(Base { url, reference, folder, .. }) => Self {
                path: path::join("", &folder),
                repository: remote::without_secrets(&url),
                reference,
                plugin: None,
            },
            None => Self {
                path: path::join(&self.path, &remote::without_secrets(location)),
                ..self.clone()
            },
        }
    }

    pub fn builtin(self, kind: &str) -> Self {
        Self { plugin: Some(json!({"apiVersion": "builtin", "kind": kind})), ..self }
    }

    pub fn of_plugin(config: &Resource) -> Option<Self> {
        let mut plugin = json!({"apiVersion": config.api_version(), "kind": config.kind(), "name": config.name()});
        if !config.namespace().is_empty() {
            plugin["namespace"] = config.namespace().into();
        }
        Some(Self { plugin: Some(plugin), ..config.history.origin.as_deref()?.clone() })
    }

    pub fn to_yaml(&self) -> String {
        let (path, configured_in) =
            if self.plugin.is_some() { ("", &*self.path) } else { (&*self.path, "") };
        let fields = [
            ("path", path),
            ("repo", &self.repository),
            ("ref", &self.reference),
            ("configuredIn", configured_in),
        ];
        let given = fields
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| json!({key: value}));
        let plugin = self.plugin.iter().map(|plugin| json!({"configuredBy": plugin}));
        given.chain(plugin).map(|field| yaml::print([&field])).collect()
    }

    pub fn to_yaml_item(&self) -> String {
        format!("- {}\n", self.to_yaml().trim_end().replace('\n', "\n  "))
    }
}
