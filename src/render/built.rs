//! The result of a build, with what it takes to tell whether that still holds.

use std::sync::Arc;

use super::cache::RenderInput;
use crate::changeset::{Build, OwnerKind, Rendered};
use crate::kustomize::{self, Budget, Inputs, Outside, Share};
use crate::manifest::{Manifest, Redactor};
use crate::tree::Tree;

pub struct Built {
    pub result: Result<Arc<Build>, BuildFailure>,
    /// The variables that came from Secrets, and what the build has made of secret values.
    pub secrets: Redactor,
    /// What the build needed. The next of the same input starts with that.
    pub(super) share: Share,
    /// No less than the memory that a whole build takes. Each edit adds to it, until the next of those.
    spent: usize,
    /// `None` if the build did not come to an end.
    pub(super) inputs: Option<Inputs>,
}

#[derive(Clone, Debug)]
pub struct BuildFailure {
    pub message: String,
    pub missing_path: bool,
}

impl Built {
    pub fn lacks_its_path(&self) -> bool {
        self.result.as_ref().is_err_and(|failure| failure.missing_path)
    }

    pub(super) fn new(
        input: &RenderInput,
        tree: &dyn Tree,
        outside: &dyn Outside,
        budget: &Budget,
    ) -> Arc<Self> {
        tracing::debug!(path = input.recipe.path, "building");
        let (mut secrets, mut of_objects) = (input.secrets.clone(), Redactor::default());
        let outcome = kustomize::build(tree, &input.recipe, outside, budget, |manifest| {
            pack(manifest, &mut of_objects, budget)
        });
        secrets.extend(outcome.secrets);
        of_objects.extend(secrets.clone());
        let result = outcome
            .result
            .and_then(|all| Build::new(all, of_objects).kept_in(budget, &input.namespace));
        let result = result.map(Arc::new).map_err(|error| BuildFailure {
            message: secrets.redact(&error.to_string()),
            missing_path: error.is_missing_path(),
        });
        // Memory may be free next time.
        let inputs = budget.check().is_ok().then_some(outcome.inputs);
        let share = if budget.is_small() { Share::Small } else { Share::Large };
        Arc::new(Self { result, secrets, share, spent: budget.spent(), inputs })
    }

    /// The same as a new one, at the cost of the edited files alone, where that can be had.
    pub(super) fn edited(
        &self,
        input: &RenderInput,
        tree: &dyn Tree,
        outside: &dyn Outside,
        budget: &Budget,
    ) -> Option<Arc<Self>> {
        let (build, earlier) = (self.result.as_ref().ok()?, self.inputs.as_ref()?);
        // Its indexes are those of the result, from which a build may have dropped some.
        (earlier.object_count() == Some(build.objects().len())).then_some(())?;
        let mut secrets = Redactor::default();
        let pack = |manifest| pack(manifest, &mut secrets, budget);
        let edits = kustomize::build_edits(tree, (&input.recipe, earlier), outside, budget, pack)?;
        let spent = self.spent + budget.spent();
        // A redactor cannot forget a Secret's earlier values.
        secrets.is_empty().then_some(())?;
        // What would not fit after a restart must fail now.
        budget.could_spend(spent).then_some(())?;
        let build = build.edited(edits.objects)?.kept_in(budget, &input.namespace).ok()?;
        tracing::debug!(path = input.recipe.path, only_edits = true, "building");
        let (result, inputs) = (Ok(Arc::new(build)), Some(edits.inputs));
        Some(Arc::new(Self { result, secrets: self.secrets.clone(), spent, inputs, ..*self }))
    }

    pub(super) fn without_inputs(
        result: Result<Arc<Build>, BuildFailure>,
        secrets: Redactor,
    ) -> Self {
        Self { result, secrets, share: Share::Small, spent: 0, inputs: None }
    }

    pub(super) fn unfinished(message: String) -> Arc<Self> {
        let failure = BuildFailure { message, missing_path: false };
        Arc::new(Self::without_inputs(Err(failure), Redactor::default()))
    }

    pub fn has_remote(&self) -> bool {
        self.inputs.as_ref().is_some_and(Inputs::has_remote)
    }

    pub(super) fn holds_for(&self, tree: &dyn Tree, outside: &dyn Outside) -> bool {
        self.inputs.as_ref().is_some_and(|inputs| inputs.still_hold(tree, outside))
    }
}

fn pack(
    manifest: Manifest,
    secrets: &mut Redactor,
    budget: &Budget,
) -> Result<Arc<Rendered>, kustomize::Error> {
    let packed = Build::pack(manifest, OwnerKind::Kustomization, secrets);
    // A Secret's values are in the redactor too.
    let copies = if packed.id.is_secret() { 3 } else { 1 };
    budget.spend(copies * packed.bytes()).map(|()| packed)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::time::Duration;

    use fastrand::Rng;
    use serde_json::{Value, json};

    use super::*;
    use crate::git::SshLogin;
    use crate::kustomize::{Recipe, Substitution};
    use crate::manifest::{Digest, yaml};
    use crate::render::{Allowed, World};
    use crate::tree::Memory;

    const FILES: [&str; 4] = ["a.yaml", "b.yaml", "base/c.yaml", "base/d.yaml"];

    fn pick<T: Clone>(random: &mut Rng, usual: T, others: &[T]) -> T {
        let other = others[random.usize(..others.len())].clone();
        if random.u8(..8) == 0 { other } else { usual }
    }

    fn object(random: &mut Rng, file: usize) -> Value {
        let kinds = [
            ("v1", "Secret"),
            ("v1", "Pod"),
            ("v2", "ConfigMap"),
            ("kustomize.config.k8s.io/v1beta1", "Kustomization"),
        ];
        let (api_version, kind) = pick(random, ("v1", "ConfigMap"), &kinds);
        let own = format!("n{}{file}", random.u8(..50));
        let name = pick(random, own.as_str(), &["shared", "${a}", "${z}", ""]);
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
    }

    fn vary(random: &mut Rng, object: &mut Value) {
        let markers = [
            json!({"config.kubernetes.io/local-config": "true"}),
            json!({"helm.sh/hook": "pre-install"}),
            json!({"kustomize.toolkit.fluxcd.io/substitute": "disabled"}),
        ];
        object["metadata"]["annotations"] = pick(random, json!({}), &markers);
        let own = format!("value-{}", random.u32(..));
        let field = if object["kind"] == "Secret" { "stringData" } else { "data" };
        object[field] =
            json!({"key": pick(random, own.as_str(), &["${a}", "${hidden^^}", "${unset}"])});
    }

    fn input(random: &mut Rng) -> RenderInput {
        let settings = [
            json!({"namePrefix": "p-"}),
            json!({"commonMetadata": {"labels": {"a": "b"}}}),
            json!({"buildMetadata": ["originAnnotations"]}),
        ];
        let variables = [("a", "same"), ("z", "same"), ("hidden", "a secret value")];
        let substitution = Substitution {
            variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
            strict: true,
            secret: ["hidden".into()].into(),
        };
        RenderInput {
            key: Digest::of(""),
            namespace: String::new(),
            recipe: Recipe {
                path: String::new(),
                settings: serde_json::from_value(pick(random, json!({}), &settings)).unwrap(),
                substitution: Some(substitution),
            },
            keys: None,
            login: SshLogin::None,
            secrets: Redactor::default(),
            timeout: Duration::ZERO,
        }
    }

    fn kustomizations(random: &mut Rng) -> Vec<(&'static str, String)> {
        let mut of = |path, list: &str| {
            let steps = ["namespace: n", "commonLabels: {a: b}", "sortOptions: {order: fifo}"];
            let text = format!("{list}\n{}", pick(random, "", &steps));
            random.bool().then_some((path, text))
        };
        let base = of("base/kustomization.yaml", "resources: [d.yaml, c.yaml]");
        let root = base
            .as_ref()
            .and_then(|_| of("kustomization.yaml", "resources: [b.yaml, base, a.yaml]"));
        base.into_iter().chain(root).collect()
    }

    #[test]
    fn building_only_the_edited_files_gives_what_a_whole_build_does() {
        let allowed = Allowed { remote_bases: false, helm: false, memory_mib: 64 };
        let world = World::new(std::env::temp_dir(), allowed);
        let outside = &world.view(Duration::MAX, Duration::ZERO, None, SshLogin::None);
        let (random, mut partial) = (&mut Rng::with_seed(23), 0);
        for _ in 0..1500 {
            let (input, mut layers) = (input(random), kustomizations(random));
            let (mut files, mut earlier) = (BTreeMap::<_, Vec<Value>>::new(), None::<Arc<Built>>);
            for _ in 0..6 {
                for (index, path) in FILES.into_iter().enumerate() {
                    let objects = files.entry(path).or_default();
                    if objects.is_empty() || random.u8(..24) == 0 {
                        objects.insert(random.usize(..=objects.len()), object(random, index));
                        objects.truncate(2);
                    }
                    let chosen = random.usize(..4);
                    objects.get_mut(chosen).into_iter().for_each(|it| vary(random, it));
                }
                if random.u8(..24) == 0 {
                    layers = kustomizations(random);
                }
                let texts = files.iter().map(|(path, all)| (*path, yaml::print(all)));
                let tree = &Memory::new(texts.chain(layers.clone()));
                let whole = Built::new(&input, tree, outside, &Budget::alone(64));
                let edited =
                    earlier.and_then(|it| it.edited(&input, tree, outside, &Budget::alone(64)));
                if let Some(edited) = &edited {
                    let [ours, wanted] = [edited, &whole].map(|it| it.result.as_ref().unwrap());
                    assert_eq!(ours.digest(), wanted.digest(), "{files:#?} {layers:?}");
                    for one in wanted.objects() {
                        let redacted =
                            |build: &Build| build.redactor().redact(&one.value().to_string());
                        assert_eq!(redacted(ours), redacted(wanted));
                    }
                    assert!(edited.holds_for(tree, outside) && edited.spent >= whole.spent);
                    partial += 1;
                }
                earlier = edited.or(Some(whole));
            }
        }
        assert!(partial > 1000, "only {partial} builds were partial");
    }
}
