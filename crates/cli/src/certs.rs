//! `regnal certs`.

use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair};
use rcgen::{ExtendedKeyUsagePurpose, KeyUsagePurpose, PublicKeyData};
use regnal::cli::{self, Failure};
use regnal::grpc::{Rank, check_peer};
use regnal::{Peer, Peers, parse_name};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{collections::BTreeSet, fs, io, io::Write, sync::Arc};

const CA_LIFETIME: Duration = Duration::from_secs(3650 * 86_400);
/// A certificate is valid from this long ago, since clocks differ.
const CLOCK_SLACK: Duration = Duration::from_secs(3600);
/// So that a node can be asked from its own machine.
const OWN_MACHINE: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Where to put NAME.crt and NAME.key. A CA is made there, with an `admin` and a `client`, unless it has one
    folder: PathBuf,
    /// The nodes to make certificates for, as in their peer list
    #[arg(long, value_name = "NAME=HOST:PORT,...")]
    peers: Option<Peers>,
    /// Another host name or IP address at which those nodes are reached. It may be repeated
    #[arg(long, requires = "peers", value_name = "HOST", value_parser = parse_host)]
    host: Vec<String>,
    /// A client to make a certificate for. It may be repeated
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    client: Vec<Arc<str>>,
    /// An admin to make a certificate for. It may be repeated
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    admin: Vec<Arc<str>>,
    /// Signs with the CA in this other folder, as when renewing
    #[arg(long, value_name = "FOLDER")]
    ca: Option<PathBuf>,
    /// How long the certificates last. A new CA lasts ten years, or this if it is longer
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = cli::parse_duration)]
    valid_for: Duration,
}

/// A certificate to make.
struct Order {
    name: Arc<str>,
    rank: Rank,
    hosts: BTreeSet<String>,
}

/// A certificate and its key, in PEM form.
struct Pair {
    name: Arc<str>,
    cert: String,
    key: String,
}

pub(crate) fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { folder, ca, valid_for, .. } = &arguments;
    let old_ca = ca.as_ref().or(Some(folder).filter(|it| it.join("ca.crt").exists() || it.join("ca.key").exists()));
    let (orders, mut pairs) = (arguments.orders(old_ca.is_none())?, Vec::new());
    let issuer = match old_ca {
        Some(folder) => read_ca(folder)?,
        None => make_ca(CA_LIFETIME.max(*valid_for), &mut pairs).map_err(Failure::new)?,
    };
    for order in orders {
        pairs.push(sign(order, *valid_for, &issuer).map_err(Failure::new)?);
    }
    let files_of =
        |Pair { name, cert, key }| [(format!("{name}.key"), key, 0o600), (format!("{name}.crt"), cert, 0o644)];
    let files: Vec<_> =
        pairs.into_iter().flat_map(files_of).map(|(it, text, mode)| (folder.join(it), text, mode)).collect();
    if let Some((path, ..)) = files.iter().find(|(path, ..)| path.symlink_metadata().is_ok()) {
        let advice = "nothing was written; to renew, give a new folder, and the CA's as --ca";
        return Err(Failure::new(format!("{} exists, and {advice}", path.display())));
    }
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(blame(folder))?;
    for (path, text, mode) in &files {
        create(folder, path, text, *mode).map_err(blame(path))?;
    }
    files.iter().try_for_each(|(path, ..)| cli::print(path.display()))
}

impl Arguments {
    fn orders(&self, is_new_ca: bool) -> Result<Vec<Order>, Failure> {
        let mut orders = Vec::new();
        for peer in self.peers.clone().map(Peers::into_vec).unwrap_or_default() {
            check_peer(&peer)?;
            let Peer { name, address } = peer;
            let host = address.rsplit_once(':').map_or(&*address, |(host, _port)| host);
            let host = parse_host(host.rsplit('/').next().unwrap_or(host)).map_err(Failure::Usage)?;
            let hosts = self.host.iter().cloned().chain(OWN_MACHINE.map(String::from)).chain([host]).collect();
            orders.push(Order { name, rank: Rank::Node, hosts });
        }
        for (names, rank) in [(&self.admin, Rank::Admin), (&self.client, Rank::Client)] {
            let starter = (is_new_ca && names.is_empty()).then(|| rank.to_string().into());
            orders.extend(names.iter().cloned().chain(starter).map(|name| Order {
                name,
                rank,
                hosts: BTreeSet::new(),
            }));
        }
        let mut names = BTreeSet::from(["ca"]);
        if let Some(Order { name, .. }) = orders.iter().find(|order| !names.insert(&order.name)) {
            return Err(Failure::Usage(format!("two certificates would be called {name}.crt")));
        }
        if orders.is_empty() {
            return Err(Failure::Usage(
                "there is a CA already: say what to sign, with --peers, --client or --admin".into(),
            ));
        }
        Ok(orders)
    }
}

fn parse_host(text: &str) -> Result<String, String> {
    let host = text.trim().trim_matches(['[', ']']).to_ascii_lowercase();
    let is_name = parse_name(host.trim_start_matches("*.")).is_ok();
    if is_name || host.parse::<std::net::IpAddr>().is_ok() {
        Ok(host)
    } else {
        Err(format!("{text:?} is not a host name or an IP address"))
    }
}

fn blame<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Failure {
    |why| Failure::new(format!("{}: {why}", path.display()))
}

fn read_ca(folder: &Path) -> Result<Issuer<'static, KeyPair>, Failure> {
    let (cert, key) = (folder.join("ca.crt"), folder.join("ca.key"));
    let pair = KeyPair::from_pem(&fs::read_to_string(&key).map_err(blame(&key))?).map_err(blame(&key))?;
    Issuer::from_ca_cert_pem(&fs::read_to_string(&cert).map_err(blame(&cert))?, pair).map_err(blame(&cert))
}

fn make_ca(lifetime: Duration, pairs: &mut Vec<Pair>) -> Result<Issuer<'static, KeyPair>, rcgen::Error> {
    let key = KeyPair::generate()?;
    // Some TLS libraries try only the first CA of a name, and two are trusted while one replaces the other.
    let mark: String = key.der_bytes().iter().rev().take(4).map(|byte| format!("{byte:02x}")).collect();
    let mut params = params(&format!("Regnal CA {mark}"), Vec::new(), lifetime)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    pairs.push(Pair { name: "ca".into(), cert: params.self_signed(&key)?.pem(), key: key.serialize_pem() });
    Ok(Issuer::new(params, key))
}

fn sign(
    Order { name, rank, hosts }: Order,
    lifetime: Duration,
    issuer: &Issuer<KeyPair>,
) -> Result<Pair, rcgen::Error> {
    let (key, mut params) = (KeyPair::generate()?, params(&name, hosts.into_iter().collect(), lifetime)?);
    params.distinguished_name.push(DnType::OrganizationalUnitName, rank.unit());
    (params.is_ca, params.use_authority_key_identifier_extension) = (IsCa::ExplicitNoCa, true);
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    params.extended_key_usages.extend((rank == Rank::Node).then_some(ExtendedKeyUsagePurpose::ServerAuth));
    Ok(Pair { name, cert: params.signed_by(&key, issuer)?.pem(), key: key.serialize_pem() })
}

fn params(name: &str, hosts: Vec<String>, lifetime: Duration) -> Result<CertificateParams, rcgen::Error> {
    let (mut params, now) = (CertificateParams::new(hosts)?, SystemTime::now());
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = ((now - CLOCK_SLACK).into(), (now + lifetime).into());
    Ok(params)
}

/// The file appears whole or not at all, and replaces none.
fn create(folder: &Path, path: &Path, text: &str, mode: u32) -> io::Result<()> {
    let mut file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(mode)).tempfile_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.persist_noclobber(path).map(drop)?)
}
