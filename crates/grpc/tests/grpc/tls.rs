use crate::client::{PATIENT, Tally};
use crate::fleet::{Fleet, NAMES, bind, complains, eventually, peer_list, start};
use crate::pki::{Authority, DAY, Wallet, replace};
use crate::soon;
use parking_lot::Mutex;
use regnal_clock::Time;
use regnal_core::{Body, Member, Message, NodeId, Peer, Term};
use regnal_grpc::{ClientOptions, GrpcTransport, Rank, Security, Tls};
use regnal_grpc::{fetch_backup, fetch_status, fetch_status_with, take_snapshot};
use regnal_node::transport::{Inbox, Transport};
use regnal_node::{ReadError, WriteError};
use regnal_replica::{Cause, Change, Content, Packet, Role, store::MemoryStore};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, net::SocketAddr, sync::Arc};
use tokio::io::AsyncReadExt;
use tokio::{net::TcpStream, sync::mpsc, task::JoinSet};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::{TlsConnector, client::TlsStream, rustls};
use tokio_util::sync::CancellationToken;

struct Secured {
    ca: Authority,
    wallets: Vec<(Wallet, Tls)>,
    fleet: Fleet,
}

impl Secured {
    async fn start(size: usize) -> Secured {
        let ca = Authority::new("ours");
        let wallets = NAMES[..size].iter().map(|name| ca.wallet(name, Rank::Node));
        let wallets: Vec<_> =
            wallets.map(|wallet| (wallet.load(), wallet)).map(|(tls, wallet)| (wallet, tls)).collect();
        let fleet = Fleet::on(wallets.iter().map(|(_, tls)| bind(Security::Tls(tls.clone())))).await;
        Secured { ca, wallets, fleet }
    }

    async fn refusal_of(&self, tls: &Tls) -> String {
        fetch_status_with(&self.fleet.sockets[0].to_string(), PATIENT, Some(tls)).await.unwrap_err().cause
    }

    /// Shakes hands with rustls alone, which shows certificates that a [`Tls`] would refuse to load.
    async fn shake_hands(&self, wallet: Option<&Wallet>) -> std::io::Result<TlsStream<TcpStream>> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(&self.wallets[0].0.files.ca).unwrap()).unwrap();
        let config = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let config = match wallet.map(|it| &it.files) {
            None => config.with_no_client_auth(),
            Some(files) => {
                let chain = vec![CertificateDer::from_pem_file(&files.cert).unwrap()];
                config.with_client_auth_cert(chain, PrivateKeyDer::from_pem_file(&files.key).unwrap()).unwrap()
            }
        };
        let (socket, connector) = (self.fleet.sockets[0], TlsConnector::from(Arc::new(config)));
        let mut stream = connector.connect(socket.ip().into(), TcpStream::connect(socket).await?).await?;
        soon(stream.read_u8()).await.map(|_| stream)
    }
}

/// Hears what arrives at a transport, and why its packets do not.
struct Ear(mpsc::UnboundedSender<Result<Time, String>>);

impl Inbox for Ear {
    fn deliver(&self, packet: Packet) {
        let _ = self.0.send(Ok(packet.stamp));
    }

    fn link_closed(&self, _: NodeId) {}

    fn link_failed(&self, _: &str, cause: &str) {
        let _ = self.0.send(Err(cause.into()));
    }

    fn name_of(&self, member: NodeId) -> Option<Arc<str>> {
        NAMES.get(member.0 as usize).map(|&name| name.into())
    }
}

struct End {
    transport: GrpcTransport,
    address: Arc<str>,
    heard: mpsc::UnboundedReceiver<Result<Time, String>>,
}

impl End {
    fn new(wallet: &Wallet) -> End {
        let (mut transport, (ear, heard)) = (bind(Security::Tls(wallet.load())), mpsc::unbounded_channel());
        transport.start(Arc::new(Ear(ear)));
        End { address: transport.local_addr().to_string().into(), transport, heard }
    }

    async fn next(&mut self) -> Result<Time, String> {
        soon(self.heard.recv()).await.unwrap()
    }
}

fn packet(from: &str, to: u64, stamp: u64) -> Packet {
    let from = Arc::new(Member { id: NodeId(9), name: from.into(), address: "127.0.0.1:1".into() });
    let content = Content::Raft(Message { term: Term(1), body: Body::StaleTerm });
    Packet { cluster: None, from, to: Some(NodeId(to)), stamp: Time(stamp), content }
}

#[tokio::test]
async fn no_certificate_a_foreign_one_and_an_expired_one_are_refused() {
    let secured = Secured::start(1).await;
    let (good, expired) = (secured.ca.wallet("x", Rank::Client), secured.ca.wallet("x", Rank::Client));
    secured.ca.issue(&expired, "x", Rank::Client, SystemTime::now() - DAY);
    let foreign = Authority::new("foreign").wallet("a", Rank::Node);
    secured.shake_hands(Some(&good)).await.unwrap();
    for (wallet, alert) in [(None, "CertificateRequired"), (Some(&foreign), "UnknownCA"), (Some(&expired), "Expired")] {
        let error = secured.shake_hands(wallet).await.unwrap_err().to_string();
        assert!(error.contains(alert), "{error}");
    }
    let plain = fetch_status(&secured.fleet.sockets[0].to_string(), PATIENT).await.unwrap_err().cause;
    assert!(plain.contains("TLS"), "{plain}");
    assert!(secured.refusal_of(&foreign.load()).await.contains("not signed by a CA that is trusted here"));
    let both = fs::read_to_string(&foreign.files.ca).unwrap() + &fs::read_to_string(&good.files.ca).unwrap();
    replace(&foreign.files.ca, &both);
    assert_eq!(secured.refusal_of(&foreign.load()).await, "it does not trust our certificate's CA");
}

#[tokio::test]
async fn a_connection_is_cut_when_its_certificate_expires() {
    let secured = Secured::start(1).await;
    let wallet = secured.ca.wallet("brief", Rank::Client);
    let mut lifetimes = (2..).map(Duration::from_secs);
    let tls = loop {
        secured.ca.issue(&wallet, "brief", Rank::Client, SystemTime::now() + lifetimes.next().unwrap());
        // A busy machine may take longer than that to get here.
        let Ok(tls) = Tls::load(wallet.files.clone()) else { continue };
        let client = secured.fleet.client(Some(tls)).with_timeout(Duration::from_secs(2));
        if client.read(0).await.is_ok() {
            break client;
        }
    };
    eventually(async || tls.read(0).await.is_err_and(|error| error.to_string().contains("expired"))).await;
}

#[tokio::test]
async fn a_client_writes_and_reads_and_only_an_admin_changes_the_cluster() {
    let Secured { ca, fleet, wallets: _wallets } = Secured::start(3).await;
    let (client, admin) = (ca.wallet("app", Rank::Client), ca.wallet("ann", Rank::Admin));
    let (client, admin) = (fleet.client(Some(client.load())), fleet.client(Some(admin.load())));
    assert_eq!((client.write("1".into()).await, client.read(0).await.unwrap().0), (Ok(1), 1));
    let change = Change { remove: vec!["c".into()], ..Change::default() };
    for refused in [client.transfer_leadership("b").await, client.change_members(change.clone()).await] {
        let why = r#"the certificate is that of the client "app", and this needs one with OU=regnal-admin"#;
        assert_eq!(refused, Err(WriteError::NotApplied(Cause::Invalid(why.into()))));
    }
    let status = fleet.nodes[0].status().await;
    assert_eq!((status.role, status.membership.seats.len()), (Role::Leader, 3));
    admin.change_members(change).await.unwrap();
    admin.transfer_leadership("b").await.unwrap();
}

#[tokio::test]
async fn only_an_admin_takes_a_backup_or_a_snapshot() {
    let Secured { ca, fleet, wallets: _wallets } = Secured::start(3).await;
    let wallets = [ca.wallet("app", Rank::Client), ca.wallet("ann", Rank::Admin)];
    let options = |wallet: &Wallet| ClientOptions { timeout: PATIENT, tls: Some(wallet.load()), ..Default::default() };
    let ([client, admin], follower) = (wallets.each_ref().map(options), fleet.sockets[1].to_string());
    fleet.nodes[0].write("1".into()).await.unwrap();
    let (endpoints, written) = (follower.parse().unwrap(), fleet.nodes[0].status().await.applied);

    let why = r#"the certificate is that of the client "app", and this needs one with OU=regnal-admin"#;
    for refusal in [fetch_backup(&endpoints, &client).await.err(), take_snapshot(&follower, &client).await.err()] {
        assert_eq!(refusal, Some(ReadError(Cause::Invalid(why.into()))));
    }
    assert!(fleet.nodes[1].status().await.snapshot < written);

    let (folder, backup) = (tempfile::tempdir().unwrap(), fetch_backup(&endpoints, &admin).await.unwrap());
    assert!(backup.save(folder.path().join("backup"), drop).await.unwrap().checkpoint.last.index >= written);
    assert!(take_snapshot(&follower, &admin).await.unwrap() >= written);
    assert!(fleet.nodes[1].status().await.snapshot >= written);
}

#[tokio::test]
async fn the_key_exchange_is_post_quantum() {
    let secured = Secured::start(1).await;
    let stream = secured.shake_hands(Some(&secured.ca.wallet("x", Rank::Client))).await.unwrap();
    assert_eq!(stream.get_ref().1.negotiated_key_exchange_group().unwrap().name(), rustls::NamedGroup::X25519MLKEM768);
}

#[tokio::test]
async fn a_client_or_an_admin_can_neither_speak_raft_nor_answer_as_a_node() {
    let ca = Authority::new("ours");
    for rank in [Rank::Client, Rank::Admin] {
        let wallets = [ca.wallet("a", rank), ca.wallet("b", Rank::Node)];
        let [mut impostor, mut b] = wallets.each_ref().map(End::new);
        impostor.transport.send(&b.address, packet("a", 1, 1));
        assert!(impostor.next().await.unwrap_err().contains("needs one with OU=regnal-node"));
        b.transport.send(&impostor.address, packet("b", 0, 2));
        assert!(b.next().await.unwrap_err().contains("needs one with OU=regnal-node"));
    }
}

#[tokio::test]
async fn a_member_can_neither_send_nor_receive_as_another() {
    let ca = Authority::new("ours");
    let wallets = [ca.wallet("a", Rank::Node), ca.wallet("b", Rank::Node)];
    let [mut a, mut b] = wallets.each_ref().map(End::new);
    a.transport.send(&b.address, packet("a", 2, 1));
    a.transport.send(&b.address, packet("a", 1, 2));
    assert_eq!(a.next().await.unwrap_err(), r#"the certificate is that of the node "b", not of the node "c""#);
    assert_eq!(b.next().await, Ok(Time(2)));
    // On a stream that began honestly.
    a.transport.send(&b.address, packet("c", 1, 3));
    assert_eq!(a.next().await.unwrap_err(), r#"the certificate is that of the node "a", not of the node "c""#);
    assert!(b.heard.try_recv().is_err());
}

#[tokio::test]
async fn a_member_cannot_send_under_its_own_name_and_anothers_id() {
    let Secured { wallets, fleet, .. } = Secured::start(3).await;
    let (leader, b, c) = (&fleet.nodes[0], fleet.nodes[1].status().await, fleet.nodes[2].status().await);
    fleet.nodes[2].abort().await.unwrap();
    let (mut sender, to) = (End::new(&wallets[2].0), leader.status().await.id);
    for (id, term) in [(b.id, b.term.0 + 1000), (c.id, b.term.0 + 100)] {
        let from = Arc::new(Member { id, name: "c".into(), address: sender.address.clone() });
        let content = Content::Raft(Message { term: Term(term), body: Body::StaleTerm });
        let packet = Packet { cluster: b.cluster, from, to: Some(to), stamp: Time(1), content };
        sender.transport.send(&fleet.sockets[0].to_string().into(), packet);
    }
    let term = soon(leader.watch_status().wait_for(|it| it.term.0 >= b.term.0 + 100)).await.unwrap().term;
    assert!(term.0 < b.term.0 + 1000);
}

#[tokio::test]
async fn a_node_that_answers_at_anothers_address_shows_in_the_status() {
    let Secured { wallets, fleet, .. } = Secured::start(3).await;
    fleet.nodes[2].abort().await.unwrap();
    let mut b = GrpcTransport::bind(&fleet.sockets[2].to_string(), Security::Tls(wallets[1].1.clone())).unwrap();
    let (ear, mut heard) = mpsc::unbounded_channel();
    b.start(Arc::new(Ear(ear)));
    complains(&fleet.nodes[0], r#"that of the node "b", not of the node "c""#).await;
    assert!(heard.try_recv().is_err());
}

#[tokio::test]
async fn a_peer_from_a_foreign_ca_founds_nothing_and_both_say_why() {
    let wallets = [Authority::new("ours").wallet("a", Rank::Node), Authority::new("foreign").wallet("b", Rank::Node)];
    let transports = wallets.each_ref().map(|wallet| bind(Security::Tls(wallet.load())));
    let (peers, mut nodes) = (peer_list(&transports), Vec::new());
    for (name, transport) in NAMES.iter().zip(transports) {
        nodes.push(start(name, &peers, Tally::default(), MemoryStore::default(), transport).await);
    }
    for node in &nodes {
        complains(node, "not signed by a CA that is trusted here").await;
        assert_eq!(node.status().await.role, Role::Joining);
    }
}

#[tokio::test]
async fn a_new_ca_replaces_the_old_under_load_with_no_election_and_no_failed_write() {
    let mut secured = Secured::start(3).await;
    let (new, app, left_behind) =
        (Authority::new("new"), secured.ca.wallet("app", Rank::Client), secured.ca.wallet("old", Rank::Client));
    left_behind.trust(&[&secured.ca, &new]);
    let (app_tls, left_behind) = (app.load(), secured.fleet.client(Some(left_behind.load())));
    left_behind.read(0).await.unwrap();
    let (client, terms, over) =
        (secured.fleet.client(Some(app_tls.clone())), secured.fleet.terms().await, CancellationToken::new());
    secured.wallets.push((app, app_tls));
    let writer = async |client: regnal_grpc::Client<Tally>, over: CancellationToken| {
        let mut written = 0;
        while !over.is_cancelled() {
            written += client.write("1".into()).await.map(|_| 1).unwrap();
        }
        written
    };
    let writers: JoinSet<usize> = (0..8).map(|_| writer(client.clone(), over.clone())).collect();

    let began = Instant::now();
    for (wallet, tls) in &secured.wallets {
        wallet.trust(&[&secured.ca, &new]);
        tls.reload().unwrap();
    }
    let expires = SystemTime::now() + 3 * DAY;
    for (wallet, tls) in &secured.wallets {
        new.issue(wallet, &tls.holder().name, tls.holder().rank, expires);
    }
    eventually(async || secured.wallets.iter().all(|(_, tls)| tls.holder().expires > expires - DAY)).await;
    let goal = client.read(0).await.unwrap().0 + 1000;
    eventually(async || client.read(0).await.unwrap().0 > goal).await;
    secured.wallets.iter().for_each(|(wallet, _)| wallet.trust(&[&new]));
    let hasty = left_behind.with_timeout(Duration::from_secs(1));
    eventually(async || hasty.read(0).await.is_err_and(|it| it.to_string().contains("does not trust our"))).await;

    // A link that was cut and came back at once might not have cost an election, this time.
    let (lasted, errors) = (began.elapsed(), secured.fleet.nodes[0].status().await.peer_errors);
    assert!(errors.iter().all(|error| error.age > lasted), "{errors:?}");
    over.cancel();
    let written: usize = writers.join_all().await.into_iter().sum();
    assert_eq!((client.read(0).await.unwrap().0, secured.fleet.terms().await), (written, terms));
}

#[test]
fn a_bad_new_file_is_named_and_the_old_one_is_kept() {
    let (ca, foreign, tomorrow) = (Authority::new("ours"), Authority::new("foreign"), SystemTime::now() + DAY);
    let (wallet, other) = (ca.wallet("a", Rank::Node), ca.wallet("a", Rank::Node));
    let tls = Tls::load_for_node(wallet.files.clone(), &Peer { name: "a".into(), address: "a.test:1".into() }).unwrap();
    let (files, holder) = (&wallet.files, tls.holder());
    let paths = [&files.ca, &files.cert, &files.key];
    let good = paths.map(|path| fs::read_to_string(path).unwrap());
    let mistakes: [(&dyn Fn(), &str); 9] = [
        (&|| replace(&files.ca, ""), "ca.crt: it holds no certificate"),
        (&|| replace(&files.cert, &good[1][..200]), "own.crt: its PEM form is damaged"),
        (&|| replace(&files.key, &good[1]), "own.key: it holds no unencrypted private key"),
        (&|| fs::remove_file(&files.key).unwrap(), "own.key: No such file"),
        (&|| replace(&files.key, &fs::read_to_string(&other.files.key).unwrap()), "own.key: it is not the key of"),
        (&|| foreign.issue(&wallet, "a", Rank::Node, tomorrow), "own.crt: the certificate is not signed by"),
        (&|| ca.issue(&wallet, "a", Rank::Node, tomorrow - 2 * DAY), "expired"),
        (&|| ca.issue(&wallet, "b", Rank::Node, tomorrow), r#"the node "b", not of the node "a""#),
        (&|| ca.issue(&wallet, "a", Rank::Admin, tomorrow), r#"the admin "a", not of the node "a""#),
    ];
    for (make, why) in mistakes {
        make();
        let error = tls.reload().unwrap_err().to_string();
        assert!(error.contains(why) && tls.holder() == holder, "{error}");
        paths.iter().zip(&good).for_each(|(path, text)| replace(path, &text.replace('\n', "\r\n")));
        tls.reload().unwrap();
    }
}

// Elsewhere, only 127.0.0.1 is a loopback address unless more are set up.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_node_returns_at_a_new_ip_address_under_the_same_host_name() {
    let ca = Authority::new("ours");
    let (wallets, c_is_at) = (NAMES.map(|name| ca.wallet(name, Rank::Node)), Arc::new(Mutex::new([127, 0, 0, 1])));
    let bind_at = |address: &str, wallet: &Wallet| {
        let c_is_at = c_is_at.clone();
        GrpcTransport::bind(address, Security::Tls(wallet.load())).unwrap().with_resolver(move |address: String| {
            let (host, port) = address.split_once(':').unwrap();
            let ip = if host == "c.test" { *c_is_at.lock() } else { [127, 0, 0, 1] };
            std::future::ready(Ok(vec![SocketAddr::from((ip, port.parse().unwrap()))]))
        })
    };
    let transports: Vec<_> = wallets.iter().map(|wallet| bind_at("127.0.0.1:0", wallet)).collect();
    let peer = |(name, it): (&&str, &GrpcTransport)| format!("{name}={name}.test:{},", it.local_addr().port());
    let fleet = Fleet::<Tally>::with_peers(NAMES.iter().zip(&transports).map(peer).collect(), transports).await;
    fleet.nodes[2].abort().await.unwrap();
    assert_eq!(fleet.nodes[0].write("1".into()).await, Ok(1));
    complains(&fleet.nodes[0], "refused").await;

    let moved = bind_at(&format!("127.0.0.2:{}", fleet.sockets[2].port()), &wallets[2]);
    *c_is_at.lock() = [127, 0, 0, 2];
    let c = start("c", &fleet.peers, Tally::default(), fleet.stores[2].clone(), moved).await;
    fleet.nodes[1].abort().await.unwrap();
    assert_eq!(c.write("1".into()).await, Ok(2));
}
