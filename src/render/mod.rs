//! From an artifact's files to objects. A [`Renderer`] does that for each kind of owner.

mod built;
mod cache;
mod fetches;
mod kustomize;
mod outside;
mod references;
mod release;
mod turns;

use std::sync::Arc;
use std::time::Duration;

pub use built::{BuildFailure, Built};
pub use cache::{BuildCache, Freshness, Slot};
use futures::future::BoxFuture;
pub use kustomize::Kustomize;
pub use outside::{Allowed, World};
pub use references::{Error, Reader, Reading, read_data};
pub use release::{Inputs, Release, Renders};

use crate::api::Source;
use crate::cluster::Client;
use crate::manifest::ObjectId;
use crate::source::{Artifact, SourceRef};

pub trait Renderer: Send + Sync {
    /// The objects in the cluster whose values go into the build.
    fn variables(&self) -> Vec<ObjectId>;
    /// Fails only where it cannot begin: a build that fails is a [`Rendering`] too.
    fn render<'a>(
        &'a self,
        artifact: &'a Artifact,
        context: Context<'a>,
    ) -> BoxFuture<'a, Result<Rendering, Error>>;
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cache: &'a BuildCache,
    pub reader: &'a dyn Reader,
    pub logins: &'a dyn Logins,
    pub target: &'a dyn Target,
    pub variables: Variables,
    pub freshness: Freshness,
    pub timeout: Duration,
    /// The pin or the stage that the build is for. Each has its own place in the cache, since owners
    /// with one recipe may be at several revisions.
    pub variant: &'a str,
}

/// Says how a build gets at remote bases over SSH.
pub trait Logins: Send + Sync {
    fn login_for<'a>(&'a self, source: &'a SourceRef) -> BoxFuture<'a, Login>;
}

/// The cluster that a build is for. Only a chart asks it anything.
pub trait Target: Send + Sync {
    /// With the owner's identity.
    fn client(&self) -> BoxFuture<'_, Result<Client, Error>>;
}

pub enum Login {
    /// That of the user, whose own files are being built.
    SshProgram,
    /// That of the source, if it exists. Only a GitRepository has one.
    Of(Option<Arc<Source>>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Variables {
    /// One that is not set fails the build.
    Strict,
    Lenient,
    /// Leave them as they are written.
    Unread,
}

pub struct Rendering {
    pub built: Arc<Built>,

    /// Keeps the build cached.
    pub slot: Arc<Slot>,
}
