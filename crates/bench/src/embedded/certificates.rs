//! A CA and certificates for one run, made by `regnal certs`.

use crate::nodes;
use anyhow::{Result, ensure};
use regnal::grpc::{Tls, TlsFiles};
use regnal_counter::Processes;
use std::{path::PathBuf, process::Command};

pub(super) struct Certificates(PathBuf);

impl Certificates {
    pub(super) fn make(processes: &Processes) -> Result<Certificates> {
        let (folder, mut command) = (processes.data("certificates"), Command::new(nodes::program("regnal")?));
        let output = command.arg("certs").arg(&folder).args(["--peers", &processes.peers()]).output()?;
        ensure!(output.status.success(), "`regnal certs` failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(Certificates(folder))
    }

    pub(super) fn of(&self, name: &str) -> TlsFiles {
        let own = self.0.join(name);
        TlsFiles { ca: self.0.join("ca.crt"), cert: own.with_extension("crt"), key: own.with_extension("key") }
    }

    pub(super) fn flags_of(&self, name: &str) -> [String; 3] {
        let TlsFiles { ca, cert, key } = self.of(name);
        [("ca", ca), ("cert", cert), ("key", key)].map(|(flag, file)| format!("--tls-{flag}={}", file.display()))
    }

    pub(super) fn of_client(&self) -> Result<Tls> {
        Ok(Tls::load(self.of("client"))?)
    }
}
