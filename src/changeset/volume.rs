//! Which objects take the data of a volume with them.

use serde_json::Value;

use crate::manifest::ObjectId;

pub fn is_volume(id: &ObjectId) -> bool {
    id.is("", "PersistentVolumeClaim") || id.is("", "PersistentVolume")
}

/// Whether `object` is a StatefulSet whose claims are deleted with it.
pub fn deletes_its_claims(id: &ObjectId, object: &Value) -> bool {
    id.kind == "StatefulSet"
        && object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
}
