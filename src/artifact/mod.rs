//! The files of one revision, from any source: in a store on disk, and as the gzipped tarball in
//! which Flux's controllers pass them on.

mod blob;
mod files;
mod pack;
mod store;
mod unpack;

pub use blob::{Blob, check_digest};
pub use files::{Budget, Files, Node, clean_path};
pub use pack::pack;
pub use store::{HASH, Object, Store};
pub use unpack::{MOST_MIB_PACKED, MOST_MIB_UNPACKED, unpack};
