//! A Kustomization's build: its recipe, with the variables and keys that it refers to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;

use super::cache::RenderInput;
use super::{Context, Error, Login, Renderer, Rendering, Variables};
use crate::api::kustomization::{
    Decryption, PostBuild, Spec, SubstituteStrategy, VariableSource, VariableSourceKind,
};
use crate::api::source;
use crate::cluster::secret::Data;
use crate::git::SshLogin;
use crate::kustomize::{Recipe, Settings, Substitution};
use crate::manifest::{Digest, NamespacedName, ObjectId, Redactor};
use crate::net::{Access, Remote};
use crate::sops;
use crate::source::{Artifact, Secret, SourceRef};

const KEYS_FIELD: &str = "spec.decryption.secretRef";

pub struct Kustomize {
    /// Where its Secrets and ConfigMaps are.
    namespace: String,
    source: SourceRef,
    path: String,
    settings: Settings,
    post_build: Option<PostBuild>,
    decryption: Option<Decryption>,
}

impl Renderer for Kustomize {
    fn variables(&self) -> Vec<ObjectId> {
        let id = |it: &VariableSource| {
            ObjectId::new("", &format!("{:?}", it.kind), &self.namespace, &it.name)
        };
        self.post_build.iter().flat_map(|it| &it.substitute_from).map(id).collect()
    }

    fn render<'a>(
        &'a self,
        artifact: &'a Artifact,
        context: Context<'a>,
    ) -> BoxFuture<'a, Result<Rendering, Error>> {
        async move {
            let input = self.input(context).await?;
            let slot = context.cache.slot(input.key);
            let built = context.cache.build(&input, &artifact.tree, context.freshness).await;
            Ok(Rendering { built, slot })
        }
        .boxed()
    }
}

impl Kustomize {
    pub fn new(namespace: &str, source: &SourceRef, spec: &Spec) -> Self {
        Self {
            namespace: namespace.into(),
            source: source.clone(),
            path: spec.path.clone().unwrap_or_default(),
            settings: spec.build.clone(),
            post_build: spec.post_build.clone(),
            decryption: spec.decryption.clone(),
        }
    }

    async fn input(&self, context: Context<'_>) -> Result<RenderInput, Error> {
        let mut secrets = Redactor::default();
        let substitution =
            match self.post_build.as_ref().filter(|_| context.variables != Variables::Unread) {
                Some(post_build) => self.substitution(post_build, context, &mut secrets).await?,
                None => None,
            };
        let key_data = self.key_data(context).await?;
        let keys = key_data.as_deref().map(sops::Keys::from_secret).transpose();
        let keys = keys.map_err(|error| Error::Unusable(format!("{KEYS_FIELD}: {error}")))?;
        let recipe =
            Recipe { path: self.path.clone(), settings: self.settings.clone(), substitution };
        let login = self.login(context).await.unwrap_or_default();
        let identity =
            if let SshLogin::OfSource(_, digest) = &login { digest.hex() } else { String::new() };
        let inputs = serde_json::to_vec(&(
            self.source.kind,
            &self.source.name,
            &recipe,
            key_data,
            identity,
            context.variant,
        ));
        Ok(RenderInput {
            key: Digest::of(inputs.map_err(|error| Error::Unusable(error.to_string()))?),
            namespace: self.namespace.clone(),
            recipe,
            keys: keys.map(Arc::new),
            login,
            secrets,
            timeout: context.timeout,
        })
    }

    /// A source's key is only for those in its namespace, who could name its Secret themselves.
    async fn login(&self, context: Context<'_>) -> Option<SshLogin> {
        let source = match context.logins.login_for(&self.source).await {
            Login::SshProgram => return Some(SshLogin::Program),
            Login::Of(source) => source.filter(|it| it.meta.namespace == self.namespace)?,
        };
        let Ok(source::Spec::Git(spec)) = &source.spec else { return None };
        spec.url.starts_with("ssh://").then_some(())?;
        let key = NamespacedName::new(&self.namespace, &spec.secret_ref.as_ref()?.name);
        let data = context.reader.read(VariableSourceKind::Secret, &key).await.ok()??;
        let digest = Digest::of(serde_json::to_vec(&(&spec.url, &data)).ok()?);
        let credentials = Secret { name: key.name.into(), data }.ssh_credentials().ok()?;
        let remote = Remote::new(&spec.url, Access { credentials, ..Access::default() }).ok()?;
        Some(SshLogin::OfSource(Arc::new(remote), digest))
    }

    async fn key_data(&self, context: Context<'_>) -> Result<Option<Arc<Data>>, Error> {
        let Some(decryption) = &self.decryption else { return Ok(None) };
        let Some(secret) = &decryption.secret_ref else { return Ok(Some(Arc::default())) };
        let (kind, key) =
            (VariableSourceKind::Secret, NamespacedName::new(&self.namespace, &secret.name));
        context
            .reader
            .find(kind, &key)
            .await?
            .ok_or_else(|| missing(KEYS_FIELD, kind, &key))
            .map(Some)
    }

    async fn substitution(
        &self,
        post_build: &PostBuild,
        context: Context<'_>,
        secrets: &mut Redactor,
    ) -> Result<Option<Substitution>, Error> {
        let (mut variables, mut secret) = (BTreeMap::new(), BTreeSet::new());
        for source in &post_build.substitute_from {
            let key = NamespacedName::new(&self.namespace, &source.name);
            let data = match context.reader.find(source.kind, &key).await? {
                Some(data) => data,
                None if source.optional => continue,
                None => return Err(missing("spec.postBuild.substituteFrom", source.kind, &key)),
            };
            for (name, value) in data.iter() {
                let value = String::from_utf8_lossy(value).into_owned();
                if source.kind == VariableSourceKind::Secret {
                    // A value is substituted without its line breaks.
                    secrets.add(value.replace(['\r', '\n'], "").as_bytes());
                    secret.insert(name.clone());
                } else {
                    secret.remove(name);
                }
                variables.insert(name.clone(), value);
            }
        }
        variables.extend(post_build.substitute.clone());
        secret.retain(|name| !post_build.substitute.contains_key(name));
        let runs = !variables.is_empty()
            || post_build.substitute_strategy == Some(SubstituteStrategy::Always);
        let strict = context.variables == Variables::Strict;
        Ok(runs.then_some(Substitution { variables, strict, secret }))
    }
}

fn missing(field: &str, kind: VariableSourceKind, key: &NamespacedName) -> Error {
    Error::Unusable(format!("{field}: {kind:?} {key} does not exist"))
}
