//! Certificates for tests.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use regnal_grpc::{Rank, Tls, TlsFiles};
use std::time::{Duration, SystemTime};
use std::{fs, path::PathBuf};
use tempfile::TempDir;

pub(crate) const DAY: Duration = Duration::from_secs(86_400);

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

/// The three files of one holder.
pub(crate) struct Wallet {
    pub(crate) files: TlsFiles,
    _folder: TempDir,
}

impl Authority {
    pub(crate) fn new(name: &str) -> Authority {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Authority(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate from this CA, for a holder that trusts it alone.
    pub(crate) fn wallet(&self, name: &str, rank: Rank) -> Wallet {
        let folder = tempfile::tempdir().unwrap();
        let [ca, cert, key] = ["ca.crt", "own.crt", "own.key"].map(|file| folder.path().join(file));
        let wallet = Wallet { files: TlsFiles { ca, cert, key }, _folder: folder };
        wallet.trust(&[self]);
        self.issue(&wallet, name, rank, SystemTime::now() + DAY);
        wallet
    }

    pub(crate) fn issue(&self, wallet: &Wallet, name: &str, rank: Rank, expires: SystemTime) {
        let mut params = CertificateParams::new(["127.0.0.1".into(), format!("{name}.test")]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.distinguished_name.push(DnType::OrganizationalUnitName, rank.unit());
        params.not_after = expires.into();
        let key = KeyPair::generate().unwrap();
        replace(&wallet.files.cert, &params.signed_by(&key, &self.0).unwrap().pem());
        replace(&wallet.files.key, &key.serialize_pem());
    }
}

impl Wallet {
    pub(crate) fn trust(&self, authorities: &[&Authority]) {
        replace(&self.files.ca, &authorities.iter().map(|it| it.0.pem()).collect::<String>());
    }

    pub(crate) fn load(&self) -> Tls {
        Tls::load(self.files.clone()).unwrap()
    }
}

pub(crate) fn replace(path: &PathBuf, text: &str) {
    fs::write(path.with_extension("new"), text).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}
