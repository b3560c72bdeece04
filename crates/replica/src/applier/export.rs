use super::Applier;
use crate::Fault;
use crate::rescue::{BackupLabel, Export};
use std::panic::{AssertUnwindSafe, catch_unwind};

impl Applier {
    /// Fixes the state as it is between two jobs, for a backup. Sessions are left out, since they end with
    /// their cluster. A failure here leaves the applier as it was.
    pub fn export(&self, label: BackupLabel) -> Result<Export, Fault> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let checkpoint = self.checkpoint.clone().ok_or_else(|| Fault::Interrupted("it has no state yet".into()))?;
        let at = self.context.position;
        let body = catch_unwind(AssertUnwindSafe(|| self.machine.capture()));
        let body = body.map_err(|panic| Fault::of_panic(at, &*panic))?;
        Ok(Export { label, header: self.header(checkpoint, Vec::new()), body, at })
    }
}
