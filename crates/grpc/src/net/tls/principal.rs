//! What a certificate says of its holder.

use std::time::{Duration, SystemTime};
use std::{fmt, sync::Arc};
use x509_parser::prelude::{FromDer, X509Certificate};

/// Who holds a certificate. Under TLS, it is in the extensions of each request to your own services.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Principal {
    /// The subject's common name (CN), in lower case. A node's is its name in the cluster.
    pub name: Arc<str>,
    /// What it may do.
    pub rank: Rank,
    /// When its certificate expires.
    pub expires: SystemTime,
}

/// What the holder of a certificate may do. Each rank may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// Writes, reads and asks for a node's status. A certificate that states no rank has this one.
    Client,
    /// Changes the membership and the leader, and takes backups.
    Admin,
    /// Speaks Raft, under its own name.
    Node,
}

impl Rank {
    /// The organizational unit (OU) in a certificate's subject that gives this rank.
    pub fn unit(self) -> &'static str {
        match self {
            Rank::Client => "regnal-client",
            Rank::Admin => "regnal-admin",
            Rank::Node => "regnal-node",
        }
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.unit().trim_start_matches("regnal-"))
    }
}

impl Principal {
    /// Reads a certificate, and does not verify it.
    pub(super) fn of(certificate: &[u8]) -> Result<Principal, String> {
        let (_, certificate) =
            X509Certificate::from_der(certificate).map_err(|error| format!("it is not a certificate: {error}"))?;
        let subject = certificate.subject();
        let names: Vec<_> = subject.iter_common_name().map(|name| name.as_str().unwrap_or_default()).collect();
        let units: Vec<_> = subject.iter_organizational_unit().filter_map(|unit| unit.as_str().ok()).collect();
        let is_stated = |rank: &Rank| units.iter().any(|unit| unit.trim().eq_ignore_ascii_case(rank.unit()));
        let ranks: Vec<_> = [Rank::Client, Rank::Admin, Rank::Node].into_iter().filter(is_stated).collect();
        if names.len() > 1 || ranks.len() > 1 {
            return Err(format!("the certificate of {:?} has more than one name or rank", subject.to_string()));
        }
        let expires = Duration::from_secs(certificate.validity().not_after.timestamp().try_into().unwrap_or(0));
        Ok(Principal {
            name: names.concat().trim().to_ascii_lowercase().into(),
            rank: ranks.first().copied().unwrap_or(Rank::Client),
            expires: SystemTime::UNIX_EPOCH + expires,
        })
    }

    /// Refuses a rank below `needed`.
    pub(crate) fn check_rank(&self, needed: Rank) -> Result<(), String> {
        if self.rank >= needed {
            return Ok(());
        }
        Err(format!("the certificate is that of {self}, and this needs one with OU={}", needed.unit()))
    }

    /// Refuses anyone but the node called `name`.
    pub(crate) fn check_node(&self, name: &str) -> Result<(), String> {
        if self.rank == Rank::Node && *self.name == *name {
            return Ok(());
        }
        Err(format!("the certificate is that of {self}, not of the node {name:?}"))
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {:?}", self.rank, self.name)
    }
}
