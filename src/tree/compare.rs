use std::io;

use super::{EntryKind, Tree, path};

/// Whether `folder` holds the same files in both trees, or is absent from both. In doubt, no.
pub fn same_files(a: &dyn Tree, b: &dyn Tree, folder: &str) -> bool {
    let compare = || -> io::Result<bool> {
        let mut pending = vec![path::join("", folder)];
        while let Some(path) = pending.pop() {
            match (a.kind(&path)?, b.kind(&path)?) {
                (None, None) => {}
                (ours, theirs) if ours != theirs => return Ok(false),
                (Some(EntryKind::Folder), _) => {
                    let entries = a.list(&path)?;
                    if entries != b.list(&path)? {
                        return Ok(false);
                    }
                    pending.extend(entries.iter().map(|(name, _)| path::child(&path, name)));
                }
                _ if a.fingerprint(&path)? != b.fingerprint(&path)? => return Ok(false),
                _ => {}
            }
        }
        Ok(true)
    };
    compare().unwrap_or(false)
}
