//! All that a release is rendered from: its chart, and its values.

use serde_json::Value;

use super::Release;
use crate::api::SourceKind;
use crate::api::helm_release::ValuesSource;
use crate::api::kustomization::VariableSourceKind;
use crate::helm::chart::with_metadata;
use crate::helm::digests;
use crate::helm::package::Place;
use crate::helm::record::Revision;
use crate::helm::render::Chart;
use crate::helm::step::Wanted;
use crate::helm::values::{MOST_MIB, Values};
use crate::manifest::{Digest, NamespacedName, Redactor, yaml};
use crate::render::{Error, Reader};
use crate::source::Artifact;

const DEFAULT_KEY: &str = "values.yaml";
/// Of an artifact's digest, in the version of its chart.
const DIGITS: usize = 12;

pub struct Inputs {
    /// `None` for those of a revision that is rendered already.
    pub chart: Option<Chart>,
    pub wanted: Wanted,
    /// The values that came from Secrets.
    pub secrets: Redactor,
}

impl Release {
    pub async fn inputs(&self, artifact: &Artifact, reader: &dyn Reader) -> Result<Inputs, Error> {
        let place = Place::find(&*artifact.tree)
            .map_err(|why| Error::Unusable(format!("{}: {why}", artifact.revision)))?;
        // A tag can move, and the chart's own version would not tell.
        let has_digest =
            self.spec.chart_ref.as_ref().is_some_and(|it| it.kind != SourceKind::HelmChart);
        let chart_digest =
            artifact.revision.rsplit('@').next().filter(|it| has_digest && it.contains(':'));
        let digits = chart_digest.and_then(|it| it.rsplit(':').next()?.get(..DIGITS));
        let version = with_metadata(&place.version, digits.unwrap_or_default());

        let mut secrets = Redactor::default();
        let (values, integers) = self.values(reader, &mut secrets).await?.into_json();
        let release = self.name();
        let mut wanted = Wanted {
            chart_name: place.name.clone(),
            chart_version: version.clone(),
            own_version: place.version.clone(),
            chart_digest: chart_digest.map(String::from),
            config_digest: digests::of_values(&values),
            post_renderers_digest: digests::of_post_renderers(&self.spec.post_renderers),
            common_metadata_digest: digests::of_common_metadata(self.spec.common_metadata.as_ref()),
            namespace: release.namespace.to_string(),
            inputs: String::new(),
        };
        // Records have this digest, so another way to make it would upgrade every release.
        wanted.inputs = Digest::of_parts([
            &release.to_string(),
            &wanted.chart_name,
            &wanted.chart_version,
            &wanted.config_digest.to_string(),
            &wanted.post_renderers_digest.clone().unwrap_or_default(),
            &wanted.common_metadata_digest.clone().unwrap_or_default(),
            &serde_json::json!(self.spec.post_render_strategy.unwrap_or_default()).to_string(),
        ])
        .short();
        let chart =
            Chart { tree: artifact.tree.clone(), place, version, release, values, integers };
        Ok(Inputs { chart: Some(chart), wanted, secrets })
    }

    /// What a revision was rendered from, as far as its record and the status tell.
    pub async fn inputs_of(&self, revision: &Revision, reader: &dyn Reader) -> Inputs {
        let (status, name) = (&self.object.status, revision.name());
        let wanted = Wanted {
            chart_name: revision.chart_name.clone(),
            chart_version: revision.chart_version.clone(),
            own_version: revision.chart_version.clone(),
            chart_digest: None,
            config_digest: revision.config_digest,
            post_renderers_digest: status.observed_post_renderers_digest.clone(),
            common_metadata_digest: status.observed_common_metadata_digest.clone(),
            namespace: revision.namespace.clone(),
            inputs: name.rsplit('@').next().unwrap_or_default().into(),
        };
        Inputs { chart: None, wanted, secrets: self.secret_values(reader).await }
    }

    /// Those of its values that come from Secrets, as far as they can be read.
    pub async fn secret_values(&self, reader: &dyn Reader) -> Redactor {
        let mut secrets = Redactor::default();
        self.values(reader, &mut secrets).await.ok();
        secrets
    }

    /// Those of an earlier revision's `config` that may have come from a Secret which has changed since.
    pub async fn former_secret_values(&self, config: &Value, reader: &dyn Reader) -> Redactor {
        let (mut secrets, mut former) = (Redactor::default(), Redactor::default());
        if self.spec.values_from.iter().any(|it| it.kind == VariableSourceKind::Secret) {
            let present = self
                .values(reader, &mut secrets)
                .await
                .map(|it| it.into_json().0)
                .unwrap_or_default();
            let mut open = vec![(config, &present)];
            while let Some((was, is)) = open.pop() {
                let mut shown = is.clone();
                secrets.redact_object(&mut shown);
                match was {
                    _ if shown == *is && !is.is_null() && !was.is_object() => {}
                    Value::Object(fields) => {
                        open.extend(fields.iter().map(|(key, field)| (field, &is[key])))
                    }
                    _ => former.add_leaves(was),
                }
            }
        }
        former
    }

    async fn values(&self, reader: &dyn Reader, secrets: &mut Redactor) -> Result<Values, Error> {
        let (mut values, mut inline) =
            (Values::default(), self.spec.values.clone().map_or(Value::Null, Value::from));
        let mut bytes = 0;
        for (index, source) in self.spec.values_from.iter().enumerate() {
            let ValuesSource { kind, name, values_key, optional, .. } = source;
            let (place, key) = (
                NamespacedName::new(&self.owner.key.namespace, name),
                values_key.as_deref().unwrap_or(DEFAULT_KEY),
            );
            let wrong = |why: &str| {
                Error::Values(format!("spec.valuesFrom[{index}]: {kind:?} {place}{why}"))
            };
            let data = reader.find(*kind, &place).await?;
            let content = match data.as_ref().map(|data| data.get(key)) {
                Some(Some(content)) => content,
                _ if *optional => continue,
                Some(None) => {
                    return Err(wrong(&format!(
                        " has no key {key}: add it, or set optional: true"
                    )));
                }
                None => return Err(wrong(" does not exist: create it, or set optional: true")),
            };
            bytes += content.len() as u64;
            if bytes > MOST_MIB << 20 {
                return Err(wrong(&format!(
                    " brings the values to over {MOST_MIB} MiB: move some into the chart"
                )));
            }
            let added = add(&mut values, source, content, &mut inline);
            if *kind == VariableSourceKind::Secret {
                let mut alone = Values::default();
                let _ = add(&mut alone, source, content, &mut Value::Null);
                secrets.add_leaves(&alone.into_json().0);
                secrets.add(if source.target_path.is_some() { content } else { b"" });
            }
            added.map_err(|why| wrong(&format!(", key {key}: {}", secrets.redact(&why))))?;
        }
        values.add_parsed(inline).map_err(|why| Error::Values(format!("spec.values: {why}")))?;
        Ok(values)
    }
}

fn add(
    values: &mut Values,
    source: &ValuesSource,
    content: &[u8],
    inline: &mut Value,
) -> Result<(), String> {
    let Some(path) = &source.target_path else { return values.add_first(content) };
    let text = std::str::from_utf8(content).map_err(|_| yaml::Problem::Encoding.to_string())?;
    values
        .set(path, text, source.literal, inline)
        .map_err(|why| format!("targetPath {path}: {why}"))
}
