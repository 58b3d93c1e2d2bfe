//! The builtin generators, and how what they make joins the objects that are there.

mod data;
mod helm;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde::Deserialize;
use serde_json::json;

use super::error::invalid;
use super::gather::Visit;
use super::kustomization::Layer;
use super::origin::Origin;
use super::resource::Resource;
use super::schema::Schema;
use super::{Result, plugins};
use crate::manifest::yaml::Node;
use data::Holder;

pub use data::{Data, DataOptions};
pub use helm::{Chart, HelmGlobals, LegacyChart};

pub fn run(visit: &Visit<'_>, resources: &mut Vec<Resource>) -> Result<()> {
    let Layer { spec, folder, .. } = visit.layer;
    let mut output = Output { resources, by_name: None, schema: &folder.session.schema };
    for (field, kind, holder, entries) in [
        ("configMapGenerator", "ConfigMapGenerator", Holder::ConfigMap, &spec.config_map_generator),
        ("secretGenerator", "SecretGenerator", Holder::Secret, &spec.secret_generator),
    ] {
        visit.layer.each(field, entries, |data| {
            output.add(
                data.generate(holder, &spec.generator_options, folder)?,
                &data.behavior,
                visit.origin_of_builtin(kind),
            )
        })?;
    }
    let namespace = visit
        .chain()
        .map(|visit| visit.layer.spec.namespace.as_str())
        .find(|name| !name.is_empty());
    let mut inflate = |chart: &Chart, globals: &HelmGlobals| {
        let objects = chart.render(globals, namespace.unwrap_or_default(), folder)?;
        output.add_all(objects, visit.origin_of_builtin("HelmChartInflationGenerator"))
    };
    visit
        .layer
        .each("helmCharts", &spec.helm_charts, |chart| inflate(chart, &spec.helm_globals))?;
    visit.layer.each(
        "helmChartInflationGenerator",
        &spec.helm_chart_inflation_generator,
        |legacy| {
            let (chart, globals) = legacy.modern(&spec.helm_globals);
            inflate(&chart, &globals)
        },
    )?;
    plugins::each(visit, "generators", &spec.generators, &mut |plugin| {
        let origin = Origin::of_plugin(plugin);
        let holder = match plugin.kind() {
            "ConfigMapGenerator" => Holder::ConfigMap,
            "SecretGenerator" => Holder::Secret,
            "IAMPolicyGenerator" => {
                return output.add(plugins::settings::<IamPolicy>(plugin)?.generate()?, "", origin);
            }
            "HelmChartInflationGenerator" => {
                return output.add_all(
                    plugins::settings::<Chart>(plugin)?.render(
                        &plugins::settings(plugin)?,
                        "",
                        folder,
                    )?,
                    origin,
                );
            }
            kind => return Err(invalid!("there is no builtin generator {kind}")),
        };
        let data = plugins::settings::<Data>(plugin)?.or_named_as(plugin);
        output.add(data.generate(holder, &DataOptions::default(), folder)?, &data.behavior, origin)
    })
}

struct Output<'a> {
    resources: &'a mut Vec<Resource>,
    /// The positions of the objects that have or had each name.
    by_name: Option<HashMap<String, Vec<usize>>>,
    schema: &'a RefCell<Schema>,
}

impl Output<'_> {
    fn add_all(&mut self, objects: Vec<Resource>, origin: Option<Origin>) -> Result<()> {
        objects.into_iter().try_for_each(|object| self.add(object, "", origin.clone()))
    }

    fn add(&mut self, mut new: Resource, behavior: &str, origin: Option<Origin>) -> Result<()> {
        let schema = &self.schema.borrow();
        let by_name = self.by_name.get_or_insert_with(|| index_by_name(self.resources));
        let namesakes = by_name.entry(new.name().to_owned()).or_default();
        let id = new.id(schema);
        let mut matches =
            namesakes.iter().copied().filter(|at| self.resources[*at].has_had(id, schema));
        let found = (matches.next(), matches.next());
        new.history.origin = origin.map(Rc::new);
        new.ensure_annotations();
        match (found, behavior) {
            ((None, _), "merge" | "replace") => {
                return Err(invalid!("there is no {new} to {behavior}"));
            }
            ((None, _), _) => {
                namesakes.push(self.resources.len());
                self.resources.push(new);
            }
            ((Some(_), Some(_)), _) => {
                return Err(invalid!("several objects have been named {new}"));
            }
            ((Some(at), None), "merge") => {
                take_over(&mut self.resources[at], new, &["data", "binaryData"])
            }
            ((Some(at), None), "replace") => take_over(&mut self.resources[at], new, &[]),
            ((Some(_), None), _) => {
                return Err(invalid!("{new} exists already: set behavior to merge or replace"));
            }
        }
        Ok(())
    }
}

fn index_by_name(resources: &[Resource]) -> HashMap<String, Vec<usize>> {
    let mut index: HashMap<_, Vec<_>> = HashMap::new();
    for (position, resource) in resources.iter().enumerate() {
        for name in resource.names() {
            let positions = index.entry(name.to_owned()).or_default();
            if positions.last() != Some(&position) {
                positions.push(position);
            }
        }
    }
    index
}

/// Puts `new` in the place of `old`, whose name, history, metadata and `merged_fields` it inherits.
fn take_over(old: &mut Resource, mut new: Resource, merged_fields: &[&str]) {
    for field in ["labels", "annotations"] {
        if let (Some(own), Some(inherited)) =
            (new.node.get_mut("metadata"), old.node.get("metadata"))
        {
            inherit(own, inherited, field);
        }
    }
    merged_fields.iter().for_each(|field| inherit(&mut new.node, &old.node, field));
    new.set_meta("name", old.name());
    new.set_meta("namespace", old.namespace());
    new.ensure_annotations();
    old.history.needs_hash &= new.history.needs_hash;
    if merged_fields.is_empty() {
        old.history.origin = new.history.origin;
    }
    old.node = new.node;
    old.links.clear();
}

fn inherit(own: &mut Node, inherited: &Node, field: &str) {
    let entries = [inherited, own].map(|node| node.get(field).map_or(&[][..], Node::entries));
    let is_data = matches!(field, "data" | "binaryData");
    let text =
        |value: &Node| Node::text_value(if is_data && value.is_null() { "" } else { value.text() });
    let merged: BTreeMap<_, _> = entries
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.text.as_str(), text(value)))
        .collect();
    let merged = Node::from_iter(merged);
    match own.as_map_mut() {
        Some(map) if merged.is_empty() => drop(map.remove(field)),
        Some(map) => map.insert(field, merged),
        None => {}
    }
}

/// A ServiceAccount bound to one of Google Cloud's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct IamPolicy {
    cloud: String,
    kubernetes_service: Account,
    service_account: Account,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Account {
    name: String,
    namespace: String,
    project_id: String,
}

impl IamPolicy {
    fn generate(&self) -> Result<Resource> {
        if self.cloud != "gke" {
            return Err(invalid!("the only cloud is gke"));
        }
        let address = format!(
            "{}@{}.iam.gserviceaccount.com",
            self.service_account.name, self.service_account.project_id
        );
        let metadata = json!({"name": self.kubernetes_service.name, "annotations": {"iam.gke.io/gcp-service-account": address}});
        let mut account = Resource::new(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}).into(),
            "".into(),
        );
        account.set_meta("namespace", &self.kubernetes_service.namespace);
        Ok(account)
    }
}
